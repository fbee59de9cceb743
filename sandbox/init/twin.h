/* Init's side of a twin: a sleeping fork of a kernel, which can take its place. */
#pragma once

#include <sys/types.h>

#include "base/loop.h"

/* Zero is none. */
struct twin {
    bool exists;
    int fd;    /* Its channel. */
    pid_t pid; /* 0 until it has been made. Only the kernel's word, and so any but init's own. */
    struct watch watch;
    void (*died)(struct twin *twin); /* After it had been made, and not through twin_drop. */

    /* The one from before the last cell, until this one has been made. None if the id is 0. */
    int former_fd;
    pid_t former_pid;
};

/* Asks the kernel, whose channel must have nothing half written. Failure leaves no twin. */
void twin_order(struct twin *twin, int kernel_fd, void (*died)(struct twin *twin));

bool twin_is_ready(struct twin *twin);
void twin_drop(struct twin *twin);

/* A cell has ended, so it becomes the former one. */
void twin_outdate(struct twin *twin);
void twin_drop_former(struct twin *twin);

/* For want of one that is ready. Returns whether the former one is. */
bool twin_fall_back(struct twin *twin);

/* Gives the caller the channel of one that is ready. It wakes at the first message. */
int twin_take(struct twin *twin, pid_t *pid);
