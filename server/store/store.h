/*
 * The SQLite database. Reads happen on the loop, where write-ahead logging keeps them from ever
 * waiting. Writes happen on LANE_STORE, or before there are workers. The histories have a
 * database of their own, for LANE_HISTORY alone, and so has the audit trail, for LANE_AUDIT.
 */
#pragma once

#include <sqlite3.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* In the working directory. Creates or migrates the tables, and refuses a newer format. */
bool store_open(struct error *err);

/* In its place: only the audit trail, and only if that needs no migration. */
bool store_open_audit(struct error *err);
void store_close(void);

/* For snapshot.c. The first sets *db, for the caller to close, even if it fails. */
bool store_connect(const char *path, sqlite3 **db, struct error *err);
bool store_check_format(int64_t format, struct error *err);

/*
 * What has been written survives a crash of the server. To survive a loss of power too, a write
 * must be noted and then flushed. Flushing blocks, but is free if nothing is new. Any thread.
 */
void store_note_write(void);
bool store_flush(struct error *err);

enum store_access { STORE_READ, STORE_WRITE, STORE_HISTORY, STORE_AUDIT };

/* Around several writes that stand or fall together. The second returns whether they stand. */
bool store_begin(enum store_access access, struct error *err);
bool store_commit(enum store_access access, bool ok, struct error *err);

struct statement {
    sqlite3_stmt *handle;
    int status;
};

/*
 * Binds one argument for each letter of `types`: 't' for text, 'b' for a slice, 'i' for int64_t.
 * Text must outlive the statement. `sql` must be a literal: its address is what finds the compiled
 * statement again.
 */
struct statement store_query(enum store_access access, const char *sql, const char *types, ...);

/* Whether there is another row. */
bool statement_next(struct statement *statement);

/* Runs it to its end, and says whether all went well. */
bool statement_finish(struct statement *statement, struct error *err);

/* Borrowed until the next step. NULL for NULL. */
const char *statement_text(const struct statement *statement, int column);
struct slice statement_bytes(const struct statement *statement, int column);
int64_t statement_integer(const struct statement *statement, int column);

void statement_drop(struct statement *statement);
#define OWNED_STATEMENT __attribute__((cleanup(statement_drop))) struct statement
