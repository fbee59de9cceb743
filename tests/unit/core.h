/* The session core on the fake back end, used as a protocol would use it. */
#pragma once

#include "server/session/session.h"
#include "tests/unit/fake_backend.h"
#include "tests/unit/outside.h"
#include "tests/unit/test.h"

/* Outcomes are copied, so that there is nothing to free. */
struct answer {
    struct waiter waiter;
    bool done, ok;
    struct error err;
    void (*then)(struct answer *answer); /* Optional. */
};

/* Or a command. */
struct cell {
    struct execution *execution; /* NULL once it is done. */
    char id[EXECUTION_ID_DIGITS + 1];
    enum execution_status status;
    int exit_code;
    uint64_t count;
    enum fate fate;
    bool died; /* Its kernel did. */
    char output[64], message[512], lost[64], notice[256];
    void (*then)(struct cell *cell); /* Optional. */
};

struct waiter *answer_await(struct answer *answer);

/* False if it is refused. */
bool cell_submit(struct cell *cell, struct session *session, struct slice code);
bool cell_submit_marked(struct cell *cell, struct session *session, uint64_t mark);
bool command_submit(struct cell *command, struct session *session);

void cell_copy_outcome(struct cell *cell, const struct execution *execution);

/* On the store that is there, if any. Also opens a bystander, whose cell runs until core_stop. */
void core_start(void);

/* Checks that it was undisturbed. */
void core_dismiss_bystander(void);

/* The same, if that has not been done, and that ending every session leaves nothing. */
void core_stop(void);

bool core_is_bystander(const struct sandbox *sandbox);

/* Delivers messages and finishes jobs. No sandbox does anything. */
void core_deliver(void);

/* The same, while sandboxes start, get ready, do chores and vanish. Clients' cells keep running. */
void core_settle(void);

void core_pass_ms(int64_t duration_ms);

/* These give the caller a reference, which core_close takes. */
struct session *core_create(bool one_shot);
struct session *core_open(void);
struct session *core_open_named(const char *name);
void core_close(struct session *session);

/* Closes the last one, and stops. */
void core_finish(struct session *session);

/* Starts a cell, and returns the sandbox in which it is running. */
struct sandbox *core_run(struct cell *cell, struct session *session);

/* Runs a cell to a good end, and returns what it was told of the variables. */
enum fate core_run_whole(struct session *session);

/* The same for a cell with that mark (see fake_kernel.h), which must find the variables `found`. */
struct cell core_run_marked(struct session *session, uint64_t mark, uint64_t found);

/* Settles until the session's kernel has been given that chore, which it leaves running. */
struct sandbox *core_reach_chore(struct session *session, enum fake_task task);

void core_pause(struct session *session);

/* Runs `life` in a process that then dies as if killed. Call it before core_start. */
void core_live_earlier(void (*life)(void));

/* How many entries that folder of the session's has. */
int core_count_files(const struct session *session, const char *folder);

struct sandbox *sandbox_of(const struct session *session);
