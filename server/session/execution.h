/* One cell: what was asked, what the sandbox has said of it, and how it ended. */
#pragma once

#include "server/json/fields.h"
#include "server/session/transcript.h"

struct execution;

struct execution_request {
    struct slice code;
    json_t *env; /* Borrowed, or NULL. */
    double timeout_s;
    size_t max_output_chars;
    struct account *account;
    bool silent; /* Leaves no trace in the kernel: for warming it up. */

    /* Called once. The execution is then the callee's, to free. */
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
};

/* Why the server asked for a stop. A later one in this list overrides an earlier. */
enum stop_reason {
    STOP_NONE,
    STOP_INTERRUPT,
    STOP_RESTART,
    STOP_SHUTDOWN,
    STOP_SESSION_ENDED,
    STOP_DISK
};

enum { ERROR_NAME, ERROR_MESSAGE, ERROR_TRACEBACK, ERROR_TEXT_COUNT };

struct artifact {
    char *path; /* Normal, but any bytes. */
    uint64_t size;
    enum change change;
};

struct execution {
    struct list node;
    char id[33];
    struct execution_request request; /* Without `code` and `env`, which are in `payload`. */
    struct buffer payload;
    struct charge charge;

    uint32_t stream;
    uint64_t count; /* 0 unless it was started. */
    int64_t started_us, duration_us;
    enum stop_reason stop;
    bool abandoned; /* Nobody will read its reply. */

    /* From the sandbox. */
    struct transcript transcript;
    bool failed; /* It raised an exception. */
    enum failure_cause cause;
    struct text error[ERROR_TEXT_COUNT];
    struct artifact *artifacts;
    size_t artifact_count;
    bool artifacts_truncated;
    bool ended;
    unsigned end_flags;
    int wait_status;

    /* The verdict, which also rewrites `error`. */
    enum execution_status status;
    bool kernel_reset;
};

/* NULL if the request breaks a limit. */
struct execution *execution_new(const struct execution_request *request, struct error *err);
void execution_free(struct execution *execution);

/* About how large its output is, and so how long it takes to render. */
size_t execution_bytes(const struct execution *execution);

/* The most bytes that a message of this type may have at this point, or -1 if it is out of turn. */
int64_t execution_admit(const struct execution *execution, unsigned type);

/* A message that was admitted. False if it is malformed. */
bool execution_take(struct execution *execution, enum message_type type, struct wire *fields);
