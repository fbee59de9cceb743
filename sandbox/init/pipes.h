/* The reading ends of a process's descriptors 1 and 2, or the master of its terminal. */
#pragma once

#include "sandbox/init/capture.h"

struct pipes {
    struct capture *capture;              /* While it is NULL, output is thrown away. */
    void (*hung_up)(struct pipes *pipes); /* Optional. One is at its end. May call pipes_close. */
    struct pipe {
        struct pipes *pipes;
        int fd;
        struct watch watch;
        struct timer nap;
        unsigned small_reads; /* Since the last pipes_direct. */
    } of[TEXT_STREAM_COUNT];
};

/* Takes the descriptors. What is in them already goes to `capture` too, which may be NULL. With
 * no `stderr_fd`, the other is a terminal's. */
void pipes_open(struct pipes *pipes, int stdout_fd, int stderr_fd, struct capture *capture);

/* Reads what is there now. Never waits for end-of-file: a background child may hold a pipe. */
void pipes_drain(struct pipes *pipes);

/* Whether any process could still write to one. */
bool pipes_have_writers(const struct pipes *pipes);

/* Drains, and sends later output to `capture`, which may be NULL. */
void pipes_direct(struct pipes *pipes, struct capture *capture);

/* The structure may then be freed. Background jobs can go on printing, to nobody, but a terminal
 * hangs up. */
void pipes_close(struct pipes *pipes);
