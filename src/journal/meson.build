journal_sources = files(
  'journal.c',
  'ocsf.c',
  'reader.c',
)
