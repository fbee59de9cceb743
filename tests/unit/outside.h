/*
 * Stand-ins, put in place by the linker, for what would make a test slow or unrepeatable. The
 * clocks stand still, a worker's job waits until the test runs it, and the disk is as free as the
 * test says. Nothing is synced, and the log is dropped.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/work.h"

extern int64_t outside_free_disk_bytes;
extern bool outside_stalled[LANE_COUNT]; /* The jobs of such a lane stay where they are. */

void outside_pass_ms(int64_t duration_ms);

/* Runs the lane's oldest job, or else reports the one that has run. False if there is neither. */
bool outside_step_lane(enum lane lane);

/* One turn of the loop, without sleeping. */
void outside_turn(void);
