#include "server/audit/batch.h"

#include <search.h>

#include "base/clock.h"
#include "server/limits/budget.h"
#include "server/store/digest.h"

/* If the worker is this far behind, the loop hashes code itself rather than keep any more. */
#define MOST_CODE_BYTES (16 * MIB)

/* The records of ordinary use must never be why a request is refused. */
#define UNCHARGED_BYTES (32 * KIB)

enum { USUAL_TEXT_BYTES = 200 };

/* From one source, in one batch. */
static const size_t most_bytes[SHARE_COUNT] = {
    [SHARE_ACTIONS] = 16 * MIB,
    [SHARE_TRAFFIC] = 256 * KIB,
    [SHARE_REFUSALS] = 64 * KIB,
    [SHARE_NARROW] = 16 * MIB,
};

struct record {
    struct list node;
    struct ledger_row entry;
    struct buffer texts; /* Those of the entry, each with its NUL. */
    struct buffer code;  /* Until it has been hashed. */
    char code_sha256[DIGEST_HEX_DIGITS + 1];
};

/* One share of a tenant's, or of a sandbox's. */
struct source {
    enum ledger_share share;
    const char *tenant, *sandbox; /* Borrowed from its first record, which is always kept. */
    size_t bytes;
    struct charge charge;
    void *foldable;      /* A tree of records. */
    struct record *loss; /* Counts those for which there was no room. */
};

/* Records */

static enum ledger_share share_of(const struct deed *deed)
{
    if (deed->err != NULL)
        return SHARE_REFUSALS;
    if (deed->by[0] == NARROW_ID_INITIAL)
        return SHARE_NARROW;
    bool keyless = strcmp(deed->by, BY_SANDBOX) == 0 || strcmp(deed->by, BY_LINK) == 0;
    return keyless ? SHARE_TRAFFIC : SHARE_ACTIONS;
}

static const char *outcome_of(const struct deed *deed)
{
    if (deed->outcome != NULL)
        return deed->outcome;
    return deed->err != NULL ? error_code(deed->err->kind) : "ok";
}

static struct record *record_new(const struct deed *deed, enum ledger_share share)
{
    struct record *record = xcalloc(1, sizeof *record);
    struct ledger_row *entry = &record->entry;
    OWNED_STRING dumped = deed->detail != NULL
                              ? json_dumps(deed->detail, JSON_COMPACT | JSON_REAL_PRECISION(15))
                              : NULL;
    const char *detail = dumped != NULL ? dumped : deed->detail_text;
    *entry = (struct ledger_row){
        .time_ms = clock_wall_ms(),
        .count = 1,
        .share = share,
        .tenant = deed->tenant != NULL ? deed->tenant : "",
        .session = deed->session != NULL ? deed->session : "",
        .by = deed->by,
        .action = deed->action,
        .outcome = outcome_of(deed),
        .detail = detail != NULL ? detail : "{}",
        .code_sha256 = record->code_sha256,
    };

    const char **texts[] = { &entry->tenant, &entry->session, &entry->by,
                             &entry->action, &entry->outcome, &entry->detail };
    buffer_reserve(&record->texts, USUAL_TEXT_BYTES);
    for (size_t i = 0; i < LENGTH(texts); i++)
        buffer_append(&record->texts, *texts[i], strlen(*texts[i]) + 1);
    const char *copy = record->texts.data;
    for (size_t i = 0; i < LENGTH(texts); i++, copy += strlen(copy) + 1)
        *texts[i] = copy;
    return record;
}

static void record_free(struct record *record)
{
    buffer_drop(&record->texts);
    buffer_drop(&record->code);
    free(record);
}

static int compare_records(const void *a, const void *b)
{
    const struct buffer *left = &((const struct record *)a)->texts;
    const struct buffer *right = &((const struct record *)b)->texts;
    if (left->length != right->length)
        return left->length < right->length ? -1 : 1;
    return memcmp(left->data, right->data, left->length);
}

