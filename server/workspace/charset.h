/* The names in archives, which come in whatever encoding their maker's system had. */
#pragma once

#include <locale.h>

#include "base/error.h"

/*
 * libarchive converts names to and from the thread's locale, and the process has none. This makes
 * it UTF-8 until *previous, which must be an OWNED_LOCALE, goes out of scope.
 */
bool charset_enter(locale_t *previous, struct error *err);
void charset_leave(locale_t *previous);

#define OWNED_LOCALE __attribute__((cleanup(charset_leave))) locale_t

/*
 * For the caller to free. UTF-8 is composed (NFC), as people type it and macOS does not store it.
 * Other bytes are CP437 in a zip, and are left alone in a tar. Needs charset_enter.
 */
char *charset_decode(const char *name, bool from_zip);
