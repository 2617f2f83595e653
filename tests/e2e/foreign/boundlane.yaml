version: 1
workspace: read-write
paths:
  read_only: [/opt/tools, /data/références]
hosts:
  - host: web.test
    port: 443
    access: read-only
  - host: api.github.com
    port: 443
    access: read-write
    allow:
      - "POST /repos/acme/*/issues"
      - "GET /repos/acme/**"
approvals: person
