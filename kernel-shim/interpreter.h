/* Embedded CPython and the shell in it. A fault in either is reported, and ends the process. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

/* Starts Python, imports the data stack and `preload`, and runs the operator's warm-up code. */
void interpreter_start(const char *name, const char *preload);

/* The same in a sandbox, for one kernel. If Python fails, the last line is its exception. */
void interpreter_start_cold(const char *preload, bool is_awaited);

/*
 * The template's last use of Python, since each write would break up one of the heap's huge pages.
 * It may then fork any number of times, and each child must call the second before it uses Python.
 */
void interpreter_before_forks(void);
void interpreter_after_fork(void);

/* Around the making of a twin. The first says whether libc's fork handlers are to run. */
bool interpreter_before_twin(void);
void interpreter_after_twin(bool is_idle);

/* In a twin, before it uses anything of Python. */
void interpreter_wake(void);

/* `env` is as in protocol.h. */
void interpreter_configure(struct slice env, unsigned cpus);

/* As in an EXECUTE. */
struct cell {
    size_t keep_bytes;
    uint64_t count;
    unsigned manner;
    struct slice env, code;
};

/* Returns true if the cell succeeded, and else fills `failure` with a FAILURE's fields. */
bool interpreter_execute(const struct cell *cell, struct buffer *failure);

/* Lets cells' threads run while the caller waits outside Python. */
void interpreter_release(void);
void interpreter_acquire(void);
