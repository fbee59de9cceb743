#include "server/store/schema.h"

#include <stddef.h>

const char *const schema_main[] = {
    "CREATE TABLE secrets (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;"
    "CREATE TABLE keys ("
    "  id TEXT PRIMARY KEY, tenant TEXT NOT NULL, sha256 TEXT NOT NULL UNIQUE,"
    "  created_ms INTEGER NOT NULL) STRICT;"
    "CREATE TABLE sessions ("
    "  id TEXT PRIMARY KEY, tenant TEXT NOT NULL, created_ms INTEGER NOT NULL,"
    "  settings TEXT NOT NULL) STRICT, WITHOUT ROWID;"
    "CREATE TABLE ended_sessions ("
    "  id TEXT PRIMARY KEY, tenant TEXT NOT NULL, ended_ms INTEGER NOT NULL,"
    "  reason TEXT NOT NULL, files_until_ms INTEGER NOT NULL) STRICT, WITHOUT ROWID;"
    "CREATE INDEX ended_sessions_by_time ON ended_sessions (ended_ms);"
    "CREATE TRIGGER session_ended AFTER INSERT ON ended_sessions"
    "  BEGIN DELETE FROM sessions WHERE id = new.id; END;",

    "CREATE TABLE receipts ("
    "  key TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, kind INTEGER NOT NULL,"
    "  session TEXT NOT NULL, execution TEXT NOT NULL,"
    "  expires_ms INTEGER NOT NULL) STRICT, WITHOUT ROWID;"
    "CREATE INDEX receipts_by_time ON receipts (expires_ms);",

    "ALTER TABLE sessions ADD COLUMN standing TEXT NOT NULL DEFAULT '{}';",

    "ALTER TABLE keys ADD COLUMN parent TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE keys ADD COLUMN may INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE keys ADD COLUMN session TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE keys ADD COLUMN expires_ms INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE keys ADD COLUMN per_minute INTEGER NOT NULL DEFAULT 0;"
    "CREATE INDEX keys_by_parent ON keys (parent, id);"
    "CREATE INDEX keys_by_tenant ON keys (tenant);"
    "CREATE TRIGGER key_revoked AFTER DELETE ON keys"
    "  BEGIN DELETE FROM keys WHERE parent = old.id; END;",

    /* See key_changes.h. A key that is in the log and not in `keys` has been revoked. */
    "ALTER TABLE keys ADD COLUMN copied INTEGER NOT NULL DEFAULT 0;"
    "CREATE TABLE key_changes ("
    "  serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,"
    "  expires_ms INTEGER NOT NULL) STRICT;"
    "CREATE INDEX key_changes_by_expiry ON key_changes (expires_ms);"
    "INSERT INTO key_changes (id, expires_ms) SELECT id, expires_ms FROM keys;"
    "CREATE TRIGGER key_added AFTER INSERT ON keys BEGIN"
    "  DELETE FROM key_changes WHERE expires_ms BETWEEN 1 AND new.created_ms;"
    "  INSERT INTO key_changes (id, expires_ms) VALUES (new.id, new.expires_ms); END;"
    "CREATE TRIGGER key_removed AFTER DELETE ON keys BEGIN"
    "  DELETE FROM key_changes WHERE id = old.id;"
    "  INSERT INTO key_changes (id, expires_ms) VALUES (old.id, old.expires_ms); END;",

    NULL,
};

const char *const schema_history[] = {
    "CREATE TABLE executions ("
    "  session TEXT NOT NULL, serial INTEGER NOT NULL, id TEXT NOT NULL UNIQUE,"
    "  body BLOB NOT NULL) STRICT;"
    "CREATE INDEX executions_in_order ON executions (session, serial);"
    "CREATE TABLE totals ("
    "  session TEXT PRIMARY KEY, entries INTEGER NOT NULL, bytes INTEGER NOT NULL,"
    "  dropped INTEGER NOT NULL) STRICT, WITHOUT ROWID;"
    "CREATE TRIGGER added AFTER INSERT ON executions BEGIN"
    "  INSERT INTO totals VALUES (new.session, 1, length(new.body), 0) ON CONFLICT"
    "  DO UPDATE SET entries = entries + 1, bytes = bytes + length(new.body); END;"
    "CREATE TRIGGER dropped AFTER DELETE ON executions BEGIN"
    "  UPDATE totals SET entries = entries - 1, bytes = bytes - length(old.body),"
    "  dropped = dropped + 1 WHERE session = old.session; END;"
    "CREATE TRIGGER forgotten AFTER DELETE ON totals BEGIN"
    "  DELETE FROM executions WHERE session = old.session; END;",

    "CREATE TABLE unfinished ("
    "  session TEXT NOT NULL, serial INTEGER NOT NULL, id TEXT NOT NULL UNIQUE,"
    "  body BLOB NOT NULL) STRICT;"
    "CREATE TRIGGER finished AFTER INSERT ON executions BEGIN"
    "  DELETE FROM unfinished WHERE id = new.id; END;",

    NULL,
};

/* Entries leave only from the old end of a share, when its `cut_id` is raised. */
const char *const schema_audit[] = {
    "CREATE TABLE entries ("
    "  id INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, count INTEGER NOT NULL,"
    "  share INTEGER NOT NULL, tenant TEXT NOT NULL, session TEXT NOT NULL, actor TEXT NOT NULL,"
    "  action TEXT NOT NULL, outcome TEXT NOT NULL, detail TEXT NOT NULL, code TEXT NOT NULL,"
    "  bytes INTEGER AS (128 + length(CAST(tenant || tenant || tenant || session || session ||"
    "    actor || action || outcome || detail || code AS BLOB))) STORED) STRICT;"
    "CREATE INDEX entries_by_tenant ON entries (tenant);"
    "CREATE INDEX entries_by_share ON entries (tenant, share);"
    "CREATE INDEX entries_by_session ON entries (session);"
    "CREATE TABLE shares ("
    "  tenant TEXT NOT NULL, share INTEGER NOT NULL, bytes INTEGER NOT NULL,"
    "  cut_id INTEGER NOT NULL, PRIMARY KEY (tenant, share)) STRICT, WITHOUT ROWID;"
    "CREATE TRIGGER added AFTER INSERT ON entries BEGIN"
    "  INSERT INTO shares VALUES (new.tenant, new.share, new.bytes, 0) ON CONFLICT"
    "  DO UPDATE SET bytes = bytes + new.bytes; END;"
    "CREATE TRIGGER dropped AFTER DELETE ON entries BEGIN"
    "  UPDATE shares SET bytes = bytes - old.bytes"
    "  WHERE tenant = old.tenant AND share = old.share; END;"
    "CREATE TRIGGER cut AFTER UPDATE OF cut_id ON shares BEGIN"
    "  DELETE FROM entries WHERE tenant = new.tenant AND share = new.share AND id <= new.cut_id;"
    "  END;"
    "CREATE TRIGGER only_at_the_end BEFORE INSERT ON entries"
    "  WHEN new.id <= (SELECT max(id) FROM entries)"
    "  BEGIN SELECT raise(ABORT, 'the audit trail is append-only'); END;"
    "CREATE TRIGGER never_changed BEFORE UPDATE ON entries"
    "  BEGIN SELECT raise(ABORT, 'the audit trail is append-only'); END;"
    "CREATE TRIGGER only_cut BEFORE DELETE ON entries WHEN NOT EXISTS (SELECT 1 FROM shares"
    "    WHERE tenant = old.tenant AND share = old.share AND cut_id >= old.id)"
    "  BEGIN SELECT raise(ABORT, 'the audit trail is append-only'); END;",

    NULL,
};
