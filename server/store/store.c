#include "server/store/store.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "server/store/state.h"

/* Entry N turns format N into format N + 1. Once released, an entry never changes. */
static const char *const migrations[] = {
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
};

static struct connection {
    sqlite3 *db;
    struct {
        const char *sql;
        sqlite3_stmt *handle;
    } compiled[32];
} connections[2];

/* SQLite would make the path absolute, and our user may not be able to follow that. */
static int keep_path(sqlite3_vfs *vfs, const char *path, int capacity, char *out)
{
    snprintf(out, (size_t)capacity, "%s", path);
    return SQLITE_OK;
}

static bool run_script(sqlite3 *db, const char *sql, struct error *err)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ||
           fail(err, ERROR_INTERNAL, "cannot use " STATE_DATABASE ": %s", sqlite3_errmsg(db));
}

static bool connect(enum store_access access, struct error *err)
{
    static sqlite3_vfs vfs;
    if (vfs.zName == NULL) {
        vfs = *sqlite3_vfs_find(NULL);
        vfs.zName = "relative";
        vfs.xFullPathname = keep_path;
        sqlite3_vfs_register(&vfs, false);
    }
    sqlite3 **db = &connections[access].db;
    if (sqlite3_open_v2(STATE_DATABASE, db, SQLITE_OPEN_READWRITE, vfs.zName) != SQLITE_OK)
        return fail(err, ERROR_INTERNAL, "cannot open " STATE_DATABASE ": %s", sqlite3_errmsg(*db));

    /* secure_delete, because a session's `env` may hold secrets. */
    return run_script(*db,
                      "PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL;"
                      "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON",
                      err);
}

static int64_t stored_format(void)
{
    OWNED_STATEMENT version = store_query(STORE_WRITE, "PRAGMA user_version", "");
    return statement_next(&version) ? statement_integer(&version, 0) : -1;
}

static bool migrate(struct error *err)
{
    sqlite3 *db = connections[STORE_WRITE].db;
    if (!run_script(db, "BEGIN IMMEDIATE", err))
        return false;
    int64_t format = stored_format();
    if (format < 0 || (size_t)format > LENGTH(migrations))
        return fail(err, ERROR_INTERNAL,
                    "the state folder has format %jd, but this warmcell knows only up to %zu. Run "
                    "the newer version that wrote it",
                    (intmax_t)format, LENGTH(migrations));
    for (size_t step = (size_t)format; step < LENGTH(migrations); step++) {
        OWNED_STRING script = xasprintf("%s PRAGMA user_version = %zu", migrations[step], step + 1);
        if (!run_script(db, script, err))
            return false;
    }
    return run_script(db, "COMMIT", err);
}

bool store_open(struct error *err)
{
    return connect(STORE_WRITE, err) && migrate(err) && connect(STORE_READ, err);
}

bool store_sync(struct error *err)
{
    return run_script(connections[STORE_WRITE].db, "PRAGMA wal_checkpoint(FULL)", err);
}

void store_close(void)
{
    for (size_t i = 0; i < LENGTH(connections); i++) {
        for (size_t k = 0; k < LENGTH(connections[i].compiled); k++)
            sqlite3_finalize(connections[i].compiled[k].handle);
        sqlite3_close(connections[i].db);
        connections[i] = (struct connection){ 0 };
    }
}

static struct statement compile(struct connection *connection, const char *sql)
{
    size_t slot = 0;
    while (connection->compiled[slot].sql != NULL && connection->compiled[slot].sql != sql)
        if (++slot == LENGTH(connection->compiled))
            die("the store has too many statements");
    connection->compiled[slot].sql = sql;

    sqlite3_stmt **handle = &connection->compiled[slot].handle;
    int status =
        *handle != NULL ? SQLITE_OK : sqlite3_prepare_v2(connection->db, sql, -1, handle, NULL);
    return (struct statement){ *handle, status };
}

struct statement store_query(enum store_access access, const char *sql, const char *types, ...)
{
    struct statement statement = compile(&connections[access], sql);
    va_list args;
    va_start(args, types);
    for (int i = 0; statement.status == SQLITE_OK && types[i] != '\0'; i++) {
        if (types[i] == 't')
            statement.status = sqlite3_bind_text(statement.handle, i + 1,
                                                 va_arg(args, const char *), -1, SQLITE_STATIC);
        else
            statement.status = sqlite3_bind_int64(statement.handle, i + 1, va_arg(args, int64_t));
    }
    va_end(args);
    return statement;
}

bool statement_next(struct statement *statement)
{
    if (statement->status == SQLITE_OK || statement->status == SQLITE_ROW)
        statement->status = sqlite3_step(statement->handle);
    return statement->status == SQLITE_ROW;
}

bool statement_finish(struct statement *statement, struct error *err)
{
    while (statement_next(statement))
        continue;
    if (statement->status == SQLITE_FULL)
        return fail(err, ERROR_SERVER_FULL, "the server's disk is full; try again later");
    return statement->status == SQLITE_DONE ||
           fail(err, ERROR_INTERNAL, "the store failed: %s", sqlite3_errstr(statement->status));
}

const char *statement_text(const struct statement *statement, int column)
{
    return (const char *)sqlite3_column_text(statement->handle, column);
}

int64_t statement_integer(const struct statement *statement, int column)
{
    return sqlite3_column_int64(statement->handle, column);
}

void statement_drop(struct statement *statement)
{
    if (statement->handle != NULL) {
        sqlite3_reset(statement->handle);
        sqlite3_clear_bindings(statement->handle);
    }
}
