#include "server/session/execution.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hex.h"
#include "sandbox/link.h"
#include "server/json/text.h"
#include "server/limits/budget.h"
#include "server/limits/limits.h"
#include "server/session/settings.h"
#include "server/workspace/path.h"

/* Half of the characters come from each end, and a character has up to four bytes. */
static size_t bytes_to_keep(size_t max_output_chars)
{
    return MAX((size_t)limits.kept_output_bytes, 2 * max_output_chars + 8);
}

const char *execution_kind_name(enum execution_kind kind)
{
    static const char *const names[EXECUTION_KIND_COUNT] = { "cell", "command", "packages" };
    return names[kind];
}

struct execution *execution_blank(void)
{
    struct execution *execution = xcalloc(1, sizeof *execution);
    *execution = (struct execution){ .references = 1, .status = STATUS_QUEUED, .exit_code = -1 };
    list_init(&execution->node);
    list_init(&execution->waiters);
    list_init(&execution->followers);
    transcript_init(&execution->transcript, 0);
    return execution;
}

static void put_command(struct buffer *payload, const struct execution_request *request)
{
    OWNED_BUFFER arguments = { 0 };
    for (size_t i = 0; i < json_array_size(request->argv); i++)
        wire_put_bytes(&arguments, slice_of(json_string_value(json_array_get(request->argv, i))));
    wire_put_bytes(payload,
                   slice_of(request->cwd != NULL && request->cwd[0] != '\0' ? request->cwd : "."));
    wire_put_bytes(payload, request->input);
    wire_put_bytes(payload, buffer_slice(&arguments));
}

static void put_payload(struct buffer *payload, const struct execution_request *request)
{
    if (request->kind == EXECUTION_PACKAGES) {
        buffer_add(payload, request->input); /* The installer's chore. */
        return;
    }
    settings_put_env(payload, request->env);
    if (request->kind == EXECUTION_COMMAND)
        put_command(payload, request);
    else
        wire_put_bytes(payload, request->code);
}

struct execution *execution_new(const struct execution_request *request, struct error *err)
{
    size_t size = request->code.length + request->input.length;
    if (size > (size_t)limits.max_code_bytes && !request->silent) {
        error_set(err, ERROR_TOO_LARGE,
                  "%s is %zu bytes, but the limit is %" PRId64
                  " (max_code_bytes); upload large data as a file",
                  request->kind == EXECUTION_CELL ? "`code`" : "the command with its `stdin`", size,
                  limits.max_code_bytes);
        return NULL;
    }
    if (!settings_check_env(request->env, err) ||
        (!request->silent && !budget_check(request->account, err)))
        return NULL;

    struct execution *execution = execution_blank();
    random_hex(execution->id, EXECUTION_ID_DIGITS);
    snprintf(execution->by, sizeof execution->by, "%s",
             request->by != NULL ? request->by : BY_SERVER);
    execution->request = *request;
    execution->request.code = execution->request.input = slice_of("");
    execution->request.env = execution->request.argv = NULL;
    execution->request.cwd = execution->request.tag = execution->request.by = NULL;
    execution->request.after = NULL;
    execution->after = request->after != NULL ? execution_ref(request->after) : NULL;
    execution->flow = request->manner & MANNER_WHOLE ? FLOW_WHOLE : FLOW_CLIPPED;
    buffer_puts(&execution->tag, request->tag != NULL ? request->tag : "");
    execution->abandoned = request->silent;
    buffer_add(&execution->source, request->code);
    put_payload(&execution->payload, request);
    execution->transcript.keep_bytes = bytes_to_keep(request->max_output_chars);
    execution->transcript.whole_displays = request->manner & MANNER_WHOLE;
    execution->transcript.one_of_many = request->kind == EXECUTION_COMMAND;
    execution->charge.account = execution->transcript.charge.account = request->account;
    if (budget_hold(&execution->charge, execution->payload.length, err))
        return execution;
    execution_unref(execution);
    return NULL;
}

struct execution *execution_ref(struct execution *execution)
{
    execution->references++;
    return execution;
}

