#include "server/json/text.h"

#include "base/hex.h"
#include "base/utf8.h"

/* How many of the first bytes stand for themselves inside a string literal. */
static size_t plain_length(struct slice text)
{
    size_t at = 0;
    while (at < text.length) {
        unsigned char byte = (unsigned char)text.data[at];
        size_t step = byte >= 0x80 ? utf8_character(slice_from(text, at))
                                   : byte >= ' ' && byte != '"' && byte != '\\';
        if (step == 0)
            break;
        at += step;
    }
    return at;
}

void jtext_quote(struct buffer *out, struct slice text)
{
    buffer_puts(out, "\"");
    for (;;) {
        size_t plain = plain_length(text);
        buffer_append(out, text.data, plain);
        if (plain == text.length)
            break;

        unsigned char byte = (unsigned char)text.data[plain];
        char escape[] = "\\u00xx";
        hex_encode(escape + 4, &byte, 1);
        buffer_puts(out, byte >= 0x80   ? "\\ufffd"
                         : byte == '\n' ? "\\n"
                         : byte == '\r' ? "\\r"
                         : byte == '\t' ? "\\t"
                         : byte == '"'  ? "\\\""
                         : byte == '\\' ? "\\\\"
                                        : escape);
        text = slice_from(text, plain + 1);
    }
    buffer_puts(out, "\"");
}

void jtext_put(struct buffer *out, const char *before, struct slice text)
{
    buffer_puts(out, before);
    jtext_quote(out, text);
}

struct scanner {
    struct slice rest;
    struct jtext_bounds bounds;
    size_t depth, values;
    struct error *err;
};

static bool refuse(struct scanner *scanner, const char *why)
{
    return fail(scanner->err, ERROR_INVALID_JSON, "%s",
                scanner->rest.length > 0 ? why : "it ends too early");
}

static bool accept(struct scanner *scanner, const char *literal)
{
    size_t length = strlen(literal);
    if (scanner->rest.length < length || memcmp(scanner->rest.data, literal, length) != 0)
        return false;
    scanner->rest = slice_from(scanner->rest, length);
    return true;
}

static bool accept_one_of(struct scanner *scanner, const char *bytes)
{
    if (scanner->rest.length == 0 || !slice_has(slice_of(bytes), scanner->rest.data[0]))
        return false;
    scanner->rest = slice_from(scanner->rest, 1);
    return true;
}

static bool accept_run(struct scanner *scanner, const char *bytes)
{
    bool any = false;
    while (accept_one_of(scanner, bytes))
        any = true;
    return any;
}

static void skip_space(struct scanner *scanner)
{
    accept_run(scanner, " \t\r\n");
}

/* The value of the four digits after "\u", or -1. */
static int scan_code_unit(struct scanner *scanner)
{
    int unit = 0;
    for (int i = 0; i < 4; i++) {
        int digit = scanner->rest.length > 0 ? hex_value(scanner->rest.data[0]) : -1;
        if (digit < 0)
            return -1;
        unit = unit << 4 | digit;
        scanner->rest = slice_from(scanner->rest, 1);
    }
    return unit;
}

static bool scan_escape(struct scanner *scanner)
{
    enum { KIND = 0xfc00, HIGH = 0xd800, LOW = 0xdc00 };
    if (accept_one_of(scanner, "\"\\/bfnrt"))
        return true;
    int unit = accept(scanner, "u") ? scan_code_unit(scanner) : -1;
    if (unit < 0)
        return refuse(scanner, "a backslash starts no valid escape; write a literal one as \\\\");
    if ((unit & KIND) == LOW ||
        ((unit & KIND) == HIGH &&
         !(accept(scanner, "\\u") && (scan_code_unit(scanner) & KIND) == LOW)))
        return fail(scanner->err, ERROR_INVALID_JSON,
                    "\\u%04x is a lone surrogate, which is not a character; remove or replace it",
                    unit);
    return true;
}

/* After the opening quote. */
static bool scan_string(struct scanner *scanner)
{
    for (;;) {
        scanner->rest = slice_from(scanner->rest, plain_length(scanner->rest));
        if (accept(scanner, "\""))
            return true;
        if (!accept(scanner, "\\"))
            return refuse(
                scanner,
                scanner->rest.length > 0 && (unsigned char)scanner->rest.data[0] < ' '
                    ? "a string holds a raw line break or control character; escape it, as \\n"
                    : "it is not UTF-8");
        if (!scan_escape(scanner))
            return false;
    }
}

static bool scan_number(struct scanner *scanner)
{
    static const char digits[] = "0123456789";
    accept(scanner, "-");
    if (!accept(scanner, "0") && !accept_run(scanner, digits))
        return refuse(scanner, "expected a value");
    if (accept(scanner, ".") && !accept_run(scanner, digits))
        return refuse(scanner, "expected a digit");
    if (!accept_one_of(scanner, "eE"))
        return true;
    accept_one_of(scanner, "+-");
    return accept_run(scanner, digits) || refuse(scanner, "expected a digit");
}

static bool scan_value(struct scanner *scanner);

static bool scan_key(struct scanner *scanner)
{
    skip_space(scanner);
    if (!accept(scanner, "\""))
        return refuse(scanner, "expected a name in double quotes");
    if (!scan_string(scanner))
        return false;
    skip_space(scanner);
    return accept(scanner, ":") || refuse(scanner, "expected a colon");
}

/* After the opening bracket or brace. */
static bool scan_members(struct scanner *scanner, bool is_object)
{
    const char *closing = is_object ? "}" : "]";
    if (++scanner->depth > scanner->bounds.depth)
        return fail(scanner->err, ERROR_INVALID_JSON, "it nests deeper than %zu (max_json_depth)",
                    scanner->bounds.depth);
    skip_space(scanner);
    if (!accept(scanner, closing)) {
        do {
            if ((is_object && !scan_key(scanner)) || !scan_value(scanner))
                return false;
        } while (accept(scanner, ","));
        if (!accept(scanner, closing))
            return refuse(scanner, is_object ? "expected a comma or }" : "expected a comma or ]");
    }
    scanner->depth--;
    return true;
}

static bool scan_value(struct scanner *scanner)
{
    if (++scanner->values > scanner->bounds.values)
        return fail(scanner->err, ERROR_TOO_LARGE, "it has more than %zu values (max_json_values)",
                    scanner->bounds.values);
    skip_space(scanner);
    bool ok;
    if (accept(scanner, "{"))
        ok = scan_members(scanner, true);
    else if (accept(scanner, "["))
        ok = scan_members(scanner, false);
    else if (accept(scanner, "\""))
        ok = scan_string(scanner);
    else
        ok = accept(scanner, "true") || accept(scanner, "false") || accept(scanner, "null") ||
             scan_number(scanner);
    if (ok)
        skip_space(scanner);
    return ok;
}

bool jtext_check(struct slice text, struct jtext_bounds bounds, struct error *err)
{
    struct scanner scanner = { .rest = text, .bounds = bounds, .err = err };
    if (scan_value(&scanner) &&
        (scanner.rest.length == 0 || refuse(&scanner, "more follows the value")))
        return true;

    size_t line = 1;
    struct slice before = { text.data, text.length - scanner.rest.length };
    for (; slice_has(before, '\n'); line++)
        slice_split(&before, '\n');
    return fail_within(err, "the JSON is refused at line %zu, column %zu", line,
                       utf8_count(before) + 1);
}
