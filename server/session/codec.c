#include "server/session/codec.h"

#include <stdio.h>

/*
 * Fields are as in sandbox/wire.h. Numbers from enums are stored, so those enums only grow at
 * their ends. A change of layout takes a new VERSION, and a reader for the old one.
 */
enum { VERSION = 3 };
enum piece { PIECE_HEAD, PIECE_TAIL, PIECE_DISPLAY };

/* Copying more than this would hold up the loop. */
#define SNAPSHOT_BYTES (4 * MIB)

static void put_text(struct buffer *out, const struct text *text)
{
    wire_put_bytes(out, buffer_slice(&text->head));
    wire_put_number(out, text->cut_chars);
    wire_put_bytes(out, buffer_slice(&text->tail));
}

static void get_text(struct wire *in, struct text *text)
{
    buffer_add(&text->head, wire_bytes(in));
    text->cut_chars = excerpt_add_cut(0, wire_number(in));
    buffer_add(&text->tail, wire_bytes(in));
}

/* A number below `count`. */
static unsigned get_choice(struct wire *in, unsigned count)
{
    uint64_t number = wire_number(in);
    in->broken |= number >= count;
    return in->broken ? 0 : (unsigned)number;
}

static void put_transcript(struct buffer *out, const struct transcript *transcript, bool lean)
{
    wire_put_number(out, transcript->dropped_displays + lean);
    for (int i = 0; i < TEXT_STREAM_COUNT; i++)
        wire_put_number(out, transcript->streams[i].cut_chars);
    list_for_each (entry, &transcript->entries, struct transcript_entry, node) {
        const struct display *display = &entry->display;
        wire_put_number(out, !entry->is_text  ? PIECE_DISPLAY
                             : entry->in_tail ? PIECE_TAIL
                                              : PIECE_HEAD);
        if (entry->is_text) {
            wire_put_number(out, entry->which);
            wire_put_bytes(out, buffer_slice(&entry->text));
            continue;
        }
        wire_put_number(out, display->kind);
        wire_put_bytes(out, lean ? slice_of("") : buffer_slice(&display->metadata));
        wire_put_bytes(out, lean ? slice_of("") : buffer_slice(&display->parts));
        wire_put_number(out, display->has_plain);
        put_text(out, &display->plain);
    }
}

static void get_transcript(struct wire *in, struct transcript *transcript)
{
    transcript->dropped_displays = wire_number(in);
    for (int i = 0; i < TEXT_STREAM_COUNT; i++)
        transcript->streams[i].cut_chars = excerpt_add_cut(0, wire_number(in));
    while (wire_has_more(in)) {
        enum piece piece = get_choice(in, PIECE_DISPLAY + 1);
        if (piece != PIECE_DISPLAY) {
            enum text_stream which = get_choice(in, TEXT_STREAM_COUNT);
            transcript_restore_text(transcript, which, piece == PIECE_TAIL, wire_bytes(in));
            continue;
        }
        struct display display = { .kind = get_choice(in, DISPLAY_KIND_COUNT) };
        buffer_add(&display.metadata, wire_bytes(in));
        buffer_add(&display.parts, wire_bytes(in));
        display.has_plain = wire_number(in) != 0;
        get_text(in, &display.plain);
        transcript_restore_display(transcript, &display);
    }
}

static void get_id(struct wire *in, char *id, size_t size)
{
    struct slice text = wire_bytes(in);
    snprintf(id, size, "%.*s", (int)text.length, text.data);
}

