policy_sources = files(
  'address.c',
  'document.c',
  'draft.c',
  'emit.c',
  'glob.c',
  'hostname.c',
  'judge.c',
  'merge.c',
  'node.c',
  'parse.c',
  'parse_hosts.c',
  'parse_keys.c',
  'parse_network.c',
  'urlpath.c',
)
subdir('prove')
subdir('import')
