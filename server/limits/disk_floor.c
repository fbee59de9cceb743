#include "server/limits/disk_floor.h"

#include <errno.h>
#include <sys/statvfs.h>

#include "server/limits/limits.h"

bool disk_floor_check(int fd, int64_t bytes, struct error *err)
{
    struct statvfs host;
    return fstatvfs(fd, &host) < 0 ||
           (int64_t)(host.f_bavail * host.f_frsize) - bytes >=
               mb_to_bytes(limits.min_free_disk_mb) ||
           fail(err, ERROR_SERVER_FULL,
                "the server has too little disk for it (min_free_disk_mb); delete sessions or "
                "files, or try again later");
}

bool disk_floor_explain(const char *what, struct error *err)
{
    if (errno == ENOSPC || errno == EDQUOT)
        return fail(err, ERROR_SERVER_FULL, "the server's disk is full; try again later");
    return fail_errno(err, "%s", what);
}