/* Sources */

static int compare_sources(const void *a, const void *b)
{
    const struct source *left = a, *right = b;
    if (left->share != right->share)
        return left->share < right->share ? -1 : 1;
    int order = strcmp(left->tenant, right->tenant);
    return order != 0 ? order : strcmp(left->sandbox, right->sandbox);
}

static const char *sandbox_of(const struct ledger_row *entry)
{
    return strcmp(entry->by, BY_SANDBOX) == 0 ? entry->session : "";
}

static struct source *source_of(struct batch *batch, const struct ledger_row *entry)
{
    const struct source wanted = { .share = entry->share, entry->tenant, sandbox_of(entry) };
    struct source **slot = tfind(&wanted, &batch->sources, compare_sources);
    if (slot != NULL)
        return *slot;
    struct source *source = xcalloc(1, sizeof *source);
    *source = wanted;
    source->charge.account = entry->tenant[0] != '\0' ? budget_account(entry->tenant) : NULL;
    tsearch(source, &batch->sources, compare_sources);
    return source;
}

static void leave_alone(void *record)
{
    /* The list owns it. */
}

static void source_free(void *node)
{
    struct source *source = node;
    budget_set(&source->charge, 0);
    tdestroy(source->foldable, leave_alone);
    free(source);
}

/* Batches */

struct batch *batch_new(void)
{
    struct batch *batch = xcalloc(1, sizeof *batch);
    list_init(&batch->records);
    return batch;
}

void batch_free(struct batch *batch)
{
    if (batch == NULL)
        return;
    tdestroy(batch->sources, source_free);
    list_for_each (record, &batch->records, struct record, node)
        record_free(record);
    free(batch);
}

static void count_loss(struct batch *batch, struct source *source, const struct ledger_row *lost)
{
    if (source->loss != NULL) {
        source->loss->entry.count++;
        return;
    }
    OWNED_JSON detail = json_pack("{s:s}", "share", ledger_share_names[lost->share]);
    const struct deed loss = { "audit.lose",         BY_SERVER,
                               lost->tenant,         sandbox_of(lost),
                               .outcome = "flooded", .detail = detail };
    source->loss = record_new(&loss, lost->share);
    list_append(&batch->records, &source->loss->node);
}

static void keep(struct batch *batch, struct source *source, struct record *record,
                 struct slice code)
{
    if (code.length > 0 && batch->code_bytes < MOST_CODE_BYTES)
        buffer_add(&record->code, code);
    else if (code.data != NULL)
        digest_hex(code, record->code_sha256);
    bool folds = record->entry.share == SHARE_TRAFFIC || record->entry.share == SHARE_REFUSALS;
    if (folds && code.data == NULL)
        tsearch(record, &source->foldable, compare_records);
    list_append(&batch->records, &record->node);

    source->bytes += sizeof *record + record->texts.length;
    batch->code_bytes += record->code.length;
    if (source->bytes > UNCHARGED_BYTES)
        budget_set(&source->charge, source->bytes);
}

void batch_add(struct batch *batch, const struct deed *deed)
{
    enum ledger_share share = share_of(deed);
    struct record *record = record_new(deed, share);
    struct source *source = source_of(batch, &record->entry);
    struct record **same = tfind(record, &source->foldable, compare_records);
    if (same == NULL && source->bytes < most_bytes[share]) {
        keep(batch, source, record, deed->code);
        return;
    }
    if (same != NULL)
        (*same)->entry.count++;
    else
        count_loss(batch, source, &record->entry);
    record_free(record);
}

bool batch_write(struct batch *batch, struct error *err)
{
    list_for_each (record, &batch->records, struct record, node) {
        if (record->code.length > 0)
            digest_hex(buffer_slice(&record->code), record->code_sha256);
        buffer_drop(&record->code);
        if (!ledger_append(&record->entry, err))
            return false;
    }
    return true;
}
