/*
 * A kernel's connection to init.
 *
 * Text goes through descriptors 1 and 2, whether Python, C or a child process writes it, and
 * everything else through the channel. Order between the three is kept by barriers: before
 * changing from one to another, the writer waits until init has collected what came before.
 *
 * None of these need the GIL. In a process that a cell forked, only the text gets through.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "sandbox/protocol.h"

/* Comes to init's door, and closes every descriptor that is not the channel's own. */
bool channel_open(int door_fd, uint32_t stream);

/* The same for a cold kernel, before and after its imports, which may open files of their own. */
bool channel_inherit(void);
void channel_announce_ready(void);

/* Whether this is the kernel itself, and not the template or a cell's child. */
bool channel_is_ours(void);

/* Points descriptors 0, 1 and 2 where they belong, whatever the last cell did with them. */
void channel_restore_stdio(void);

/* Readable when there is a request. */
int channel_descriptor(void);
bool channel_has_request(void);

/* Blocks for the next request, and exits if init has gone. The caller owns *fd, or gets -1. */
enum message_type channel_receive(struct buffer *fields, int *fd);

/* Waits a moment for an INPUT, and keeps other requests for later. False if none has come. */
bool channel_poll_input(struct buffer *fields, int wait_ms);

void channel_send(enum message_type type, struct slice fields);
void channel_barrier(void);

/* Holds it back until the next message, so that init is woken once for both. */
void channel_send_with_next(enum message_type type, struct slice fields);

/* Call before writing to descriptor 1 or 2. */
void channel_order_text(int fd);

/* Whether that number is one of the channel's own, or 0, 1 or 2. */
bool channel_uses(int fd);

/* For a twin's maker: takes `fd` in place of the kernel's channel, and says on it who the twin is.
 */
bool channel_switch(int fd);
void channel_announce_twin(pid_t pid);

/* For a twin: blocks until it is to be the kernel, and exits if it never will. */
void channel_await_waking(void);
