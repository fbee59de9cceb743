#include "server/store/ledger.h"

#include <sys/param.h>

#include "base/clock.h"
#include "server/limits/limits.h"
#include "server/store/store.h"

enum { MOST_SEARCHED = 5000, MOST_TRIMMED = 100000 };

#define COLUMNS "id, time_ms, count, share, tenant, session, actor, action, outcome, detail, code"

const char *const ledger_share_names[SHARE_COUNT] = { "actions", "traffic", "refusals", "narrow" };

/* Ids go by the clock, because the gaps in a count would show a tenant how busy the others are. */
bool ledger_append(const struct ledger_row *entry, struct error *err)
{
    OWNED_STATEMENT row =
        store_query(STORE_AUDIT,
                    "INSERT INTO entries (" COLUMNS ") VALUES ("
                    "  max(?1 * 1000, (SELECT ifnull(max(id), 0) + 1 FROM entries)), ?1, ?, ?, ?, "
                    "?, ?, ?, ?, ?, ?)",
                    "iiittttttt", entry->time_ms, entry->count, (int64_t)entry->share,
                    entry->tenant, entry->session, entry->by, entry->action, entry->outcome,
                    entry->detail, entry->code_sha256);
    return statement_finish(&row, err);
}

/* Trimming */

static int64_t oldest_kept_ms(void)
{
    return clock_wall_ms() - seconds_to_ms(limits.audit_retention_s);
}

struct cut {
    int64_t through_id;
    int64_t lost; /* The counts of those that go before their time. */
};

static bool find_cut(const char *tenant, int64_t share, int64_t excess_bytes, struct cut *cut,
                     struct error *err)
{
    int64_t oldest_ms = oldest_kept_ms();
    OWNED_STATEMENT rows = store_query(STORE_AUDIT,
                                       "SELECT id, time_ms, count, bytes FROM entries WHERE tenant "
                                       "= ? AND share = ? ORDER BY id LIMIT ?",
                                       "tii", tenant, share, (int64_t)MOST_TRIMMED);
    while (statement_next(&rows)) {
        bool is_due = statement_integer(&rows, 1) < oldest_ms;
        if (!is_due && excess_bytes <= 0)
            return true;
        cut->through_id = statement_integer(&rows, 0);
        cut->lost += is_due ? 0 : statement_integer(&rows, 2);
        excess_bytes -= statement_integer(&rows, 3);
    }
    return statement_finish(&rows, err);
}

/* A sixteenth more than it must, so that a full share is not trimmed for each new entry. */
static bool trim_share(const char *tenant, enum ledger_share share, int64_t bytes,
                       struct error *err)
{
    int64_t most = limits.max_audit_bytes;
    struct cut cut = { 0 };
    if (!find_cut(tenant, share, bytes > most ? bytes - most + most / 16 : 0, &cut, err))
        return false;

    OWNED_STRING detail = xasprintf("{\"share\":\"%s\",\"through\":\"%jd\"}",
                                    ledger_share_names[share], (intmax_t)cut.through_id);
    const struct ledger_row loss = {
        .time_ms = clock_wall_ms(),
        .count = cut.lost,
        .share = share,
        .tenant = tenant,
        .session = "",
        .by = "server",
        .action = "audit.lose",
        .outcome = "trimmed",
        .detail = detail,
        .code_sha256 = "",
    };
    OWNED_STATEMENT removal =
        store_query(STORE_AUDIT, "UPDATE shares SET cut_id = ? WHERE tenant = ? AND share = ?",
                    "iti", cut.through_id, tenant, (int64_t)share);
    return (cut.lost == 0 || ledger_append(&loss, err)) && statement_finish(&removal, err);
}

bool ledger_trim(struct error *err)
{
    OWNED_STATEMENT rows = store_query(
        STORE_AUDIT,
        "SELECT tenant, share, bytes FROM shares AS s WHERE bytes > ? OR ? > (SELECT time_ms FROM "
        "entries WHERE tenant = s.tenant AND share = s.share ORDER BY id LIMIT 1)",
        "ii", limits.max_audit_bytes, oldest_kept_ms());
    while (statement_next(&rows)) {
        OWNED_STRING tenant = xstrdup(statement_text(&rows, 0));
        if (!trim_share(tenant, (enum ledger_share)statement_integer(&rows, 1),
                        statement_integer(&rows, 2), err))
            return false;
    }
    return statement_finish(&rows, err);
}

/* Reading */

bool ledger_left_open(void)
{
    OWNED_STATEMENT row =
        store_query(STORE_AUDIT,
                    "SELECT action = 'server.start' FROM entries WHERE tenant = '' AND share = ? "
                    "AND action IN ('server.start', 'server.stop') ORDER BY id DESC LIMIT 1",
                    "i", (int64_t)SHARE_ACTIONS);
    return statement_next(&row) && statement_integer(&row, 0) != 0;
}

static struct ledger_row read_entry(const struct statement *row)
{
    return (struct ledger_row){
        .id = statement_integer(row, 0),
        .time_ms = statement_integer(row, 1),
        .count = statement_integer(row, 2),
        .share = (enum ledger_share)statement_integer(row, 3),
        .tenant = statement_text(row, 4),
        .session = statement_text(row, 5),
        .by = statement_text(row, 6),
        .action = statement_text(row, 7),
        .outcome = statement_text(row, 8),
        .detail = statement_text(row, 9),
        .code_sha256 = statement_text(row, 10),
    };
}

static bool is_wanted(const char *wanted, const char *found)
{
    return wanted == NULL || strcmp(wanted, found) == 0;
}

static bool matches(const struct ledger_search *search, const struct ledger_row *entry)
{
    struct slice subject = { entry->action, strcspn(entry->action, ".") };
    return is_wanted(search->tenant, entry->tenant) && is_wanted(search->session, entry->session) &&
           is_wanted(search->by, entry->by) && is_wanted(search->outcome, entry->outcome) &&
           (is_wanted(search->action, entry->action) || slice_is(subject, search->action)) &&
           entry->time_ms >= search->since_ms && entry->time_ms < search->until_ms;
}

static struct statement select_candidates(const struct ledger_search *search, int64_t after_id)
{
    if (search->session != NULL)
        return store_query(
            STORE_AUDIT, "SELECT " COLUMNS " FROM entries WHERE session = ? AND id > ? ORDER BY id",
            "ti", search->session, after_id);
    if (search->tenant != NULL)
        return store_query(
            STORE_AUDIT, "SELECT " COLUMNS " FROM entries WHERE tenant = ? AND id > ? ORDER BY id",
            "ti", search->tenant, after_id);
    return store_query(STORE_AUDIT, "SELECT " COLUMNS " FROM entries WHERE id > ? ORDER BY id", "i",
                       after_id);
}

bool ledger_search_on(struct ledger_search *search, struct error *err)
{
    search->since_ms = MAX(search->since_ms, oldest_kept_ms());
    OWNED_STATEMENT rows =
        select_candidates(search, MAX(search->after_id, search->since_ms * 1000 - 1));
    for (int searched = 0; statement_next(&rows); searched++) {
        struct ledger_row entry = read_entry(&rows);
        if (searched == MOST_SEARCHED || (matches(search, &entry) && !search->take(search, &entry)))
            return true;
        search->after_id = entry.id;
    }
    search->at_end = true;
    return statement_finish(&rows, err);
}
