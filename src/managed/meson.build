managed_sources = files(
  'checkers.c', 'key_folder.c', 'listener.c', 'managed.c', 'rules.c', '../team/terms.c',
)
