#include "server/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/work.h"
#include "server/store/schema.h"
#include "server/store/state.h"

static struct connection {
    sqlite3 *db;
    struct {
        const char *sql;
        sqlite3_stmt *handle;
    } compiled[32];
} connections[4];

static _Atomic uint64_t writes, flushed_writes;

/* SQLite would make the path absolute, and our user may not be able to follow that. */
static int keep_path(sqlite3_vfs *vfs, const char *path, int capacity, char *out)
{
    snprintf(out, (size_t)capacity, "%s", path);
    return SQLITE_OK;
}

static bool run_script(sqlite3 *db, const char *sql, struct error *err)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ||
           fail(err, ERROR_INTERNAL, "cannot use %s: %s", sqlite3_db_filename(db, "main"),
                sqlite3_errmsg(db));
}

bool store_connect(const char *path, sqlite3 **db, struct error *err)
{
    static sqlite3_vfs vfs;
    if (vfs.zName == NULL) {
        vfs = *sqlite3_vfs_find(NULL);
        vfs.zName = "relative";
        vfs.xFullPathname = keep_path;
        sqlite3_vfs_register(&vfs, false);
    }
    if (sqlite3_open_v2(path, db, SQLITE_OPEN_READWRITE, vfs.zName) != SQLITE_OK)
        return fail(err, ERROR_INTERNAL, "cannot open %s: %s", path, sqlite3_errmsg(*db));
    return run_script(*db, "PRAGMA busy_timeout = 5000", err);
}

static bool connect(enum store_access access, struct error *err)
{
    sqlite3 **db = &connections[access].db;
    const char *path = access == STORE_HISTORY ? STATE_HISTORY
                       : access == STORE_AUDIT ? STATE_AUDIT
                                               : STATE_DATABASE;

    /* A session's `env` may hold secrets. The other two are large, and give their disk back. */
    return store_connect(path, db, err) &&
           run_script(*db,
                      access == STORE_HISTORY || access == STORE_AUDIT
                          ? "PRAGMA auto_vacuum = FULL; PRAGMA secure_delete = FAST"
                          : "PRAGMA secure_delete = ON",
                      err) &&
           run_script(*db,
                      "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA "
                      "journal_size_limit = 8388608",
                      err);
}

static int64_t stored_format(enum store_access access)
{
    OWNED_STATEMENT version = store_query(access, "PRAGMA user_version", "");
    return statement_next(&version) ? statement_integer(&version, 0) : -1;
}

static int64_t newest_format(const char *const *steps)
{
    int64_t count = 0;
    while (steps[count] != NULL)
        count++;
    return count;
}

static bool check_format(int64_t format, const char *const *steps, struct error *err)
{
    int64_t newest = newest_format(steps);
    return (format >= 0 && format <= newest) ||
           fail(err, ERROR_INTERNAL,
                "the state folder has format %jd, but this warmcell knows only up to %jd. Run the "
                "newer version that wrote it",
                (intmax_t)format, (intmax_t)newest);
}

bool store_check_format(int64_t format, struct error *err)
{
    return check_format(format, schema_main, err);
}

static bool migrate(enum store_access access, const char *const *steps, struct error *err)
{
    sqlite3 *db = connections[access].db;
    if (!run_script(db, "BEGIN IMMEDIATE", err))
        return false;
    int64_t format = stored_format(access);
    if (!check_format(format, steps, err))
        return false;
    for (size_t step = 0; steps[step] != NULL; step++) {
        if ((int64_t)step < format)
            continue;
        OWNED_STRING script = xasprintf("%s PRAGMA user_version = %zu", steps[step], step + 1);
        if (!run_script(db, script, err))
            return false;
    }
    return run_script(db, "COMMIT", err);
}

/* SQLite would let everyone read it. */
static bool create(const char *path, struct error *err)
{
    OWNED_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0 || errno == EEXIST || fail_errno(err, "cannot create %s", path);
}

static bool sync_file(const char *path, struct error *err)
{
    OWNED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    return (fd >= 0 && fsync(fd) == 0) || fail_errno(err, "cannot write the store to disk");
}

static bool open_audit(struct error *err)
{
    return create(STATE_AUDIT, err) && connect(STORE_AUDIT, err) &&
           run_script(connections[STORE_AUDIT].db, "PRAGMA synchronous = FULL", err) &&
           migrate(STORE_AUDIT, schema_audit, err);
}

bool store_open(struct error *err)
{
    return connect(STORE_WRITE, err) && migrate(STORE_WRITE, schema_main, err) &&
           connect(STORE_READ, err) && create(STATE_HISTORY, err) && connect(STORE_HISTORY, err) &&
           migrate(STORE_HISTORY, schema_history, err) && open_audit(err) && sync_file(".", err) &&
           sync_file(STATE_DATABASE "-wal", err); /* A server that was killed may not have. */
}

bool store_open_audit(struct error *err)
{
    return connect(STORE_AUDIT, err) &&
           (stored_format(STORE_AUDIT) == newest_format(schema_audit) ||
            fail(err, ERROR_INTERNAL, "it has another version's format"));
}

void store_note_write(void)
{
    writes++;
}

/* SQLite syncs what it moves out of the log, and holds no lock that closing the log would drop. */
bool store_flush(struct error *err)
{
    uint64_t wanted = writes;
    if (flushed_writes == wanted)
        return true;
    if (!sync_file(STATE_DATABASE "-wal", err))
        return false;
    flushed_writes = wanted;
    return true;
}

bool store_begin(enum store_access access, struct error *err)
{
    OWNED_STATEMENT begin = store_query(access, "BEGIN IMMEDIATE", "");
    return statement_finish(&begin, err);
}

bool store_commit(enum store_access access, bool ok, struct error *err)
{
    OWNED_STATEMENT commit = store_query(access, "COMMIT", "");
    if (ok && statement_finish(&commit, err)) {
        if (access == STORE_WRITE)
            store_note_write();
        return true;
    }
    (void)sqlite3_exec(connections[access].db, "ROLLBACK", NULL, NULL, NULL);
    return false;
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

static int bind_bytes(sqlite3_stmt *handle, int index, struct slice bytes)
{
    return sqlite3_bind_blob64(handle, index, bytes.data, bytes.length, SQLITE_STATIC);
}

struct statement store_query(enum store_access access, const char *sql, const char *types, ...)
{
    if (access == STORE_WRITE && work_on_loop())
        die("the loop used a worker's connection to the store");
    struct statement statement = compile(&connections[access], sql);
    va_list args;
    va_start(args, types);
    for (int i = 0; statement.status == SQLITE_OK && types[i] != '\0'; i++) {
        if (types[i] == 't')
            statement.status = sqlite3_bind_text(statement.handle, i + 1,
                                                 va_arg(args, const char *), -1, SQLITE_STATIC);
        else if (types[i] == 'b')
            statement.status = bind_bytes(statement.handle, i + 1, va_arg(args, struct slice));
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

struct slice statement_bytes(const struct statement *statement, int column)
{
    const char *data = sqlite3_column_blob(statement->handle, column);
    return (struct slice){ data != NULL ? data : "",
                           (size_t)sqlite3_column_bytes(statement->handle, column) };
}

void statement_drop(struct statement *statement)
{
    if (statement->handle != NULL) {
        sqlite3_reset(statement->handle);
        sqlite3_clear_bindings(statement->handle);
    }
}
