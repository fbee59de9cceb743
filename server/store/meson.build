server_sources += files(
  'journal.c',
  'keys.c',
  'ledger.c',
  'receipts.c',
  'records.c',
  'state.c',
  'store.c',
)
