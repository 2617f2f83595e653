version: 1
filesystem_policy:
  include_workdir: true
  read_only: [/usr, /lib, /proc, /etc, /srv/models]
  read_write: [/sandbox, /tmp, /dev/null]
landlock:
  compatibility: best_effort
network_policies:
  forge:
    name: forge
    endpoints:
      - host: api.github.com
        port: 443
        protocol: rest
        enforcement: enforce
        access: read-write
        deny_rules:
          - {method: POST, path: "/admin/**"}
          - {method: GET, path: /search, query: {scope: private}}
      - host: "*.wild.test"
        port: 443
        protocol: rest
        enforcement: enforce
        rules:
          - allow: {method: GET, path: "/repos/**"}
          - allow: {method: GET, path: /find, query: {q: "a*"}}
    binaries:
      - path: /usr/bin/curl
  watched:
    endpoints:
      - {host: web.test, port: 443, protocol: rest, access: read-only}
      - {host: other.test, port: 443, protocol: graphql, enforcement: enforce, access: read-only}
    binaries:
      - path: /usr/bin/curl
  nobody:
    endpoints:
      - {host: pypi.org, port: 443}
    binaries: []
