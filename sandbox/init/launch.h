/* What a child of init does to become a command. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

#include "base/buffer.h"

/* As shells have it. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

enum { STDIO_COUNT = 3 };

/* Borrowed from the message. */
struct launch {
    uint64_t tag, manner, cpus, file_size_bytes;
    struct winsize terminal;
    struct slice session_env, env, cwd, input, arguments;
};

/* With -1 for its stdin, that is a file which holds `input`. */
_Noreturn void launch_become(const struct launch *launch, int stdio[STDIO_COUNT]);
