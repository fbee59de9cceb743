#include "server/output/transcript.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/overwrite.h"
#include "server/limits/limits.h"

/* Past this, new text joins its stream's last entry: order is lost rather than memory. */
enum { MAX_TEXT_ENTRIES = 10000 };

void transcript_init(struct transcript *transcript, size_t keep_bytes)
{
    *transcript = (struct transcript){ .keep_bytes = keep_bytes };
    list_init(&transcript->entries);
    for (int i = 0; i < TEXT_STREAM_COUNT; i++) {
        list_init(&transcript->streams[i].head);
        list_init(&transcript->streams[i].tail);
    }
}

static struct transcript_entry *add_entry(struct transcript *transcript)
{
    struct transcript_entry *entry = xcalloc(1, sizeof *entry);
    list_init(&entry->in_stream);
    list_append(&transcript->entries, &entry->node);
    return entry;
}

static void free_entry(struct transcript_entry *entry)
{
    list_remove(&entry->node);
    list_remove(&entry->in_stream);
    buffer_drop(&entry->text);
    display_drop(&entry->display);
    free(entry);
}

void transcript_drop(struct transcript *transcript)
{
    list_for_each (entry, &transcript->entries, struct transcript_entry, node)
        free_entry(entry);
    budget_set(&transcript->charge, 0);
    const struct transcript old = *transcript;
    transcript_init(transcript, old.keep_bytes);
    transcript->charge = old.charge;
    transcript->observer = old.observer;
    transcript->whole_displays = old.whole_displays;
    transcript->one_of_many = old.one_of_many;
    transcript->last_display = old.last_display;
}

static void announce(struct transcript *transcript, struct transcript_news news)
{
    if (transcript->observer != NULL)
        transcript->observer(transcript, &news);
}

size_t transcript_bytes(const struct transcript *transcript)
{
    size_t bytes = transcript->display_bytes;
    for (int i = 0; i < TEXT_STREAM_COUNT; i++)
        bytes += transcript->streams[i].head_bytes + transcript->streams[i].tail_bytes;
    return bytes;
}

static void append_text(struct transcript *transcript, enum text_stream which, struct list *part,
                        struct slice text)
{
    if (text.length == 0)
        return;
    struct transcript_entry *entry = list_last(part, struct transcript_entry, in_stream);
    if (list_empty(part) ||
        (entry->node.next != &transcript->entries && transcript->text_entries < MAX_TEXT_ENTRIES)) {
        entry = add_entry(transcript);
        entry->is_text = true;
        entry->which = which;
        entry->in_tail = part == &transcript->streams[which].tail;
        list_append(part, &entry->in_stream);
        transcript->text_entries++;
    }
    buffer_add(&entry->text, text);
}

static void trim_tail(struct transcript *transcript, struct stream_record *stream,
                      size_t most_bytes)
{
    list_for_each (entry, &stream->tail, struct transcript_entry, in_stream) {
        if (stream->tail_bytes <= most_bytes)
            return;
        struct slice text = buffer_slice(&entry->text);
        text.length = utf8_boundary(text, MIN(text.length, stream->tail_bytes - most_bytes));
        stream->cut_chars = excerpt_add_cut(stream->cut_chars, utf8_count(text));
        stream->tail_bytes -= text.length;
        buffer_consume(&entry->text, text.length);
        if (entry->text.length > 0)
            return;
        free_entry(entry);
        transcript->text_entries--;
    }
}

static void keep_text(struct transcript *transcript, enum text_stream which, struct slice text)
{
    struct stream_record *stream = &transcript->streams[which];
    if (stream->tail_bytes == 0 && stream->cut_chars == 0) {
        size_t fits = utf8_boundary(
            text, MIN(text.length,
                      transcript->keep_bytes - MIN(transcript->keep_bytes, stream->head_bytes)));
        append_text(transcript, which, &stream->head, (struct slice){ text.data, fits });
        stream->head_bytes += fits;
        text = slice_from(text, fits);
    }
    append_text(transcript, which, &stream->tail, text);
    stream->tail_bytes += text.length;
    trim_tail(transcript, stream, transcript->keep_bytes);
}

