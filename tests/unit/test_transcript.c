#include <jansson.h>
#include <sys/param.h>

#include "server/json/fields.h"
#include "server/limits/limits.h"
#include "server/output/transcript.h"
#include "tests/unit/excerpt_model.h"

static struct transcript transcript;
static struct rendered rendered;

static void take(enum message_type type, struct buffer *fields)
{
    ck_assert(transcript_take(&transcript, type, &(struct wire){ .rest = buffer_slice(fields) }));
    buffer_drop(fields);
}

static void print(enum text_stream which, uint64_t skipped_chars, struct slice text)
{
    struct buffer fields = { 0 };
    wire_put_number(&fields, which);
    wire_put_number(&fields, skipped_chars);
    wire_put_bytes(&fields, text);
    take(MESSAGE_TEXT, &fields);
}

static void show(enum display_kind kind, const char *id, const char *text)
{
    struct buffer fields = { 0 };
    wire_put_number(&fields, kind);
    wire_put_bytes(&fields, slice_of(id));
    wire_put_bytes(&fields, slice_of("{}"));
    wire_put_bytes(&fields, slice_of("text/plain"));
    wire_put_number(&fields, false);
    wire_put_clipped(&fields, slice_of(text), KIB);
    take(MESSAGE_DISPLAY, &fields);
}

static void clear(bool wait)
{
    struct buffer fields = { 0 };
    wire_put_number(&fields, wait);
    take(MESSAGE_CLEAR, &fields);
}

/* Ends the transcript, and gives the caller its outputs. */
static json_t *render(size_t most_chars)
{
    rendered_drop(&rendered);
    transcript_finish(&transcript);
    transcript_render(&transcript, 1, most_chars, &rendered);
    transcript_drop(&transcript);
    OWNED_STRING list = xasprintf("[%s]", buffer_slice(&rendered.outputs).data);
    json_t *outputs = json_loads(list, 0, NULL);
    ck_assert(outputs != NULL);
    return outputs;
}

static const char *text_of(json_t *output)
{
    json_t *text = json_object_get(output, "text");
    return json_string_value(
        text != NULL ? text : json_object_get(json_object_get(output, "data"), "text/plain"));
}

/* `expected` has each output's text, with "|" after it. */
static void assert_outputs(const char *expected)
{
    OWNED_JSON outputs = render(1000);
    OWNED_BUFFER texts = { 0 };
    for (size_t i = 0; i < json_array_size(outputs); i++)
        buffer_printf(&texts, "%.14s|", text_of(json_array_get(outputs, i)));
    assert_holds(&texts, expected);
}

TEST(outputs_keep_their_order_and_neighbouring_text_is_joined)
{
    transcript_init(&transcript, KIB);
    print(TEXT_STDOUT, 0, slice_of("a"));
    print(TEXT_STDOUT, 0, slice_of("b"));
    print(TEXT_STDERR, 0, slice_of("c"));
    show(DISPLAY_DATA, "", "d");
    print(TEXT_STDOUT, 0, slice_of("e\xe8"));
    assert_outputs("ab|c|d|e\xef\xbf\xbd|");
    ck_assert(!rendered.truncated);
}

TEST(an_update_and_a_second_result_replace_in_place)
{
    transcript_init(&transcript, KIB);
    show(DISPLAY_DATA, "bar", "0%");
    show(DISPLAY_RESULT, "", "first");
    show(DISPLAY_UPDATE, "other", "new");
    show(DISPLAY_UPDATE, "bar", "100%");
    show(DISPLAY_RESULT, "", "second");
    assert_outputs("100%|second|new|");
}

TEST(a_waiting_clear_takes_effect_only_with_the_next_output)
{
    transcript_init(&transcript, KIB);
    show(DISPLAY_DATA, "", "cleared");
    clear(false);
    assert_outputs("");
    show(DISPLAY_DATA, "", "old");
    clear(true);
    show(DISPLAY_DATA, "", "new");
    clear(true);
    assert_outputs("new|");
}

TEST(displays_past_the_limit_are_counted_and_the_result_is_kept)
{
    limits.max_displays = 1;
    transcript_init(&transcript, KIB);
    show(DISPLAY_DATA, "", "one");
    show(DISPLAY_DATA, "", "two");
    show(DISPLAY_RESULT, "", "result");
    assert_outputs("one|result|[warmcell: 1 r|");
    ck_assert(rendered.truncated);
}

TEST(characters_that_init_skipped_are_counted_in_the_marker)
{
    transcript_init(&transcript, 4);
    print(TEXT_STDOUT, 0, slice_of("headxx"));
    print(TEXT_STDOUT, 1000, slice_of("tail"));
    json_decref(render(1000));
    assert_holds(&rendered.streams[TEXT_STDOUT], "head\n[... 1002 characters cut ...]\ntail");
}

static void assert_stream(json_t *outputs, enum text_stream which, struct slice source, size_t most)
{
    assert_excerpt(buffer_slice(&rendered.streams[which]), source, most);
    OWNED_BUFFER joined = { 0 };
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        json_t *output = json_array_get(outputs, i);
        const char *name = json_string_value(json_object_get(output, "name"));
        if (name != NULL && strcmp(name, which == TEXT_STDOUT ? "stdout" : "stderr") == 0)
            buffer_puts(&joined, text_of(output));
    }
    assert_holds(&joined, buffer_slice(&rendered.streams[which]).data);
}

TEST_EACH(however_streams_are_split_and_mixed_each_is_an_excerpt_of_its_whole, 3)
{
    random_seed(run);
    for (int i = 0; i < 200; i++) {
        size_t most = 1 + random_below(150);
        struct buffer sources[TEXT_STREAM_COUNT] = { 0 };
        struct slice rests[TEXT_STREAM_COUNT];
        transcript_init(&transcript, 2 * most + 8);
        for (int which = 0; which < TEXT_STREAM_COUNT; which++) {
            random_text(&sources[which], random_below(5 * most));
            rests[which] = buffer_slice(&sources[which]);
        }
        while (rests[TEXT_STDOUT].length + rests[TEXT_STDERR].length > 0) {
            enum text_stream which = random_below(TEXT_STREAM_COUNT);
            size_t length = random_below(60);
            struct slice piece = { rests[which].data, MIN(length, rests[which].length) };
            print(which, 0, piece);
            rests[which] = slice_from(rests[which], piece.length);
            ck_assert_uint_le(transcript_bytes(&transcript), 4 * (transcript.keep_bytes + 3));
        }
        OWNED_JSON outputs = render(most);
        for (int which = 0; which < TEXT_STREAM_COUNT; which++) {
            assert_stream(outputs, which, buffer_slice(&sources[which]), most);
            buffer_drop(&sources[which]);
        }
    }
}
