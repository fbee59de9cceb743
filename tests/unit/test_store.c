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
