/* Backups of the state folder, which is the working directory. For a command: it all blocks. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct backup_summary {
    int64_t sessions;

    /* Only from backup_write. Of those, the ones that were not paused, and that lack files. */
    int64_t live, cut_short;
};

/* A server may be running. Borrows `fd`. */
bool backup_write(int fd, struct backup_summary *summary, struct error *err);

/* Into a folder that is locked and has never been used. A failure leaves it so. Borrows `fd`. */
bool backup_restore(int fd, struct backup_summary *summary, struct error *err);
