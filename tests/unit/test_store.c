#include <sys/stat.h>

#include "server/limits/limits.h"
#include "server/store/journal.h"
#include "server/store/state.h"
#include "server/store/store.h"
#include "tests/unit/core.h"

static struct error err;

static void create_store(void)
{
    write_file(STATE_DATABASE, "");
    ck_assert_msg(store_open(&err), "%s", err.message);
}

static void write_sql(const char *sql)
{
    OWNED_STATEMENT statement = store_query(STORE_WRITE, sql, "");
    ck_assert_msg(statement_finish(&statement, &err), "%s", err.message);
}

TEST(what_was_written_is_there_after_reopening)
{
    create_store();
    write_sql("INSERT INTO secrets VALUES ('name', 'kept')");
    store_close();
    ck_assert(store_open(&err));
    OWNED_STATEMENT row =
        store_query(STORE_READ, "SELECT value FROM secrets WHERE name = ?", "t", "name");
    ck_assert(statement_next(&row));
    ck_assert_str_eq(statement_text(&row, 0), "kept");
}

TEST(a_newer_format_is_refused_and_left_as_it_is)
{
    create_store();
    write_sql("PRAGMA user_version = 1000");
    for (int attempt = 0; attempt < 2; attempt++) {
        store_close();
        ck_assert(!store_open(&err));
        assert_mentions(err.message, "format 1000");
    }
}

TEST(a_file_that_is_no_database_is_refused_by_name)
{
    write_file(STATE_DATABASE, "Some other program's notes, which are long enough for a header.");
    ck_assert(!store_open(&err));
    assert_mentions(err.message, STATE_DATABASE);
}

/* As the first release wrote it. */
static const char format_1[] =
    "CREATE TABLE secrets (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;"
    "CREATE TABLE keys (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, sha256 TEXT NOT NULL UNIQUE,"
    "  created_ms INTEGER NOT NULL) STRICT;"
    "CREATE TABLE sessions (id TEXT PRIMARY KEY, tenant TEXT NOT NULL,"
    "  created_ms INTEGER NOT NULL, settings TEXT NOT NULL) STRICT, WITHOUT ROWID;"
    "CREATE TABLE ended_sessions (id TEXT PRIMARY KEY, tenant TEXT NOT NULL,"
    "  ended_ms INTEGER NOT NULL, reason TEXT NOT NULL, files_until_ms INTEGER NOT NULL)"
    "  STRICT, WITHOUT ROWID;"
    "CREATE INDEX ended_sessions_by_time ON ended_sessions (ended_ms);"
    "CREATE TRIGGER session_ended AFTER INSERT ON ended_sessions"
    "  BEGIN DELETE FROM sessions WHERE id = new.id; END;"
    "INSERT INTO keys VALUES ('key', 'acme', 'hash', 1);"
    "INSERT INTO sessions VALUES ('session', 'acme', 1, '{}');"
    "PRAGMA user_version = 1";

static void write_old_store(const char *path, const char *script)
{
    sqlite3 *db;
    ck_assert(sqlite3_open(path, &db) == SQLITE_OK);
    ck_assert(sqlite3_exec(db, script, NULL, NULL, NULL) == SQLITE_OK);
    sqlite3_close(db);
}

TEST(format_1_keeps_its_rows_and_gains_receipts_and_a_private_history)
{
    write_old_store(STATE_DATABASE, format_1);
    ck_assert_msg(store_open(&err), "%s", err.message);
    write_sql("INSERT INTO receipts VALUES ('key', 'print', 0, 'session', 'execution', 1)");
    ck_assert(journal_append(&(struct journal_entry){ "session", "id", 1, BYTES("body") }, &err));
    store_close();
    ck_assert_msg(store_open(&err), "%s", err.message);

    OWNED_STATEMENT row = store_query(STORE_READ,
                                      "SELECT keys.id FROM keys JOIN sessions USING (tenant) JOIN "
                                      "receipts ON receipts.session = sessions.id",
                                      "");
    ck_assert(statement_next(&row));
    ck_assert_str_eq(statement_text(&row, 0), "key");
    struct stat history;
    ck_assert(stat(STATE_HISTORY, &history) == 0 && (history.st_mode & 077) == 0);
}

#define OLD_ID "0000aaaaaaaaaaaaaaaaaaaaaaaaaaaa"

/* What the second release added. Its sessions had no standing, and no saves. */
static const char format_2[] =
    "CREATE TABLE receipts (key TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, kind INTEGER NOT NULL,"
    "  session TEXT NOT NULL, execution TEXT NOT NULL, expires_ms INTEGER NOT NULL)"
    "  STRICT, WITHOUT ROWID;"
    "CREATE INDEX receipts_by_time ON receipts (expires_ms);"
    "UPDATE sessions SET id = '" OLD_ID "', settings = '{\"name\": \"old\"}';"
    "PRAGMA user_version = 2";

static const char history_format_1[] =
    "CREATE TABLE executions (session TEXT NOT NULL, serial INTEGER NOT NULL,"
    "  id TEXT NOT NULL UNIQUE, body BLOB NOT NULL) STRICT;"
    "CREATE TABLE totals (session TEXT PRIMARY KEY, entries INTEGER NOT NULL,"
    "  bytes INTEGER NOT NULL, dropped INTEGER NOT NULL) STRICT, WITHOUT ROWID;"
    "INSERT INTO executions VALUES ('session', 1, 'old', x'01');"
    "PRAGMA user_version = 1";

TEST(a_session_of_format_2_is_loaded_paused_and_says_reset)
{
    write_old_store(STATE_DATABASE, format_1);
    write_old_store(STATE_DATABASE, format_2);
    limits.pool = 0;
    core_start();
    struct session *session = session_find("acme", OLD_ID, &err);
    ck_assert(session != NULL && session->paused);
    ck_assert_str_eq(session->settings.name, "old");
    ck_assert(core_run_whole(session) == FATE_RESET);
    core_close(session_ref(session));
    core_stop();
}

static bool note_id(const struct journal_entry *entry, void *ids)
{
    buffer_printf(ids, "%s ", entry->id);
    return true;
}

TEST(a_history_of_format_1_keeps_its_rows_and_gains_the_unfinished)
{
    write_old_store(STATE_HISTORY, history_format_1);
    create_store();
    ck_assert(journal_provide(&(struct journal_entry){ "session", "new", 2, BYTES("body") }, &err));
    for (int starts = 0; starts < 2; starts++)
        ck_assert_msg(journal_recover(&err), "%s", err.message);
    OWNED_BUFFER ids = { 0 };
    ck_assert(journal_read("session", 0, note_id, &ids, &err));
    assert_holds(&ids, "old new ");
}
