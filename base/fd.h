/* Descriptors: ownership, whole reads and writes, and passing. Failure leaves errno set. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/alloc.h"

/* Closes *fd unless it is negative, and sets it to -1. Keeps errno. */
void fd_drop(int *fd);
void fd_drop_all(int *fds, size_t count);

/* How many come before the first -1. */
size_t fd_count(const int *fds, size_t capacity);

static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

#define OWNED_FD __attribute__((cleanup(fd_drop))) int

bool fd_write_all(int fd, const void *data, size_t length);

/* Also fails at the end of the file. */
bool fd_read_all(int fd, void *data, size_t length);

bool fd_set_nonblocking(int fd);

/* Of a pipe, from either end, or of a socket. */
size_t fd_unread_bytes(int fd);

/* Moves fds[i] to number `first + i` and closes every other descriptor from `first` up. */
bool fd_arrange(const int *fds, size_t count, int first);

/* For the small files of /proc and cgroups. What is read ends in NUL, and is cut to fit. */
bool file_read(int dir_fd, const char *path, char *out, size_t capacity);
PRINTF_LIKE(3, 4) bool file_write(int dir_fd, const char *path, const char *format, ...);

/* Of Unix sockets, closed on exec. */
bool socket_pair(int type, int *one, int *other);

enum { PACKET_MAX_FDS = 8 };

/* One message on a Unix socket. The sender keeps its descriptors. */
bool packet_send(int socket_fd, const void *data, size_t length, const int *fds, size_t fd_count);

/*
 * Receives a message of exactly `length` bytes. The caller owns the descriptors, and unused slots
 * are -1. Fails with EPIPE if the peer has gone, and with EBADMSG if anything is missing.
 */
bool packet_receive(int socket_fd, void *data, size_t length, int fds[PACKET_MAX_FDS]);

/* Opens a folder for reading without following a link at the end of the path. */
DIR *dir_open(int dir_fd, const char *path);
void dir_drop(DIR **dir);

/* Like readdir, without "." and "..". */
struct dirent *dir_next(DIR *dir);

#define OWNED_DIR __attribute__((cleanup(dir_drop))) DIR *
