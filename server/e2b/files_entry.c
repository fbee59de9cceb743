#include "server/e2b/files_entry.h"

#include "base/clock.h"
#include "base/utf8.h"
#include "server/json/text.h"
#include "server/workspace/entry.h"
#include "server/workspace/path.h"

static void put_text(struct buffer *out, const char *name, const char *text)
{
    buffer_printf(out, ",\"%s\":", name);
    jtext_quote(out, slice_of(text));
}

void files_put_names(struct buffer *out, const char *clean_path)
{
    put_text(out, "name", path_name(clean_path));
    put_text(out, "path", clean_path);
}

void files_put_metadata(struct buffer *out, struct slice attributes)
{
    const size_t prefix = strlen(METADATA_ATTRIBUTE_PREFIX);
    bool any = false;
    while (attributes.length > 0) {
        struct slice name = slice_split(&attributes, '\0');
        struct slice value = slice_split(&attributes, '\0');
        if (strncmp(name.data, METADATA_ATTRIBUTE_PREFIX, prefix) != 0 || !utf8_valid(name))
            continue;
        buffer_puts(out, any ? "," : ",\"metadata\":{");
        jtext_quote(out, slice_from(name, prefix));
        buffer_puts(out, ":");
        jtext_quote(out, value);
        any = true;
    }
    buffer_puts(out, any ? "}" : "");
}

/* As Go writes a mode. */
static void put_permissions(struct buffer *out, mode_t mode)
{
    char text[] = "-rwxrwxrwx";
    for (int i = 0; i < 9; i++)
        if (!(mode & (S_IRUSR >> i)))
            text[1 + i] = '-';
    if (!S_ISREG(mode))
        text[0] = *(S_ISDIR(mode) ? "d" : S_ISLNK(mode) ? "L" : S_ISFIFO(mode) ? "p" : "S");
    put_text(out, "permissions", text);
}

static void put_facts(struct buffer *out, const struct entry_facts *facts, const char *clean_path)
{
    const struct stat *status = &facts->status;
    bool has_target = S_ISREG(facts->target_mode) || S_ISDIR(facts->target_mode);
    mode_t mode = has_target ? facts->target_mode : status->st_mode;
    char modified[CLOCK_TEXT_BYTES];
    clock_format(timespec_ms(status->st_mtim), modified);

    buffer_printf(out,
                  "{\"type\":\"FILE_TYPE_%s\",\"size\":\"%jd\",\"mode\":%u,\"owner\":\"user\","
                  "\"group\":\"user\",\"modifiedTime\":\"%s\"",
                  S_ISREG(mode)   ? "FILE"
                  : S_ISDIR(mode) ? "DIRECTORY"
                  : S_ISLNK(mode) ? "SYMLINK"
                                  : "UNSPECIFIED",
                  (intmax_t)status->st_size, mode & ACCESSPERMS, modified);
    files_put_names(out, clean_path);
    put_permissions(out, status->st_mode);
    if (facts->target != NULL) {
        buffer_puts(out, ",\"isSymlink\":true");
        put_text(out, "symlinkTarget", facts->target);
    }
    files_put_metadata(out, buffer_slice(&facts->attributes));
    buffer_puts(out, "}");
}

bool files_put_entry(struct buffer *out, const char *session, const char *path,
                     const char *clean_path, struct error *err)
{
    struct entry_facts facts = { 0 };
    bool ok = entry_read(session, path, &facts, err);
    if (ok)
        put_facts(out, &facts, clean_path);
    entry_drop(&facts);
    return ok;
}
