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
    size_t keep_bytes = bytes_to_keep(request->max_output_chars);
    size_t beyond_the_usual =
        (size_t)TEXT_STREAM_COUNT * 2 * (keep_bytes - (size_t)limits.kept_output_bytes);
    size_t held = 0;
    if (!settings_check_env(request->env, err) ||
        !budget_hold(&held, request->code.length + beyond_the_usual, err))
        return NULL;

    struct execution *execution = xcalloc(1, sizeof *execution);
    list_init(&execution->node);
    random_hex(execution->id, sizeof execution->id - 1);
    execution->budget_held = held;
    execution->request = *request;
    execution->request.code = slice_of("");
    execution->request.env = NULL;
    settings_put_env(&execution->payload, request->env);
    wire_put_bytes(&execution->payload, request->code);
    transcript_init(&execution->transcript, keep_bytes);
    return execution;
}

void execution_free(struct execution *execution)
{
    budget_set(&execution->budget_held, 0);
    buffer_drop(&execution->payload);
    transcript_drop(&execution->transcript);
    for (int i = 0; i < ERROR_TEXT_COUNT; i++)
        text_drop(&execution->error[i]);
    for (size_t i = 0; i < execution->artifact_count; i++)
        free(execution->artifacts[i].path);
    free(execution->artifacts);
    free(execution);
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
    for (int i = 0; i < ERROR_TEXT_COUNT; i++)
        text_set(&execution->error[i], wire_clipped(fields), execution->transcript.keep_bytes);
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
