/* A cell, a command or an install: what was asked, what the sandbox has said, and how it ended. */
#pragma once

#include "base/loop.h"
#include "base/waiter.h"
#include "base/work.h"
#include "server/audit/audit.h"
#include "server/json/fields.h"
#include "server/output/transcript.h"

struct execution;
struct kernel;
struct session;

enum { EXECUTION_ID_DIGITS = 32, KERNEL_ID_DIGITS = 32, TAG_MAX_BYTES = 256 };
enum execution_kind { EXECUTION_CELL, EXECUTION_COMMAND, EXECUTION_PACKAGES, EXECUTION_KIND_COUNT };

struct terminal_size {
    uint16_t columns, rows;
};

struct execution_request {
    enum execution_kind kind;
    struct slice code; /* For a command, how it reads in the history. */
    json_t *argv;      /* These three are a command's. Borrowed. */
    const char *cwd;   /* Or NULL. */
    struct slice input;
    struct terminal_size terminal; /* Unless this is zero it has one, and all its text is stdout. */
    struct kernel *kernel;         /* A cell's. NULL for the main one. */
    struct execution
        *after;      /* Borrowed, or NULL. Unless that one ends well, the cell is skipped. */
    unsigned manner; /* enum manner */
    const char *tag; /* The client's own label. Borrowed, or NULL. */
    json_t *env;     /* Borrowed, or NULL. */
    double timeout_s;
    size_t max_output_chars;
    struct account *account;
    const char *by; /* As in audit.h. Borrowed, or NULL for the server. */
    bool detached;  /* Its client may come back for it. */
    bool silent;    /* In no history. With no code it warms the kernel up; else it is a chore. */
    bool unasked;   /* A chore of the core's own, which is no use of the session. */

    /* Optional. Called once, at its end, with a reference for the callee. */
    void (*done)(struct execution *execution);
    void *context;
};

enum execution_status {
    STATUS_OK,
    STATUS_ERROR,
    STATUS_TIMEOUT,
    STATUS_INTERRUPTED,
    STATUS_OUT_OF_MEMORY,
    STATUS_OUT_OF_DISK,
    STATUS_CRASHED,
    STATUS_QUEUED,
    STATUS_RUNNING,
    STATUS_COUNT,
};

/* Why the server asked for a stop. A later one in this list overrides an earlier. */
enum stop_reason {
    STOP_NONE,
    STOP_SKIPPED,
    STOP_INTERRUPT,
    STOP_PAUSE,
    STOP_RESTART,
    STOP_SHUTDOWN,
    STOP_SESSION_ENDED,
    STOP_DISK
};

/* What has become of the variables. When several things have, the last in this list is told. */
enum fate {
    FATE_KEPT,
    FATE_RESTORED,
    FATE_ROLLED_BACK,
    FATE_RESTORED_EARLIER, /* From a save that is older than the last cell. */
    FATE_RESET,
    FATE_COUNT,
};

enum { ERROR_NAME, ERROR_MESSAGE, ERROR_TRACEBACK, ERROR_TEXT_COUNT };

struct artifact {
    char *path; /* Normal, but any bytes. */
    uint64_t size;
    enum change change;
};

struct execution {
    struct list node; /* In a kernel's queue. */
    uint64_t ticket;
    unsigned references;
    char id[EXECUTION_ID_DIGITS + 1];
    char by[BY_BYTES];
    struct buffer source, tag;
    char kernel_id[KERNEL_ID_DIGITS + 1]; /* A cell's. Empty for the main one. */
    struct execution_request request;     /* Without what it borrowed, which is in `payload`. */
    struct buffer payload;
    struct charge charge;

    /* For history.c. The first two are valid until it has ended and been stored. */
    struct session *session;
    struct kernel *kernel;   /* For a command, the main one. */
    struct execution *after; /* A reference until it ends, or NULL. */
    struct list in_history, in_batch, waiters, followers;
    int64_t serial; /* When it arrived, in microseconds since the epoch. No two are equal. */
    struct timer providing;
    bool provided; /* The store has something to stand for it, should the server die. */

    uint32_t stream; /* 0 unless it is with a sandbox. */
    uint64_t count;  /* 0 unless it was started. */
    int64_t accepted_us, started_us, duration_us;
    enum stop_reason stop;
    bool abandoned; /* Nobody will read its reply. */
    enum flow flow; /* As the sandbox was last told. */
    size_t unread_input_bytes;
    bool input_ended;

    /* From the sandbox. */
    struct transcript transcript;
    int pid;            /* A command's, inside the sandbox. 0 until it is known. */
    enum prompt prompt; /* Whether a cell is waiting for input. */
    struct buffer prompt_text;
    bool failed; /* It raised an exception. */
    enum failure_cause cause;
    struct text error[ERROR_TEXT_COUNT];
    struct artifact *artifacts;
    size_t artifact_count;
    bool artifacts_truncated;
    bool ended;
    unsigned end_flags;
    int wait_status;
    int64_t kernel_bytes;

    struct buffer denied; /* Rules that would have allowed its connections, with spaces between. */
    struct buffer last_refusal; /* Why a connection failed, which many clients do not pass on. */

    /* The verdict, which also rewrites `error`. */
    enum execution_status status;
    int exit_code; /* Of a command that ran to an end; else -1. */
    enum fate fate;
    struct buffer lost; /* Names of variables, as a JSON array. Or empty. */
};

const char *execution_kind_name(enum execution_kind kind);

/* NULL if the request breaks a limit. */
struct execution *execution_new(const struct execution_request *request, struct error *err);
struct execution *execution_blank(void);
struct execution *execution_ref(struct execution *execution);
void execution_unref(struct execution *execution);

/* From then on it does not change. */
static inline bool execution_finished(const struct execution *execution)
{
    return execution->status != STATUS_QUEUED && execution->status != STATUS_RUNNING;
}

/* So far, if it is running. */
int64_t execution_duration_us(const struct execution *execution);

/* Whether it has been sent to a sandbox, which has yet to report its end or to be lost. */
static inline bool execution_is_live(const struct execution *execution)
{
    return execution->status == STATUS_RUNNING && execution->stream != 0 && !execution->ended;
}

/* Whether the process that ran it was lost meanwhile. */
static inline bool execution_died(const struct execution *execution)
{
    return (execution->end_flags & END_KERNEL_DIED) != 0 || !execution->ended;
}

/* The JSON text with which a chore has answered, checked, and borrowed. False if there is none. */
bool execution_answer(const struct execution *execution, struct slice *json);

/* Of a connection. `rule` is NULL unless the session's or the operator's list was the cause. */
void execution_note_refusal(struct execution *execution, const char *rule, const char *reason);

/* Notes the reason. True if the sandbox has yet to be told. */
bool execution_request_stop(struct execution *execution, enum stop_reason reason);

/* About how large its output is, and so how long it takes to render. */
size_t execution_bytes(const struct execution *execution);

static inline size_t execution_bytes_with_source(const struct execution *execution)
{
    return execution_bytes(execution) + execution->source.length;
}

/* The most bytes that a message of this type may have at this point, or -1 if it is out of turn. */
int64_t execution_admit(const struct execution *execution, unsigned type);

/* A message that was admitted. False if it is malformed. */
bool execution_take(struct execution *execution, enum message_type type, struct wire *fields);