void execution_unref(struct execution *execution)
{
    if (--execution->references > 0)
        return;
    if (execution->after != NULL)
        execution_unref(execution->after);
    buffer_drop(&execution->tag);
    buffer_drop(&execution->denied);
    buffer_drop(&execution->last_refusal);
    buffer_drop(&execution->prompt_text);
    buffer_drop(&execution->source);
    buffer_drop(&execution->lost);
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

int64_t execution_duration_us(const struct execution *execution)
{
    bool counting =
        execution->status == STATUS_RUNNING && execution->started_us != 0 && !execution->ended;
    return counting ? clock_now_us() - execution->started_us : execution->duration_us;
}

bool execution_answer(const struct execution *execution, struct slice *json)
{
    /* It is read on the loop. The kernel keeps its answers well below these. */
    enum { MOST_BYTES = 1 * MIB, MOST_DEPTH = 32 };
    const struct display *result = execution->transcript.result;
    struct slice parts = result != NULL ? buffer_slice(&result->parts) : slice_of("");
    struct display_part first;
    *json = display_next_part(&parts, &first) ? first.body : slice_of("");
    struct error unused;
    return execution->status == STATUS_OK && json->length <= MOST_BYTES &&
           jtext_check(*json, (struct jtext_bounds){ MOST_DEPTH, SIZE_MAX }, &unused);
}

void execution_note_refusal(struct execution *execution, const char *rule, const char *reason)
{
    struct buffer *denied = &execution->denied;
    buffer_truncate(&execution->last_refusal, 0);
    buffer_puts(&execution->last_refusal, reason);
    if (rule != NULL && denied->length < 4 * KIB &&
        !slice_has_word(buffer_slice(denied), ' ', slice_of(rule)))
        buffer_printf(denied, "%s%s", denied->length > 0 ? " " : "", rule);
}

bool execution_request_stop(struct execution *execution, enum stop_reason reason)
{
    bool first = execution->stop == STOP_NONE;
    execution->stop = MAX(execution->stop, reason);
    return first && !execution->ended;
}

size_t execution_bytes(const struct execution *execution)
{
    size_t bytes = transcript_bytes(&execution->transcript) + execution->lost.length;
    for (int i = 0; i < ERROR_TEXT_COUNT; i++)
        bytes += execution->error[i].head.length + execution->error[i].tail.length;
    for (size_t i = 0; i < execution->artifact_count; i++)
        bytes += 4 * strlen(execution->artifacts[i].path) + KIB;
    return bytes;
}

int64_t execution_admit(const struct execution *execution, unsigned type)
{
    /* An omitted entry means refusal. */
    static const size_t most_bytes[EXECUTION_KIND_COUNT][MESSAGE_TYPE_COUNT] = {
        [EXECUTION_CELL] = {
            [MESSAGE_TEXT] = LINK_FRAME_BYTES,
            [MESSAGE_DISPLAY] = DISPLAY_MAX_BYTES,
            [MESSAGE_DROPPED] = sizeof(uint64_t),
            [MESSAGE_CLEAR] = sizeof(uint64_t),
            [MESSAGE_PROMPT] = 2 * sizeof(uint64_t) + PROMPT_MAX_BYTES,
            [MESSAGE_FAILURE] = DISPLAY_MAX_BYTES,
            [MESSAGE_ARTIFACT] = 3 * sizeof(uint64_t) + PATH_MAX_BYTES,
            [MESSAGE_END] = 3 * sizeof(uint64_t),
        },
        [EXECUTION_COMMAND] = {
            [MESSAGE_SPAWNED] = sizeof(uint64_t),
            [MESSAGE_TEXT] = LINK_FRAME_BYTES,
            [MESSAGE_TAKEN] = sizeof(uint64_t),
            [MESSAGE_ARTIFACT] = 3 * sizeof(uint64_t) + PATH_MAX_BYTES,
            [MESSAGE_END] = 3 * sizeof(uint64_t),
        },
    };
    size_t most = most_bytes[execution->request.kind][type];
    bool out_of_turn = execution->ended || (type == MESSAGE_FAILURE && execution->failed) ||
                       (type == MESSAGE_SPAWNED && execution->pid != 0) ||
                       (type == MESSAGE_PROMPT && !(execution->request.manner & MANNER_LISTENS));
    return most > 0 && !out_of_turn ? (int64_t)most : -1;
}

static bool take_spawned(struct execution *execution, struct wire *fields)
{
    uint64_t pid = wire_number(fields);
    if (!wire_finished(fields) || pid == 0 || pid > INT32_MAX)
        return false;
    execution->pid = (int)pid;
    return true;
}

static bool take_taken(struct execution *execution, struct wire *fields)
{
    uint64_t bytes = wire_number(fields);
    execution->unread_input_bytes -= MIN(bytes, execution->unread_input_bytes);
    return wire_finished(fields);
}

static bool take_prompt(struct execution *execution, struct wire *fields)
{
    uint64_t prompt = wire_number(fields);
    struct slice text = wire_bytes(fields);
    if (!wire_finished(fields) || prompt >= PROMPT_COUNT)
        return false;
    execution->prompt = prompt;
    buffer_drop(&execution->prompt_text);
    utf8_repair(&execution->prompt_text, text, NULL);
    return true;
}

static bool take_failure(struct execution *execution, struct wire *fields)
{
    uint64_t cause = wire_number(fields);
    size_t keep_bytes = transcript_display_keep_bytes(&execution->transcript);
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
    uint64_t kernel_bytes = wire_number(fields);
    if (!wire_finished(fields))
        return false;
    if (execution->artifact_count > 1)
        qsort(execution->artifacts, execution->artifact_count, sizeof *execution->artifacts,
              compare_artifacts);
    execution->duration_us = execution_duration_us(execution);
    execution->ended = true;
    execution->end_flags = flags;
    execution->wait_status = wait_status;
    execution->kernel_bytes = (int64_t)MIN(kernel_bytes, INT64_MAX);
    execution->artifacts_truncated |= (flags & END_ARTIFACTS_INCOMPLETE) != 0;
    return true;
}

bool execution_take(struct execution *execution, enum message_type type, struct wire *fields)
{
    switch (type) {
    case MESSAGE_SPAWNED:
        return take_spawned(execution, fields);
    case MESSAGE_TAKEN:
        return take_taken(execution, fields);
    case MESSAGE_PROMPT:
        return take_prompt(execution, fields);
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
