#include "server/session/drain.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/store/state.h"

bool drain_is_on(void)
{
    return access(STATE_DRAINING, F_OK) == 0;
}

bool drain_check(struct error *err)
{
    return !drain_is_on() || fail(err, ERROR_UNAVAILABLE,
                                  "the server is draining, so it makes no new sessions; try again");
}

bool drain_set(bool on, struct error *err)
{
    OWNED_FD file = on ? open(STATE_DRAINING, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (on ? file < 0 : unlink(STATE_DRAINING) < 0 && errno != ENOENT)
        return fail_errno(err, "cannot change `" STATE_DRAINING "` in the state folder");
    OWNED_FD folder = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (folder >= 0 && fsync(folder) == 0) ||
           fail_errno(err, "cannot write the state folder to disk");
}
