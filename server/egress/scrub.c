#include "server/egress/scrub.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/url.h"

static void add_escaped(struct buffer *out, const char *text, const char *escaped)
{
    for (; *text != '\0'; text++)
        buffer_printf(out, "%s%c", strchr(escaped, *text) != NULL ? "\\" : "", *text);
}

static void add_numbered(struct buffer *out, const char *text, const char *escaped,
                         bool in_capitals)
{
    for (; *text != '\0'; text++) {
        if (strchr(escaped, *text) != NULL)
            buffer_printf(out, in_capitals ? "\\u%04X" : "\\u%04x", (unsigned)*text);
        else
            buffer_append(out, text, 1);
    }
}

void scrub_init(struct scrub *scrub, const char *secret)
{
    *scrub = (struct scrub){ 0 };
    buffer_puts(&scrub->forms[0], secret);
    add_escaped(&scrub->forms[1], secret, "\"\\");
    add_escaped(&scrub->forms[2], secret, "\"\\/");
    add_numbered(&scrub->forms[3], secret, "<>&'=", false); /* Gson's JSON. */
    add_numbered(&scrub->forms[4], secret, "<>&'+", true);  /* .NET's. */
    url_encode(&scrub->forms[5], slice_of(secret), "");
    url_encode(&scrub->forms[6], slice_of(secret), "/");
    for (size_t i = 0; i < LENGTH(scrub->forms); i++) {
        scrub->longest = MAX(scrub->longest, scrub->forms[i].length);
        if (i > 0 && scrub->forms[i].length == strlen(secret))
            buffer_drop(&scrub->forms[i]);
    }
}

void scrub_drop(struct scrub *scrub)
{
    for (size_t i = 0; i < LENGTH(scrub->forms); i++)
        buffer_drop(&scrub->forms[i]);
    buffer_drop(&scrub->held);
}

static void blot(struct buffer *text, const struct buffer *form)
{
    char *end = text->data + text->length;
    for (char *at = text->data; (at = memmem(at, (size_t)(end - at), form->data, form->length));
         at += form->length)
        memset(at, '*', form->length);
}

void scrub_pass(struct scrub *scrub, struct slice bytes, struct buffer *out)
{
    struct buffer *held = &scrub->held;
    if (bytes.length == 0)
        return;
    buffer_add(held, bytes);
    for (size_t i = 0; i < LENGTH(scrub->forms); i++)
        if (scrub->forms[i].length > 0)
            blot(held, &scrub->forms[i]);

    /*
     * Any unfinished word waits. If only the secret's own beginning did, a sandbox that can have
     * its guesses echoed would learn it a character at a time, from where the pieces end.
     */
    size_t ready = held->length;
    while (ready > 0 && held->length - ready + 1 < scrub->longest &&
           isgraph((unsigned char)held->data[ready - 1]))
        ready--;
    buffer_append(out, held->data, ready);
    buffer_consume(held, ready);
}

void scrub_end(struct scrub *scrub, struct buffer *out)
{
    buffer_add(out, buffer_slice(&scrub->held));
    buffer_drop(&scrub->held);
}
