#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

void fd_drop(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(fd_take(fd)); /* Linux releases it even on EINTR: never retry. */
    errno = saved;
}

void fd_drop_all(int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fd_drop(&fds[i]);
}

size_t fd_count(const int *fds, size_t capacity)
{
    size_t count = 0;
    while (count < capacity && fds[count] >= 0)
        count++;
    return count;
}

bool fd_write_all(int fd, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, length - done));
        if (count < 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

bool fd_read_all(int fd, void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, length - done));
        if (count == 0)
            errno = EPIPE;
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

bool fd_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0;
}

size_t fd_unread_bytes(int fd)
{
    int count = 0;
    return ioctl(fd, FIONREAD, &count) == 0 ? (size_t)count : 0;
}

bool fd_arrange(const int *fds, size_t count, int first)
{
    enum { MAX_FDS = 32 };
    int end = first + (int)count;
    int parked[MAX_FDS];
    errno = EINVAL;
    if (count > MAX_FDS)
        return false;

    /* Out of the way first: a wanted descriptor may sit on another's number. */
    for (size_t i = 0; i < count; i++) {
        parked[i] = fcntl(fds[i], F_DUPFD, end);
        if (parked[i] < 0)
            return false;
    }
    for (size_t i = 0; i < count; i++)
        if (dup2(parked[i], first + (int)i) < 0)
            return false;
    return close_range((unsigned)end, INT_MAX, 0) == 0; /* gVisor refuses any higher. */
}

bool file_read(int dir_fd, const char *path, char *out, size_t capacity)
{
    OWNED_FD fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    size_t length = 0;
    ssize_t count = 0;
    while (length + 1 < capacity && (count = read(fd, out + length, capacity - 1 - length)) > 0)
        length += (size_t)count;
    out[length] = '\0';
    return count >= 0;
}

bool file_write(int dir_fd, const char *path, const char *format, ...)
{
    char text[256];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    OWNED_FD fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, text, strlen(text));
}

bool socket_pair(int type, int *one, int *other)
{
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    *one = ends[0];
    *other = ends[1];
    return true;
}

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int) * PACKET_MAX_FDS)];
};

bool packet_send(int socket_fd, const void *data, size_t length, const int *fds, size_t fd_count)
{
    union rights rights = { .bytes = { 0 } };
    struct iovec part = { (void *)data, length };
    struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
    errno = EINVAL;
    if (fd_count > PACKET_MAX_FDS)
        return false;
    if (fd_count > 0) {
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        rights.header.cmsg_len = CMSG_LEN(sizeof(int) * fd_count);
        memcpy(CMSG_DATA(&rights.header), fds, sizeof(int) * fd_count);
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(sizeof(int) * fd_count);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, MSG_NOSIGNAL)) == (ssize_t)length;
}

bool packet_receive(int socket_fd, void *data, size_t length, int fds[PACKET_MAX_FDS])
{
    union rights rights;
    struct iovec part = { data, length };
    struct msghdr message = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = sizeof rights,
    };
    for (size_t i = 0; i < PACKET_MAX_FDS; i++)
        fds[i] = -1;

    ssize_t count =
        TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC | MSG_WAITALL));
    if (count < 0)
        return false;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header != NULL && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    if ((size_t)count == length && (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) == 0)
        return true;
    fd_drop_all(fds, PACKET_MAX_FDS);
    errno = count == 0 ? EPIPE : EBADMSG;
    return false;
}

DIR *dir_open(int dir_fd, const char *path)
{
    OWNED_FD fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (dir != NULL)
        fd_take(&fd);
    return dir;
}

void dir_drop(DIR **dir)
{
    int saved = errno;
    if (*dir != NULL)
        closedir(*dir);
    *dir = NULL;
    errno = saved;
}

struct dirent *dir_next(DIR *dir)
{
    struct dirent *entry;
    do
        entry = readdir(dir);
    while (entry != NULL && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    return entry;
}
