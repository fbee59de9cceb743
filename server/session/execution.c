#include "server/session/execution.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/hex.h"
#include "sandbox/link.h"
#include "server/budget.h"
#include "server/limits.h"
#include "server/session/settings.h"
#include "server/workspace/path.h"

/* Half of the characters come from each end, and a character has up to four bytes. */
static size_t bytes_to_keep(size_t max_output_chars)
{
    return MAX((size_t)limits.kept_output_bytes, 2 * max_output_chars + 8);
}

struct execution *execution_new(const struct execution_request *request, struct error *err)
{
    if (request->code.length > (size_t)limits.max_code_bytes) {
        error_set(err, ERROR_TOO_LARGE,
                  "`code` is %zu bytes, but the limit is %" PRId64
                  " (max_code_bytes); upload large data as a file",
                  request->code.length, limits.max_code_bytes);
        return NULL;
    }
    if (!settings_check_env(request->env, err) ||
        (!request->silent && !budget_check(request->account, err)))
        return NULL;

    struct execution *execution = xcalloc(1, sizeof *execution);
    list_init(&execution->node);
    random_hex(execution->id, sizeof execution->id - 1);
    execution->request = *request;
    execution->request.code = slice_of("");
    execution->request.env = NULL;
    settings_put_env(&execution->payload, request->env);
    wire_put_bytes(&execution->payload, request->code);
    transcript_init(&execution->transcript, bytes_to_keep(request->max_output_chars));
    execution->charge.account = execution->transcript.charge.account = request->account;
    if (budget_hold(&execution->charge, execution->payload.length, err))
        return execution;
    execution_free(execution);
    return NULL;
}

void execution_free(struct execution *execution)
{
    budget_set(&execution->charge, 0);
    buffer_drop(&execution->payload);
    transcript_drop(&execution->transcript);
    for (int i = 0; i < ERROR_TEXT_COUNT; i++)
        text_drop(&execution->error[i]);
    for (size_t i = 0; i < execution->artifact_count; i++)
        free(execution->artifacts[i].path);
    free(execution->artifacts);
    free(execution);
}

size_t execution_bytes(const struct execution *execution)
{
    size_t bytes = transcript_bytes(&execution->transcript);
    for (int i = 0; i < ERROR_TEXT_COUNT; i++)
        bytes += execution->error[i].head.length + execution->error[i].tail.length;
    for (size_t i = 0; i < execution->artifact_count; i++)
        bytes += 4 * strlen(execution->artifacts[i].path) + KIB;
    return bytes;
}

int64_t execution_admit(const struct execution *execution, unsigned type)
{
    /* An omitted entry means refusal. */
    static const size_t most_bytes[MESSAGE_TYPE_COUNT] = {
        [MESSAGE_TEXT] = LINK_FRAME_BYTES,
        [MESSAGE_DISPLAY] = DISPLAY_MAX_BYTES,
        [MESSAGE_DROPPED] = sizeof(uint64_t),
        [MESSAGE_CLEAR] = sizeof(uint64_t),
        [MESSAGE_FAILURE] = DISPLAY_MAX_BYTES,
        [MESSAGE_ARTIFACT] = 3 * sizeof(uint64_t) + PATH_MAX_BYTES,
        [MESSAGE_END] = 2 * sizeof(uint64_t),
    };
    bool allowed = !execution->ended && most_bytes[type] > 0 &&
                   !(type == MESSAGE_FAILURE && execution->failed);
    return allowed ? (int64_t)most_bytes[type] : -1;
}

static bool take_failure(struct execution *execution, struct wire *fields)
{
    uint64_t cause = wire_number(fields);
    size_t keep_bytes = execution->transcript.keep_bytes;
    struct error unused;
    if (!budget_hold(&execution->charge, execution->payload.length + fields->rest.length, &unused))
        keep_bytes = 16 * KIB;
    for (int i = 0; i < ERROR_TEXT_COUNT; i++)
        text_set(&execution->error[i], wire_clipped(fields), keep_bytes);
    execution->failed = true;
    execution->cause = cause < CAUSE_COUNT ? cause : CAUSE_ORDINARY;
    return wire_finished(fields) && cause < CAUSE_COUNT;
}

static bool take_artifact(struct execution *execution, struct wire *fields)
{
    uint64_t change = wire_number(fields);
    uint64_t size = wire_number(fields);
    struct slice written = wire_bytes(fields);
    if (!wire_finished(fields) || change >= CHANGE_COUNT || size > INT64_MAX)
        return false;

    /* A path that we would refuse from a client is one that no link could serve. */
    char *path;
    struct error unused;
    if (execution->artifact_count >= (size_t)limits.max_artifacts ||
        !path_normalize(written, &path, &unused)) {
        execution->artifacts_truncated = true;
        return true;
    }
    execution->artifacts = xreallocarray(execution->artifacts, execution->artifact_count + 1,
                                         sizeof *execution->artifacts);
    execution->artifacts[execution->artifact_count++] = (struct artifact){ path, size, change };
    return true;
}

static int compare_artifacts(const void *a, const void *b)
{
    return strcmp(((const struct artifact *)a)->path, ((const struct artifact *)b)->path);
}

static bool take_end(struct execution *execution, struct wire *fields)
{
    unsigned flags = (unsigned)wire_number(fields);
    int wait_status = (int)(wire_number(fields) & 0xffff);
    if (!wire_finished(fields))
        return false;
    if (execution->artifact_count > 1)
        qsort(execution->artifacts, execution->artifact_count, sizeof *execution->artifacts,
              compare_artifacts);
    execution->ended = true;
    execution->end_flags = flags;
    execution->wait_status = wait_status;
    execution->artifacts_truncated |= (flags & END_ARTIFACTS_INCOMPLETE) != 0;
    return true;
}

bool execution_take(struct execution *execution, enum message_type type, struct wire *fields)
{
    switch (type) {
    case MESSAGE_FAILURE:
        return take_failure(execution, fields);
    case MESSAGE_ARTIFACT:
        return take_artifact(execution, fields);
    case MESSAGE_END:
        return take_end(execution, fields);
    default:
        return transcript_take(&execution->transcript, type, fields);
    }
}
