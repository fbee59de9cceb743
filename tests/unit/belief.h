/*
 * What a client may conclude about a session's variables from its replies alone, held against what
 * its cells really found. Variables are as in fake_kernel.h, and marks must rise from cell to cell.
 */
#pragma once

#include "tests/unit/core.h"

/* Zero is a new session. */
struct belief {
    uint64_t variables;
    bool gone;          /* They are not those, but one of the next two. */
    bool perhaps_saved; /* They may be as some save had them. */
    bool perhaps_empty;
    uint64_t least_save; /* No older save can come back. */
    uint64_t given_up;   /* Nor can the work of any cell up to this one. */
};

/* For each cell that started. Fails the test if the reply was wrong, or an earlier one. */
void belief_hear_reply(struct belief *belief, uint64_t mark, const struct cell *cell);

/* For a pause that succeeded, of a session that has no loss to report. */
void belief_hear_pause(struct belief *belief);
