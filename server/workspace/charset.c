#include "server/workspace/charset.h"

#include <archive_entry.h>
#include <pthread.h>

#include "base/utf8.h"

/* From 0x80 up. Our own, because iconv would load a module into the process. */
static const char cp437[] = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒ"
                            "áíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐"
                            "└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀"
                            "αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u00a0";

static locale_t utf8_locale;

static void load_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

bool charset_enter(locale_t *previous, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_locale);
    if (utf8_locale == NULL)
        return fail(err, ERROR_INTERNAL, "archives need the locale C.UTF-8, which is missing");
    *previous = uselocale(utf8_locale);
    return true;
}

void charset_leave(locale_t *previous)
{
    if (*previous != NULL)
        uselocale(*previous);
}

static char *from_cp437(const char *name)
{
    OWNED_BUFFER text = { 0 };
    for (; *name != '\0'; name++) {
        size_t byte = (unsigned char)*name;
        buffer_add(&text, byte < 0x80 ? (struct slice){ name, 1 }
                                      : utf8_last(utf8_first(slice_of(cp437), byte - 0x7f), 1));
    }
    return buffer_take(&text);
}

/* libarchive composes whatever it converts from UTF-8, and offers no other way to ask for that. */
static char *compose(const char *name)
{
    struct archive_entry *scratch = archive_entry_new();
    bool converted = scratch != NULL && archive_entry_update_pathname_utf8(scratch, name) != 0;
    char *composed = xstrdup(converted ? archive_entry_pathname(scratch) : name);
    archive_entry_free(scratch);
    return composed;
}

char *charset_decode(const char *name, bool from_zip)
{
    return utf8_valid(slice_of(name)) ? compose(name) : from_zip ? from_cp437(name) : xstrdup(name);
}
