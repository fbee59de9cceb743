/*
 * The process's one pipe for taking bytes from one socket to another without copying them. Whoever
 * fills it must have emptied it before returning to the loop.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* If Linux refuses so large a pipe, there is none, and the caller goes on copying. */
void shunt_open(size_t capacity);
bool shunt_exists(void);

/* As read and write, on sockets that do not block. SIGPIPE must be ignored. */
ssize_t shunt_fill(int fd, size_t most);
ssize_t shunt_pour(int fd, size_t length);

/* Copies what is left, which must be `length` bytes. */
void shunt_empty(char *out, size_t length);