void codec_encode(const struct execution *execution, bool lean, struct buffer *out)
{
    wire_put_number(out, VERSION);
    wire_put_bytes(out, slice_of(execution->id));
    wire_put_number(out, execution->request.kind);
    wire_put_bytes(out, buffer_slice(&execution->source));
    wire_put_number(out, execution->request.max_output_chars);
    wire_put_number(out, (uint64_t)execution->serial);
    wire_put_number(out, execution->status);
    wire_put_number(out, execution->count);
    wire_put_number(out, (uint64_t)execution_duration_us(execution));
    wire_put_number(out, (uint64_t)execution->exit_code + 1);
    wire_put_number(out, execution->fate);
    wire_put_bytes(out, buffer_slice(&execution->lost));
    wire_put_bytes(out, buffer_slice(&execution->tag));
    wire_put_bytes(out, slice_of(execution->kernel_id));
    wire_put_bytes(out, buffer_slice(&execution->denied));
    wire_put_number(out, execution->request.manner);
    wire_put_number(out, execution->prompt);
    wire_put_bytes(out, buffer_slice(&execution->prompt_text));
    for (int i = 0; i < ERROR_TEXT_COUNT; i++)
        put_text(out, &execution->error[i]);

    wire_put_number(out, execution->artifacts_truncated);
    wire_put_number(out, execution->artifact_count);
    for (size_t i = 0; i < execution->artifact_count; i++) {
        wire_put_bytes(out, slice_of(execution->artifacts[i].path));
        wire_put_number(out, execution->artifacts[i].size);
        wire_put_number(out, execution->artifacts[i].change);
    }
    put_transcript(out, &execution->transcript, lean);
}

struct execution *codec_decode(struct slice bytes)
{
    struct wire in = { .rest = bytes };
    struct execution *execution = execution_blank();
    uint64_t version = wire_number(&in);
    in.broken = version < 1 || version > VERSION;
    get_id(&in, execution->id, sizeof execution->id);
    execution->request.kind = get_choice(&in, EXECUTION_KIND_COUNT);
    buffer_add(&execution->source, wire_bytes(&in));
    execution->request.max_output_chars = wire_number(&in);
    execution->serial = (int64_t)wire_number(&in);
    execution->status = get_choice(&in, STATUS_COUNT);
    execution->count = wire_number(&in);
    execution->duration_us = (int64_t)wire_number(&in);
    execution->exit_code = (int)get_choice(&in, 257) - 1;
    if (version == 1) {
        execution->fate = wire_number(&in) != 0 ? FATE_RESET : FATE_KEPT;
    } else {
        execution->fate = get_choice(&in, FATE_COUNT);
        buffer_add(&execution->lost, wire_bytes(&in));
    }
    if (version >= 3) {
        buffer_add(&execution->tag, wire_bytes(&in));
        get_id(&in, execution->kernel_id, sizeof execution->kernel_id);
        buffer_add(&execution->denied, wire_bytes(&in));
        execution->request.manner = (unsigned)wire_number(&in);
        execution->prompt = get_choice(&in, PROMPT_COUNT);
        buffer_add(&execution->prompt_text, wire_bytes(&in));
    }
    for (int i = 0; i < ERROR_TEXT_COUNT; i++)
        get_text(&in, &execution->error[i]);

    execution->artifacts_truncated = wire_number(&in) != 0;
    execution->artifact_count = get_choice(&in, ARTIFACTS_MAX + 1);
    execution->artifacts = xcalloc(execution->artifact_count, sizeof *execution->artifacts);
    for (size_t i = 0; i < execution->artifact_count; i++) {
        struct slice path = wire_bytes(&in);
        execution->artifacts[i].path = xstrndup(path.data, path.length);
        execution->artifacts[i].size = wire_number(&in);
        execution->artifacts[i].change = get_choice(&in, CHANGE_COUNT);
    }
    get_transcript(&in, &execution->transcript);
    if (wire_finished(&in))
        return execution;
    execution_unref(execution);
    return NULL;
}

struct execution *codec_snapshot(struct execution *execution)
{
    if (execution_finished(execution))
        return execution_ref(execution);
    OWNED_BUFFER bytes = { 0 };
    codec_encode(execution, execution->transcript.display_bytes > SNAPSHOT_BYTES, &bytes);
    return codec_decode(buffer_slice(&bytes));
}
