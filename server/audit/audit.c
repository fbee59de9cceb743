#include "server/audit/audit.h"

#include <sys/param.h>

#include "base/log.h"
#include "base/loop.h"
#include "base/work.h"
#include "server/audit/batch.h"
#include "server/limits/limits.h"
#include "server/store/store.h"

enum { WRITE_MS = 1000, EXPIRE_MS = 60000 };

/* A batch is written at once when it holds this much code. */
#define MUCH_CODE_BYTES (64 * KIB)

/*
 * One job at a time writes what has gathered and then takes a step of one read, so that no number
 * of reads can hold writing up.
 */
static struct {
    struct batch *filling; /* NULL unless the trail has been started. */
    struct list reads;
    struct timer write, expire;
    bool due, busy, failing;

    /* The job's. A batch stays here until it has been written. */
    struct job job;
    struct batch *writing;
    struct audit_read *reading;
    bool written, read;
    struct error write_error, read_error;
} trail;

static void advance(void);

static bool write_and_trim(struct batch *batch, struct error *err)
{
    return store_begin(STORE_AUDIT, err) &&
           store_commit(STORE_AUDIT, batch_write(batch, err) && ledger_trim(err), err);
}

static void run_job(struct job *job)
{
    trail.written = trail.writing == NULL || write_and_trim(trail.writing, &trail.write_error);
    if (trail.reading != NULL)
        trail.read = ledger_search_on(&trail.reading->search, &trail.read_error);
}

static void on_due(struct timer *timer)
{
    trail.due = true;
    advance();
}

static void on_job_done(struct job *job)
{
    if (trail.written) {
        batch_free(trail.writing);
        trail.writing = NULL;
        trail.due |= trail.failing; /* For what has gathered behind it. */
    } else {
        if (!trail.failing)
            log_line("cannot write the audit trail, and will keep trying: %s",
                     trail.write_error.message);
        timer_start(&trail.write, WRITE_MS, on_due);
    }
    trail.failing = !trail.written;
    if (trail.reading != NULL)
        trail.reading->done(trail.reading, trail.read ? NULL : &trail.read_error);
    trail.busy = false;
    advance();
}

static void advance(void)
{
    if (trail.busy || trail.filling == NULL || (!trail.due && list_empty(&trail.reads)))
        return;
    if (trail.writing == NULL && (trail.due || !list_empty(&trail.filling->records))) {
        trail.writing = trail.filling;
        trail.filling = batch_new();
        timer_stop(&trail.write);
    }
    trail.reading = list_first(&trail.reads, struct audit_read, node);
    if (trail.reading != NULL)
        list_remove(&trail.reading->node);
    trail.due = false;
    trail.busy = true;
    work_submit(LANE_AUDIT, &trail.job, run_job, on_job_done);
}

void audit_read(struct audit_read *read)
{
    list_append(&trail.reads, &read->node);
    advance();
}

/* Recording */

void audit_record(const struct deed *deed)
{
    OWNED_JSON detail = deed->detail;
    if (trail.filling == NULL)
        return;
    batch_add(trail.filling, deed);
    if (trail.filling->code_bytes >= MUCH_CODE_BYTES && !trail.failing)
        on_due(NULL);
    else if (!timer_running(&trail.write))
        timer_start(&trail.write, WRITE_MS, on_due);
}

void audit_record_now(const struct deed *deed)
{
    struct error err;
    OWNED_JSON detail = deed->detail;
    struct batch *batch = batch_new();
    batch_add(batch, deed);
    if (!store_begin(STORE_AUDIT, &err) ||
        !store_commit(STORE_AUDIT, batch_write(batch, &err), &err))
        log_line("this is missing from the audit trail: %s", err.message);
    batch_free(batch);
}

static bool is_refusal(enum error_kind kind)
{
    unsigned status = error_status(kind);
    return status == 401 || status == 403 || status == 413 || status == 429 || status == 431 ||
           kind == ERROR_SERVER_FULL || kind == ERROR_LINK_EXPIRED ||
           kind == ERROR_SESSION_NOT_FOUND;
}

/* A message may quote what was sent, so only the limit that it names in brackets is kept. */
static const char *limit_named(const char *message)
{
    for (const char *at = message; (at = strchr(at, '(')) != NULL; at++) {
        OWNED_STRING name = xstrndup(at + 1, strcspn(at + 1, ")"));
        const struct limit *limit = limit_find(name);
        if (limit != NULL)
            return limit->name;
    }
    return NULL;
}

uint64_t audit_refusal_counts[ERROR_KIND_COUNT];

void audit_refusal(const struct deed *deed)
{
    audit_refusal_counts[deed->err->kind]++;
    OWNED_JSON detail = deed->detail;
    const char *limit = limit_named(deed->err->message);
    if (!is_refusal(deed->err->kind) && (limit == NULL || deed->err->kind == ERROR_SESSION_ENDED))
        return;
    if (limit != NULL)
        json_object_set_new(detail, "limit", json_string(limit));
    audit_record(&(struct deed){ deed->action, deed->by, deed->tenant, deed->session, deed->err,
                                 .detail = json_incref(detail) });
}

bool audit_is_key(const char *by)
{
    static const char others[] =
        BY_SERVER " " BY_SANDBOX " " BY_OPERATOR " " BY_LINK " " BY_TOKEN " " BY_ANONYMOUS;
    return !slice_has_word(slice_of(others), ' ', slice_of(by));
}

/* Starting and stopping */

static void on_expire(struct timer *timer)
{
    timer_start(timer, MIN(seconds_to_ms(limits.audit_retention_s), EXPIRE_MS), on_expire);
    on_due(NULL);
}

void audit_start(void)
{
    trail.filling = batch_new();
    list_init(&trail.reads);
    if (ledger_left_open())
        audit_record(&(struct deed){ "audit.lose", BY_SERVER, .outcome = "crashed" });
    audit_record(&(struct deed){ "server.start", .by = BY_SERVER });
    on_expire(&trail.expire);
}

void audit_stop(void)
{
    if (trail.filling == NULL)
        return;
    audit_record(&(struct deed){ "server.stop", .by = BY_SERVER });
    struct batch *last = trail.filling;
    trail.filling = NULL;
    while (trail.busy)
        loop_turn();
    timer_stop(&trail.write);
    timer_stop(&trail.expire);

    struct error err;
    if ((trail.writing != NULL && !write_and_trim(trail.writing, &err)) ||
        !write_and_trim(last, &err))
        log_line("the end of the audit trail is lost: %s", err.message);
    batch_free(trail.writing);
    batch_free(last);
}
