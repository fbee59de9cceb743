/*
 * Which files have changed in the workspace, which is the working directory.
 *
 * An index of the workspace is compared with the disk. A small workspace is read whole each time.
 * In a large one, inotify says where to look, if an instance can be had: a host allows its user
 * only 128 by default. Hidden folders and __pycache__ are left out, and so is all but plain files.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "sandbox/protocol.h"

typedef void survey_handler(enum change change, struct slice path, uint64_t size);

/* Reports what changed since the last call. False if some changes may have been missed. */
bool survey_update(survey_handler *changed);

/* Returns once any write from now on is sure to be seen by the next update. */
void survey_arm(void);

/* For gVisor, whose inotify hears nothing of what the server does to the workspace. */
void survey_distrust_silence(void);
