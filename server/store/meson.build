server_sources += files(
  'digest.c',
  'journal.c',
  'key_changes.c',
  'keys.c',
  'ledger.c',
  'receipts.c',
  'records.c',
  'schema.c',
  'snapshot.c',
  'state.c',
  'store.c',
)
