journal_sources = files(
  'journal.c',
)
