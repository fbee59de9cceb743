#include "server/store/journal.h"

#include "server/limits/limits.h"
#include "server/store/store.h"

static bool is_too_long(const char *session)
{
    OWNED_STATEMENT row = store_query(
        STORE_HISTORY,
        "SELECT 1 FROM totals WHERE session = ? AND entries > 1 AND (entries > ? OR bytes > ?)",
        "tii", session, limits.max_history_entries, limits.max_history_bytes);
    return statement_next(&row);
}

static bool drop_oldest(const char *session, struct error *err)
{
    OWNED_STATEMENT removal = store_query(STORE_HISTORY,
                                          "DELETE FROM executions WHERE rowid = (SELECT rowid FROM "
                                          "executions WHERE session = ? ORDER BY serial LIMIT 1)",
                                          "t", session);
    return statement_finish(&removal, err);
}

bool journal_append(const struct journal_entry *entry, struct error *err)
{
    OWNED_STATEMENT row =
        store_query(STORE_HISTORY, "INSERT INTO executions VALUES (?, ?, ?, ?)", "titb",
                    entry->session, entry->serial, entry->id, entry->body);
    bool ok = statement_finish(&row, err);
    while (ok && is_too_long(entry->session))
        ok = drop_oldest(entry->session, err);
    return ok;
}

bool journal_provide(const struct journal_entry *entry, struct error *err)
{
    OWNED_STATEMENT row =
        store_query(STORE_HISTORY, "INSERT OR REPLACE INTO unfinished VALUES (?, ?, ?, ?)", "titb",
                    entry->session, entry->serial, entry->id, entry->body);
    return statement_finish(&row, err);
}

bool journal_withdraw(const char *id, struct error *err)
{
    OWNED_STATEMENT removal =
        store_query(STORE_HISTORY, "DELETE FROM unfinished WHERE id = ?", "t", id);
    return statement_finish(&removal, err);
}

bool journal_recover(struct error *err)
{
    OWNED_STATEMENT move =
        store_query(STORE_HISTORY, "INSERT OR IGNORE INTO executions SELECT * FROM unfinished", "");
    return statement_finish(&move, err);
}

static bool visit_rows(struct statement *rows, const char *session, journal_visitor *visit,
                       void *context, struct error *err)
{
    while (statement_next(rows)) {
        struct journal_entry entry = { session, statement_text(rows, 0), statement_integer(rows, 1),
                                       statement_bytes(rows, 2) };
        if (!visit(&entry, context))
            return true;
    }
    return statement_finish(rows, err);
}

bool journal_find(const char *session, const char *id, journal_visitor *visit, void *context,
                  struct error *err)
{
    OWNED_STATEMENT rows = store_query(
        STORE_HISTORY, "SELECT id, serial, body FROM executions WHERE session = ? AND id = ?", "tt",
        session, id);
    return visit_rows(&rows, session, visit, context, err);
}

bool journal_read(const char *session, int64_t after_serial, journal_visitor *visit, void *context,
                  struct error *err)
{
    OWNED_STATEMENT rows = store_query(
        STORE_HISTORY,
        "SELECT id, serial, body FROM executions WHERE session = ? AND serial > ? ORDER BY serial",
        "ti", session, after_serial);
    return visit_rows(&rows, session, visit, context, err);
}

int64_t journal_dropped(const char *session)
{
    OWNED_STATEMENT row =
        store_query(STORE_HISTORY, "SELECT dropped FROM totals WHERE session = ?", "t", session);
    return statement_next(&row) ? statement_integer(&row, 0) : 0;
}

bool journal_forget(const char *session, struct error *err)
{
    OWNED_STATEMENT removal =
        store_query(STORE_HISTORY, "DELETE FROM totals WHERE session = ?", "t", session);
    OWNED_STATEMENT left_over =
        store_query(STORE_HISTORY, "DELETE FROM unfinished WHERE session = ?", "t", session);
    return statement_finish(&removal, err) && statement_finish(&left_over, err);
}
