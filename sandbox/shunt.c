#include "sandbox/shunt.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"

static int ends[2] = { -1, -1 };

void shunt_open(size_t capacity)
{
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) == 0 && fcntl(ends[1], F_SETPIPE_SZ, (int)capacity) < 0)
        fd_drop_all(ends, LENGTH(ends));
}

bool shunt_exists(void)
{
    return ends[0] >= 0;
}

ssize_t shunt_fill(int fd, size_t most)
{
    return splice(fd, NULL, ends[1], NULL, most, SPLICE_F_NONBLOCK);
}

ssize_t shunt_pour(int fd, size_t length)
{
    return splice(ends[0], NULL, fd, NULL, length, SPLICE_F_NONBLOCK);
}

void shunt_empty(char *out, size_t length)
{
    /* What stayed behind would go to another session. */
    if (!fd_read_all(ends[0], out, length))
        die("cannot empty a pipe: %m");
}