/* Of one part of a stream. False if the line may reach further back than that. */
static bool erase_line_in(struct transcript *transcript, struct list *part, size_t *part_bytes)
{
    for (struct transcript_entry *last;
         (last = list_last(part, struct transcript_entry, in_stream)) != NULL;) {
        *part_bytes -= last->text.length;
        bool found_start = overwrite_erase(&last->text);
        *part_bytes += last->text.length;
        if (found_start)
            return true;
        free_entry(last);
        transcript->text_entries--;
    }
    return false;
}

/* `text` is valid UTF-8. Watchers get it as it is, and apply its returns as a terminal would. */
static void add_text(struct transcript *transcript, enum text_stream which, struct slice text)
{
    struct stream_record *stream = &transcript->streams[which];
    if (text.length > 0)
        announce(transcript, (struct transcript_news){ .which = which, .text = text });
    while (text.length > 0) {
        bool erases;
        struct slice piece = overwrite_next(&text, &stream->returned, &erases);
        if (erases && !erase_line_in(transcript, &stream->tail, &stream->tail_bytes) &&
            stream->cut_chars == 0)
            erase_line_in(transcript, &stream->head, &stream->head_bytes);
        keep_text(transcript, which, piece);
    }
}

void transcript_restore_text(struct transcript *transcript, enum text_stream which, bool in_tail,
                             struct slice text)
{
    struct stream_record *stream = &transcript->streams[which];
    append_text(transcript, which, in_tail ? &stream->tail : &stream->head, text);
    *(in_tail ? &stream->tail_bytes : &stream->head_bytes) += text.length;
}

static void place_display(struct transcript *transcript, struct transcript_entry *entry,
                          struct display *display)
{
    transcript->display_bytes += display_bytes(display) - display_bytes(&entry->display);
    display_drop(&entry->display);
    entry->display = *display;
    *display = (struct display){ 0 };
    if (entry->display.kind == DISPLAY_RESULT)
        transcript->result = &entry->display;
}

void transcript_restore_display(struct transcript *transcript, struct display *display)
{
    place_display(transcript, add_entry(transcript), display);
}

static bool take_text(struct transcript *transcript, struct wire *fields)
{
    uint64_t which = wire_number(fields);
    uint64_t skipped_chars = wire_number(fields);
    struct slice bytes = wire_bytes(fields);
    if (!wire_finished(fields) || which >= TEXT_STREAM_COUNT)
        return false;

    struct stream_record *stream = &transcript->streams[which];
    if (skipped_chars > 0) {
        trim_tail(transcript, stream, 0); /* It no longer joins up with what follows. */
        stream->cut_chars =
            excerpt_add_cut(stream->cut_chars + (stream->carry.length > 0), skipped_chars);
        stream->carry.length = 0;
        OWNED_BUFFER marker = { 0 };
        excerpt_mark(&marker, skipped_chars);
        announce(transcript,
                 (struct transcript_news){ .which = which, .text = buffer_slice(&marker) });
    }
    OWNED_BUFFER text = { 0 };
    utf8_repair(&text, bytes, &stream->carry);

    /* Where memory is short, a request for more than the usual gets only the usual. */
    struct error unused;
    if (!budget_hold(&transcript->charge, transcript_bytes(transcript) + text.length, &unused))
        transcript->keep_bytes =
            MIN(transcript->keep_bytes,
                transcript->one_of_many ? 16 * KIB : (size_t)limits.kept_output_bytes);
    add_text(transcript, which, buffer_slice(&text));
    budget_set(&transcript->charge, transcript_bytes(transcript));
    return true;
}

/* The entry that `display` would take the place of, or NULL. */
static struct transcript_entry *find_replaced(struct transcript *transcript,
                                              const struct display *display)
{
    struct transcript_entry *found = NULL;
    if (display->kind == DISPLAY_RESULT && transcript->result != NULL)
        return CONTAINER_OF(transcript->result, struct transcript_entry, display);
    if (display->kind == DISPLAY_UPDATE && display->id.length > 0)
        list_for_each (entry, &transcript->entries, struct transcript_entry, node)
            if (entry->display.kind != DISPLAY_RESULT &&
                slice_equal(buffer_slice(&entry->display.id), buffer_slice(&display->id)))
                found = entry;
    return found;
}

