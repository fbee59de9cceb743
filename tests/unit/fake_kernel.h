/*
 * The Python in a fake sandbox. A cell's code is a number, its mark, and running it makes that mark
 * the kernel's variables. So one number says which cells' work a kernel holds, and 0 is none.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

enum { FAKE_MARKS = 4096 };
#define FAKE_SPOILT UINT64_MAX /* Half of a save, or of a restore. */

enum fake_task { TASK_NONE, TASK_TAKE_OVER, TASK_SAVE, TASK_RESTORE };

struct fake_kernel {
    uint64_t variables, count;
    bool is_twin;        /* And has yet to be asked to take over. */
    enum fake_task task; /* The chore that is running. */
    int64_t save_number; /* Which it is to restore. */
};

/* For each mark, whether its cell has begun, and the variables that it found. */
extern struct fake_finding {
    bool begun;
    uint64_t variables;
} fake_findings[FAKE_MARKS];

void fake_kernel_begin(struct fake_kernel *kernel, uint64_t count, struct slice code);

/* Returns the answer, for the caller to free. A save always loses "socket", and a twin "thread". */
char *fake_kernel_do_chore(struct fake_kernel *kernel, const char *folder, bool fragile);

/* As far as a chore gets that fails. Nothing if none is running. */
void fake_kernel_do_half(struct fake_kernel *kernel, const char *folder);
