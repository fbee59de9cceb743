/* A display, through to its line for E2B's clients. The input is its parts, with "|" between. */
#include "server/e2b/interpreter_lines.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/jansson_limits.h"

static void check_line(struct slice line)
{
    for (size_t i = 0; i < line.length; i++)
        require((unsigned char)line.data[i] >= ' ' && (unsigned char)line.data[i] < 0x80);
    json_error_t cause;
    OWNED_JSON event = json_loadb(line.data, line.length, ANY_JSON, &cause);
    require(event != NULL ? json_is_string(json_object_get(event, "type"))
                          : beyond_jansson(&cause));
}

static void check_text_survives(struct slice text)
{
    OWNED_BUFFER line = { 0 };
    lines_put_text(&line, TEXT_STDOUT, text);
    OWNED_JSON event = json_loadb(line.data, line.length, ANY_JSON, NULL);
    const json_t *back = json_object_get(event, "text");
    require(slice_equal(text, (struct slice){ json_string_value(back), json_string_length(back) }));
}

static void fuzz(struct slice input)
{
    if (utf8_valid(input))
        check_text_survives(input);

    struct display display = { .has_plain = true };
    utf8_repair(&display.plain.head, slice_split(&input, '|'), NULL);
    while (input.length > 0) {
        struct slice mime = slice_split(&input, '|');
        wire_put_bytes(&display.parts, mime);
        wire_put_number(&display.parts, slice_has(mime, 'j'));
        wire_put_bytes(&display.parts, slice_split(&input, '|'));
    }
    OWNED_BUFFER out = { 0 };
    lines_put_result(&out, &display);
    for (struct slice lines = buffer_slice(&out); lines.length > 0;)
        check_line(slice_split(&lines, '\n'));
    display_drop(&display);
}
