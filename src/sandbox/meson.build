sandbox_sources = files(
  'cgroup.c',
  'etc.c',
  'firewall.c',
  'grants.c',
  'idmap.c',
  'init.c',
  'inside.c',
  'job.c',
  'layout.c',
  'mounts.c',
  'network.c',
  'sandbox.c',
)
