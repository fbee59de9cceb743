#include "server/config/config_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/utf8.h"
#include "server/config/option_table.h"
#include "server/config/services.h"
#include "server/config/templates.h"

/* In bytes, or 0. Lines that are copied from a web page often have no-break spaces. */
static size_t blank_length(const char *at)
{
    return strncmp(at, "\xc2\xa0", 2) == 0 ? 2 : isspace((unsigned char)*at) != 0;
}

static char *trim(char *text)
{
    while (blank_length(text) > 0)
        text += blank_length(text);
    char *end = text;
    for (char *at = text; *at != '\0';) {
        size_t blank = blank_length(at);
        if (blank > 0)
            at += blank;
        else
            end = ++at;
    }
    *end = '\0';
    return text;
}

/* A value runs to its closing quote, or else to a "#" that follows a space. */
static bool parse_value(char **value, struct error *err)
{
    char *text = trim(*value);
    if (text[0] == '"' || text[0] == '\'') {
        char *end = strchr(text + 1, text[0]);
        const char *after = end != NULL ? trim(end + 1) : NULL;
        if (after == NULL || (after[0] != '\0' && after[0] != '#'))
            return fail(err, ERROR_INVALID_REQUEST, "a quoted value must end at its closing quote");
        *end = '\0';
        *value = text + 1;
        return true;
    }
    for (char *at = text; (at = strchr(at, '#')) != NULL; at++)
        if (at == text || isspace((unsigned char)at[-1]))
            *at = '\0';
    *value = trim(text);
    return true;
}

/* At most one is set. Neither, before the first section. */
struct section {
    struct template *template;
    struct service *service;
};

static bool parse_section(char *line, struct section *section, struct error *err)
{
    char *name = strsep(&line, "]") + 1;
    const char *after = line != NULL ? trim(line) : NULL;
    name = trim(name);
    const char *kind = strsep(&name, " \t");
    bool is_service = strcmp(kind, "service") == 0;
    if (after == NULL || (after[0] != '\0' && after[0] != '#') || name == NULL ||
        !(is_service || strcmp(kind, "template") == 0))
        return fail(err, ERROR_INVALID_REQUEST, "expected `[template NAME]` or `[service NAME]`");
    *section = (struct section){ 0 };
    return parse_value(&name, err) &&
           (is_service ? (section->service = services_define(name, err)) != NULL
                       : (section->template = templates_define(name, err)) != NULL);
}

static bool names_a_path(const char *written)
{
    OWNED_STRING name = option_name(written);
    return slice_starts_with(slice_of(name), "data.") ||
           slice_has_word(
               slice_of("state_dir cluster python_env warm_up runsc ca_file secret_file"), ' ',
               slice_of(name));
}

/* A relative path starts at the config file's folder, wherever the server was started. */
static bool locate(const char *config, char **path, struct error *err)
{
    static struct kept {
        struct kept *next;
        char *path;
    } * kept;
    const char *slash = config != NULL ? strrchr(config, '/') : NULL;
    if (**path == '~')
        return fail(err, ERROR_INVALID_REQUEST, "only a shell expands ~; write the path in full");
    if (**path == '/' || slash == NULL)
        return true;
    *path = xasprintf("%.*s/%s", (int)(slash - config), config, *path);
    struct kept *newest = xcalloc(1, sizeof *newest);
    *newest = (struct kept){ kept, *path };
    kept = newest;
    return true;
}

static bool parse_line(struct options *options, char *line, struct section *section,
                       struct buffer *seen, struct error *err)
{
    if (line[0] == '\0' || line[0] == '#')
        return true;
    if (line[0] == '[')
        return parse_section(line, section, err);
    const char *name = trim(strsep(&line, "="));
    if (line == NULL)
        return fail(err, ERROR_INVALID_REQUEST, "expected `name = value`, in UTF-8");
    if (!parse_value(&line, err))
        return false;
    if (line[0] == '\0')
        return fail(err, ERROR_INVALID_REQUEST, "%s needs a value", name);
    bool ok = !names_a_path(name) || locate(options->config, &line, err);
    if (section->service != NULL) {
        OWNED_STRING setting = option_name(name);
        return (ok && services_set(section->service, setting, line, err)) ||
               fail_within(err, "service %s", section->service->name);
    }
    if (section->template == NULL)
        return ok && option_set(options, name, line, err) && option_check_first(seen, name, err);
    return (ok && templates_set(section->template, name, line, err)) ||
           fail_within(err, "template %s", section->template->name);
}

bool config_file_parse(struct options *options, char *text, struct error *err)
{
    struct section section = { 0 };
    OWNED_BUFFER seen = { 0 };
    templates_init();
    services_init();
    text += utf8_bom(slice_of(text));
    struct error later;
    bool ok = true;
    for (int number = 1; text != NULL; number++) {
        char *end = text + strcspn(text, "\r\n");
        char *next = *end == '\0' ? NULL : end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1);
        *end = '\0';
        if (!parse_line(options, trim(text), &section, &seen, ok ? err : &later) && ok)
            ok = fail_within(err, "line %d", number);
        text = next;
    }
    return ok;
}

bool config_file_read(struct options *options, const char *path, struct error *err)
{
    static char text[64 * KIB];
    if (path == NULL || options->config != NULL)
        return fail(err, ERROR_INVALID_REQUEST, "--config needs one file");
    options->config = path;
    if (!file_read(AT_FDCWD, path, text, sizeof text))
        return fail_errno(err, "cannot read %s", path);
    if (strlen(text) == sizeof text - 1)
        return fail(err, ERROR_INVALID_REQUEST, "%s is over 64 KiB; is it a config file?", path);
    for (size_t at = strlen(text); at < sizeof text; at++)
        if (text[at] != '\0')
            return fail(err, ERROR_INVALID_REQUEST, "%s holds NUL bytes; save it as UTF-8", path);
    return config_file_parse(options, text, err) || fail_within(err, "%s", path);
}
