server_sources += files(
  'documents.c',
  'journal.c',
  'keys.c',
  'ledger.c',
  'receipts.c',
  'records.c',
  'save_files.c',
  'state.c',
  'store.c',
)
