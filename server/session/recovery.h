/*
 * What becomes of a kernel's variables when its process goes, and how a new one gets them back:
 *
 *     from the twin, which takes over       rolled back
 *     else from the save, if there is one   restored
 *     else not at all                       reset
 *
 * A twin that finds it cannot safely go on is saved, and restored into a new kernel.
 */
#pragma once

#include "server/session/execution.h"

/* A variable that crashes the kernel is left out of the next attempt. */
enum { RECOVERY_ATTEMPTS = 4 };

struct recovery {
    /* What no cell's reply has said yet. */
    enum fate fate;
    json_t *lost; /* A set of names. */

    bool used; /* The kernel has had a cell, so may hold what no save does. */
    uint64_t cells_since_save;
    bool too_large; /* For a twin, and a cell has been told. */

    enum { DUE_NOTHING, DUE_TAKE_OVER, DUE_RESTORE, DUE_MOVE, DUE_REPLACE } due;
    unsigned failed_restores;
    struct waiter move;
    bool move_failed; /* Since the last cell. */
};

void recovery_init(struct recovery *recovery);
void recovery_drop(struct recovery *recovery);

/* Adds the names in an untrusted array to a set, as far as there is room. */
void recovery_add_names(json_t *set, const json_t *names);

/* A new, sorted array. */
json_t *recovery_list_names(const json_t *set);

/* What a chore has answered: a new object, or NULL. */
json_t *recovery_read_answer(const struct execution *chore);

/* From the kernel, as things happen. `running` may be NULL. */
void recovery_note_birth(struct kernel *kernel, bool was_twin);
void recovery_note_cell(struct kernel *kernel);
void recovery_retract_cell(struct kernel *kernel);
void recovery_note_death(struct kernel *kernel, bool left_twin, const struct execution *running);

/* For an idle kernel. True if it has now been given something to do, or must wait to be. */
bool recovery_step(struct kernel *kernel);

/* Tells an execution that is about to get its verdict. */
void recovery_report(struct kernel *kernel, struct execution *execution);

/* The kernel is gone on purpose, and all that it held is in the save. */
void recovery_note_pause(struct kernel *kernel);

/* For a session that is loaded, and that was live when the server died. */
void recovery_note_outage(struct kernel *kernel);

/* Gives up the variables, saved ones too. The caller ends the kernel. */
void recovery_reset(struct kernel *kernel);
