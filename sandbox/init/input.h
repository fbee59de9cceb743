/* The writing end of a command's stdin. The server sends only so much ahead of what was taken. */
#pragma once

#include "sandbox/link.h"

struct input {
    struct link *link;
    uint32_t stream;
    int fd; /* Owned and non-blocking, or -1, when input is thrown away. */
    bool ends;
    struct buffer waiting;
    struct watch watch;
};

void input_add(struct input *input, struct slice bytes);

/* Once what is waiting has been read. */
void input_end(struct input *input);

void input_close(struct input *input);
