/* A back end with no processes, where the test plays each sandbox's init over a real link. */
#pragma once

#include "sandbox/backend.h"
#include "sandbox/link.h"
#include "sandbox/protocol.h"
#include "tests/unit/fake_kernel.h"

enum { FAKE_COMMANDS = 8 };

struct sandbox {
    struct list node;
    char *folder;
    const struct sandbox_events *events;
    void *owner;
    void (*gone)(void *context); /* Set once it is destroyed. */
    void *gone_context;
    bool started, failed, gives_way;
    struct sandbox_limits limits;
    int64_t twin_mb;
    struct sandbox_refusals refusals;
    int64_t cpu_us;
    bool asleep; /* Otherwise it always seems to have used the processor. */

    /* Its init. A stream is 0 while there is no such thing. */
    struct link link;
    uint32_t kernel, cell;
    uint64_t cell_count;
    bool ready, stop_asked, end_asked;
    struct fake_kernel python;
    struct fake_twin {
        bool exists, outdated;
        uint32_t left_by; /* The kernel that has died. */
        uint64_t variables;
    } twin;
    unsigned cells_given, background_kills;
    struct fake_command {
        uint32_t stream;
        bool stop_asked;
    } commands[FAKE_COMMANDS];
};

struct fake {
    struct list sandboxes;
    unsigned created, cpu_readings;
    bool refuses_limits, exhausted;
    bool fragile;          /* What every twin finds itself to be. */
    int64_t deleted_bytes; /* Charged to `disk_hog`. */
    const char *disk_hog;
};

extern struct fake fake;
extern const struct backend fake_backend;

/* Each of these does nothing where an honest back end or init could not do it. */
void fake_start(struct sandbox *sandbox);
void fake_fail(struct sandbox *sandbox);
void fake_ready(struct sandbox *sandbox);
void fake_print(struct sandbox *sandbox, const char *text);
void fake_end_cell(struct sandbox *sandbox, unsigned flags);       /* Or a chore, which succeeds. */
void fake_fail_chore(struct sandbox *sandbox, const char *answer); /* NULL raises an exception. */
void fake_command_prints(struct sandbox *sandbox, size_t slot, const char *text);
void fake_end_command(struct sandbox *sandbox, size_t slot, unsigned flags, int wait_status);
void fake_reap_kernel(struct sandbox *sandbox, int wait_status);
void fake_kernel_died(struct sandbox *sandbox, int wait_status);
void fake_twin_died(struct sandbox *sandbox);
void fake_hang_up(struct sandbox *sandbox);

/* Frees it, if it was destroyed. */
void fake_vanish(struct sandbox *sandbox);

/* These send whatever they are told to. */
void fake_send(struct sandbox *sandbox, uint32_t stream, unsigned type, struct slice fields);
void fake_send_end(struct sandbox *sandbox, uint32_t stream, unsigned flags, int wait_status);
void fake_send_raw(struct sandbox *sandbox, struct slice bytes);
