#include "server/store/snapshot.h"

#include <stdarg.h>

#include "server/store/state.h"
#include "server/store/store.h"

static sqlite3 *main_db;

static void database_drop(sqlite3 **db)
{
    sqlite3_close(*db);
    *db = NULL;
}

#define OWNED_DATABASE __attribute__((cleanup(database_drop))) sqlite3 *

static int keep_number(void *number, int columns, char **values, char **names)
{
    if (number != NULL)
        *(int64_t *)number = values[0] != NULL ? strtoll(values[0], NULL, 10) : 0;
    return 0;
}

/* `format` is SQLite's own kind, whose %Q quotes a text. *number gets the answer, if there is one.
 */
static bool run(int64_t *number, struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *sql = sqlite3_vmprintf(format, args);
    va_end(args);
    bool ok = sql != NULL && sqlite3_exec(main_db, sql, keep_number, number, NULL) == SQLITE_OK;
    sqlite3_free(sql);
    return ok || fail(err, ERROR_INTERNAL, "cannot copy the store: %s", sqlite3_errmsg(main_db));
}

bool snapshot_open(struct error *err)
{
    int64_t format = 0;
    return store_connect(STATE_DATABASE, &main_db, err) &&
           run(&format, err, "PRAGMA user_version") && store_check_format(format, err) &&
           (format > 0 || fail(err, ERROR_INTERNAL, "the state folder has never been used")) &&
           run(NULL, err,
               "PRAGMA temp_store = MEMORY;"
               "CREATE TEMP TABLE noted AS SELECT * FROM sessions WHERE 0;"
               "CREATE UNIQUE INDEX temp.noted_by_id ON noted (id)");
}

void snapshot_close(void)
{
    database_drop(&main_db);
}

bool snapshot_note_session(const char *id, struct error *err)
{
    return run(NULL, err,
               "DELETE FROM noted WHERE id = %Q;"
               "INSERT INTO noted SELECT * FROM sessions WHERE id = %Q",
               id, id);
}

bool snapshot_note_holds(const char *id)
{
    struct error unused;
    int64_t holds = 0;
    return run(&holds, &unused,
               "SELECT (SELECT standing FROM noted WHERE id = %Q) IS"
               "  (SELECT standing FROM sessions WHERE id = %Q)",
               id, id) &&
           holds;
}

/* In one step, or each of the server's writes would make it start again. */
static bool copy_pages(const char *database, const char *to, struct error *err)
{
    OWNED_DATABASE source = NULL;
    OWNED_DATABASE copy = NULL;
    if (!store_connect(database, &source, err) || !store_connect(to, &copy, err))
        return false;
    (void)sqlite3_exec(copy, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF", NULL, NULL,
                       NULL);
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", source, "main");
    int status = backup != NULL ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy);
    sqlite3_backup_finish(backup);
    return status == SQLITE_DONE ||
           fail(err, ERROR_INTERNAL, "cannot copy %s: %s", database, sqlite3_errstr(status));
}

bool snapshot_take(const char *database, const char *to, struct error *err)
{
    return copy_pages(database, to, err) &&
           (strcmp(database, STATE_DATABASE) != 0 ||
            run(NULL, err,
                "ATTACH %Q AS copy;"
                "DELETE FROM noted WHERE id NOT IN (SELECT id FROM copy.sessions);"
                "DELETE FROM copy.sessions;"
                "INSERT INTO copy.sessions SELECT * FROM noted;"
                "PRAGMA copy.journal_mode = DELETE;" /* Which leaves nothing in a log beside it. */
                "DETACH copy",
                to));
}

void snapshot_count(int64_t *sessions, int64_t *live)
{
    struct error unused;
    (void)run(sessions, &unused, "SELECT count(*) FROM noted");
    (void)run(live, &unused,
              "SELECT count(*) FROM noted WHERE NOT json_extract(standing, '$.paused')");
}
