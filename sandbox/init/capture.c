#include "sandbox/init/capture.h"

#include <sys/param.h>

#include "base/overwrite.h"
#include "base/utf8.h"

/* Long enough to gather a burst of small writes, and too short for a person to notice. */
enum { PROMPT_MS = 20, TAIL_MS = 1000 };

#define MAX_BACKLOG_BYTES (1 * MIB)

static void send_held(struct capture *capture, enum text_stream which)
{
    struct captured *text = &capture->texts[which];
    for (struct slice rest = buffer_slice(&text->held); rest.length > 0;) {
        struct slice piece = { rest.data, MIN(rest.length, LINK_FRAME_BYTES / 2) };
        OWNED_BUFFER fields = { 0 };
        wire_put_number(&fields, which);
        wire_put_number(&fields, text->skipped_chars);
        wire_put_bytes(&fields, piece);
        link_send(capture->link, capture->stream, MESSAGE_TEXT, buffer_slice(&fields));
        text->skipped_chars = 0;
        rest = slice_from(rest, piece.length);
    }
    buffer_drop(&text->held);
}

static void send_head(struct capture *capture, enum text_stream which)
{
    if (capture->texts[which].head_bytes < capture->keep_bytes)
        send_held(capture, which);
}

static void on_prompt(struct timer *timer)
{
    struct capture *capture = CONTAINER_OF(timer, struct capture, prompt);
    send_head(capture, TEXT_STDOUT);
    send_head(capture, TEXT_STDERR);
}

static void hold_tail(struct captured *text, size_t keep_bytes)
{
    if (text->held.length <= keep_bytes)
        return;
    size_t excess = utf8_boundary(buffer_slice(&text->held), text->held.length - keep_bytes);
    text->skipped_chars += utf8_count((struct slice){ text->held.data, excess });
    buffer_consume(&text->held, excess);
}

/* Leaves the return itself, and any move upwards: where they lead may have been sent already. */
static void hold(struct captured *text, struct slice bytes)
{
    while (bytes.length > 0) {
        bool erases;
        struct slice piece = overwrite_next(&bytes, &text->returned, &erases);
        erases = erases && !overwrite_moves_up(buffer_slice(&text->held));
        if (erases && text->held.length > 0 && !overwrite_erase(&text->held))
            buffer_puts(&text->held, "\r");
        buffer_add(&text->held, piece);
    }
}

static void on_tail_due(struct timer *timer)
{
    capture_flush(CONTAINER_OF(timer, struct capture, tail));
}

static void add_whole(struct capture *capture, enum text_stream which, struct slice bytes)
{
    struct captured *text = &capture->texts[which];
    send_held(capture, which == TEXT_STDOUT ? TEXT_STDERR : TEXT_STDOUT);
    buffer_add(&text->held, bytes);
    text->head_bytes += bytes.length;
    if (capture->eager || text->held.length >= LINK_FRAME_BYTES / 2)
        send_held(capture, which);
    else if (!timer_running(&capture->tail))
        timer_start(&capture->tail, PROMPT_MS, on_tail_due);
}

static void add_clipped(struct capture *capture, enum text_stream which, struct slice bytes)
{
    struct captured *text = &capture->texts[which];
    send_head(capture, which == TEXT_STDOUT ? TEXT_STDERR : TEXT_STDOUT);
    size_t before = text->held.length;
    hold(text, bytes);
    if (text->head_bytes >= capture->keep_bytes) {
        hold_tail(text, capture->keep_bytes);
        if (!timer_running(&capture->tail))
            timer_start(&capture->tail, TAIL_MS, on_tail_due);
        return;
    }

    text->head_bytes += text->held.length - before; /* What was erased was counted, too. */
    if (text->head_bytes >= capture->keep_bytes)
        send_held(capture, which);
    else if (!timer_running(&capture->prompt))
        timer_start(&capture->prompt, PROMPT_MS, on_prompt);
}

void capture_add(struct capture *capture, enum text_stream which, struct slice bytes)
{
    if (capture->flow == FLOW_CLIPPED)
        add_clipped(capture, which, bytes);
    else
        add_whole(capture, which, bytes);
}

void capture_flush(struct capture *capture)
{
    timer_stop(&capture->prompt);
    timer_stop(&capture->tail);
    send_held(capture, TEXT_STDOUT);
    send_held(capture, TEXT_STDERR);
}

void capture_set_flow(struct capture *capture, enum flow flow)
{
    capture_flush(capture);
    capture->flow = flow;
}

bool capture_is_backlogged(const struct capture *capture)
{
    return link_backlog(capture->link, capture->stream) > MAX_BACKLOG_BYTES;
}

bool capture_is_full(const struct capture *capture)
{
    return capture->flow == FLOW_HELD ||
           (capture->flow == FLOW_WHOLE && capture_is_backlogged(capture));
}
