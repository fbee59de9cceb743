#include <sys/stat.h>

#include "server/store/journal.h"
#include "server/store/state.h"
#include "server/store/store.h"
#include "tests/unit/test.h"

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

TEST(format_1_keeps_its_rows_and_gains_receipts_and_a_private_history)
{
    sqlite3 *db;
    ck_assert(sqlite3_open(STATE_DATABASE, &db) == SQLITE_OK);
    ck_assert(sqlite3_exec(db, format_1, NULL, NULL, NULL) == SQLITE_OK);
    sqlite3_close(db);

    ck_assert_msg(store_open(&err), "%s", err.message);
    write_sql("INSERT INTO receipts VALUES ('key', 'print', 0, 'session', 'execution', 1)");
    ck_assert(journal_append(&(struct journal_entry){ "session", "id", 1, BYTES("body") }, &err));
    store_close();
    ck_assert_msg(store_open(&err), "%s", err.message);

    OWNED_STATEMENT row = store_query(STORE_READ,
                                      "SELECT keys.id FROM keys JOIN sessions USING (tenant) JOIN "
                                      "receipts ON session = sessions.id",
                                      "");
    ck_assert(statement_next(&row));
    ck_assert_str_eq(statement_text(&row, 0), "key");
    struct stat history;
    ck_assert(stat(STATE_HISTORY, &history) == 0 && (history.st_mode & 077) == 0);
}
