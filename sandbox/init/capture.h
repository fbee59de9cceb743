/*
 * A cell's stdout and stderr on their way to the server.
 *
 * The first `keep_bytes` of each are passed on promptly. After that only the latest `keep_bytes`
 * are held, and sent once a second. So a flood costs the session's CPU and not the server's.
 * That is FLOW_CLIPPED. The others are for a client that must have every byte.
 */
#pragma once

#include "sandbox/link.h"
#include "sandbox/protocol.h"

struct capture {
    struct link *link;
    uint32_t stream;
    size_t keep_bytes;
    enum flow flow;
    bool eager; /* Somebody is typing, and waits for the echo. */
    struct timer prompt, tail;
    struct captured {
        struct buffer held;
        size_t head_bytes; /* Counts up to keep_bytes. */
        uint64_t skipped_chars;
        bool returned; /* For overwrite_next. */
    } texts[TEXT_STREAM_COUNT];
};

void capture_add(struct capture *capture, enum text_stream which, struct slice bytes);

/* Sends all that is held: before another kind of output, and before freeing the capture. */
void capture_flush(struct capture *capture);

void capture_set_flow(struct capture *capture, enum flow flow);

/* Whether the link has as much of it waiting as it should. */
bool capture_is_backlogged(const struct capture *capture);

/* Whether its writers should be left waiting. */
bool capture_is_full(const struct capture *capture);