/* Takes what the limits allow of *display; of a result, at least its text. True if that is all. */
static bool keep_display(struct transcript *transcript, struct display *display)
{
    struct transcript_entry *entry = find_replaced(transcript, display);
    size_t freed = entry != NULL ? display_bytes(&entry->display) : 0;
    struct error unused;
    if (display->kind != DISPLAY_RESULT &&
        ((entry == NULL && transcript->displays >= (size_t)limits.max_displays) ||
         (!display->has_plain && display->parts.length == 0) ||
         transcript->display_bytes - freed + display_bytes(display) >
             (size_t)limits.max_cell_display_bytes))
        return false;
    if (!budget_hold(&transcript->charge,
                     transcript_bytes(transcript) - freed + display_bytes(display), &unused)) {
        transcript->short_of_memory = true;
        display_strip(display);
        if (display->kind != DISPLAY_RESULT)
            return false;
    }

    bool replaces = entry != NULL;
    if (!replaces) {
        entry = add_entry(transcript);
        entry->number = ++transcript->last_display;
        transcript->displays += display->kind != DISPLAY_RESULT;
    }
    place_display(transcript, entry, display);
    announce(transcript, (struct transcript_news){ .display = &entry->display,
                                                   .number = entry->number,
                                                   .replaces = replaces });
    budget_set(&transcript->charge, transcript_bytes(transcript));
    return !entry->display.lost_parts;
}

static bool take_display(struct transcript *transcript, struct wire *fields)
{
    int64_t left = limits.max_cell_display_bytes - (int64_t)transcript->display_bytes;
    size_t room = (size_t)MAX(MIN(left, limits.max_display_bytes), 0);
    __attribute__((cleanup(display_drop))) struct display display;
    if (!display_read(&display, fields, transcript_display_keep_bytes(transcript), room))
        return false;
    transcript->dropped_displays += !keep_display(transcript, &display);
    return true;
}

bool transcript_take(struct transcript *transcript, enum message_type type, struct wire *fields)
{
    bool wait = type == MESSAGE_CLEAR && wire_number(fields) != 0;
    if (transcript->clear_pending || (type == MESSAGE_CLEAR && !wait)) {
        transcript_drop(transcript);
        announce(transcript, (struct transcript_news){ .cleared = true });
    }
    transcript->clear_pending = wait;

    if (type == MESSAGE_TEXT)
        return take_text(transcript, fields);
    if (type == MESSAGE_DISPLAY)
        return take_display(transcript, fields);
    transcript->dropped_displays += type == MESSAGE_DROPPED;
    return wire_finished(fields);
}

void transcript_notice(struct transcript *transcript, const char *sentence)
{
    OWNED_STRING line = xasprintf("[warmcell: %s]\n", sentence);
    add_text(transcript, TEXT_STDERR, slice_of(line));
}

void transcript_finish(struct transcript *transcript)
{
    for (enum text_stream which = 0; which < TEXT_STREAM_COUNT; which++) {
        struct utf8_carry *carry = &transcript->streams[which].carry;
        OWNED_BUFFER text = { 0 };
        utf8_repair(&text, (struct slice){ carry->bytes, carry->length }, NULL);
        add_text(transcript, which, buffer_slice(&text));
    }
    if (transcript->short_of_memory)
        transcript_notice(transcript, "rich outputs were left out, because the server is holding "
                                      "too many large replies (max_buffered_bytes)");
    if (transcript->dropped_displays == 0 || transcript->short_of_memory)
        return;
    OWNED_STRING sentence = xasprintf(
        "%" PRIu64 " rich outputs were left out, whole or in part. A cell may show %" PRId64
        ", of %" PRId64 " bytes each and %" PRId64 " in all; write larger ones to files",
        transcript->dropped_displays, limits.max_displays, limits.max_display_bytes,
        limits.max_cell_display_bytes);
    transcript_notice(transcript, sentence);
}
