/* All of a server but its HTTP: what `serve` and `doctor` have in common. */
#pragma once

#include "server/config/options.h"
#include "server/store/state.h"

/*
 * Enters the state folder, gives up root, and opens the store. Whether or not it succeeds, call
 * runtime_stop before exiting.
 */
bool runtime_open(const struct options *options, struct state *state, struct error *err);

/* Starts the workers and the session core. From then on only a worker may write to the store. */
bool runtime_start(struct error *err);

/* Runs the loop until a first sandbox has run a cell. False if it is time to stop instead. */
bool runtime_prove(void);

/* Runs one turn of the loop. False once it is time to stop. */
bool runtime_turn(void);

/* False if it stopped because it could make no more sandboxes, and not because it was asked to. */
bool runtime_check(struct error *err);

/* Pauses every session, and runs the loop briefly until `drained` (which may be NULL) holds. */
void runtime_stop(bool (*drained)(void));
