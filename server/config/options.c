#include "server/config/options.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "server/config/installation.h"
#include "server/config/services.h"
#include "server/config/templates.h"
#include "server/limits/limits.h"

static const struct text_option {
    const char *name;
    size_t offset;
    const char *usage, *help;
} text_options[] = {
    { "listen", offsetof(struct options, listen), "ADDRESS:PORT",
      "where to serve; port 0 picks a free one (127.0.0.1:8420)" },
    { "state_dir", offsetof(struct options, state_dir), "DIR",
      "keys, sessions and files (~/.local/state/warmcell; as root, /var/lib/warmcell)" },
    { "public_url", offsetof(struct options, public_url), "URL",
      "how clients reach this server, for links (each request's own origin)" },
    { "allow_hosts", offsetof(struct options, allow_hosts), "NAME,...",
      "Host names to answer to, besides addresses, localhost and the public URL's" },
    { "python_env", offsetof(struct options, python_env), "DIR",
      "the virtual environment that sessions use (the one built with the server)" },
    { "isolation", offsetof(struct options, isolation), "KIND",
      "namespaces or gvisor, for the templates that do not say (namespaces)" },
    { "runsc", offsetof(struct options, runsc), "FILE", "gVisor's program (runsc, on the PATH)" },
    { "user", offsetof(struct options, user), "NAME",
      "whom root becomes (the state folder's owner; else warmcell; else uid 65520)" },
    { "log_format", offsetof(struct options, log_format), "FORMAT", "text or json (text)" },
    { "access_log", offsetof(struct options, access_log), "SWITCH",
      "on or off: whether each request has a line in the log (on)" },
    { "cluster", offsetof(struct options, cluster), "FILE",
      "a cluster's nodes, as lines of `ID URL`; it is read again every second (none)" },
    { "node", offsetof(struct options, node), "ID",
      "which of them this server is: up to 4 hex digits, which begin its sessions' ids" },
    { "allow_network", offsetof(struct options, network.allow_network), "RULE,...",
      "what sessions may be allowed to reach: host, host:port, *.domain or * (nothing)" },
    { "allow_addresses", offsetof(struct options, network.allow_addresses), "RANGE,...",
      "private addresses, or this machine's own, to which those may lead (none)" },
    { "pin_hosts", offsetof(struct options, network.pin_hosts), "NAME=ADDRESS,...",
      "names that lead to these addresses, private or not, without DNS" },
    { "upstream_proxy", offsetof(struct options, network.upstream_proxy), "URL",
      "an HTTP proxy through which sessions' connections go" },
    { "no_proxy", offsetof(struct options, network.no_proxy), "RULE,...",
      "what is reached without it" },
    { "ca_file", offsetof(struct options, ca_file), "FILE",
      "the certificate authorities that sessions trust (the host's)" },
    { "package_index", offsetof(struct options, package_index), "URL",
      "the index from which sessions may install packages (none, so they may not)" },
    { "package_hosts", offsetof(struct options, package_hosts), "RULE,...",
      "other hosts on which that index keeps its files" },
    { "package_policy", offsetof(struct options, package_policy), "POLICY",
      "wheels; locked, for lock files only; or source, to build packages too (wheels)" },
    { "allow_packages", offsetof(struct options, allow_packages), "NAME,...",
      "the only packages that may be installed, as dependencies too (any)" },
};

static char *with_separator(const char *name, char from, char to)
{
    char *copy = xstrdup(name);
    for (char *at = copy; (at = strchr(at, from)) != NULL; at++)
        *at = to;
    return copy;
}

static const struct text_option *find_text_option(const char *written)
{
    OWNED_STRING name = with_separator(written, '-', '_');
    for (size_t i = 0; i < LENGTH(text_options); i++)
        if (strcmp(text_options[i].name, name) == 0)
            return &text_options[i];
    return NULL;
}

static bool takes_a_list(const char *written)
{
    const struct text_option *option = find_text_option(written);
    return option != NULL && strstr(option->usage, ",...") != NULL;
}

/* A second value would replace the first, where its author may have meant to add to it. */
static bool check_first(struct buffer *seen, const char *written, struct error *err)
{
    OWNED_STRING name = with_separator(written, '-', '_');
    if (slice_has_word(buffer_slice(seen), ' ', slice_of(name)))
        return fail(err, ERROR_INVALID_REQUEST, "%s is set already%s", written,
                    takes_a_list(written) ? "; give one list, with commas" : "");
    buffer_printf(seen, "%s ", name);
    return true;
}

/* `value` is NULL if it was missing. */
static bool set_option(struct options *options, const char *written, const char *value,
                       struct error *err)
{
    OWNED_STRING name = with_separator(written, '-', '_');
    const struct limit *limit = limit_find(name);
    const struct text_option *option = find_text_option(name);

    if (limit == NULL && option == NULL && templates_has_setting(name))
        return fail(err, ERROR_INVALID_REQUEST,
                    "%s belongs in the config file, after a line `[template NAME]`", written);
    if (limit == NULL && option == NULL)
        return fail(err, ERROR_INVALID_REQUEST, "there is no setting \"%s\"; see `warmcell --help`",
                    written);
    if (value == NULL || value[0] == '\0')
        return fail(err, ERROR_INVALID_REQUEST, "%s needs a value", written);
    if (limit != NULL)
        return limit_set(limit, value, err) || fail_within(err, "%s", written);
    *(const char **)((char *)options + option->offset) = value;
    return true;
}

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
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
    OWNED_STRING name = with_separator(written, '-', '_');
    return strncmp(name, "data.", strlen("data.")) == 0 ||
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
        OWNED_STRING setting = with_separator(name, '-', '_');
        return (ok && services_set(section->service, setting, line, err)) ||
               fail_within(err, "service %s", section->service->name);
    }
    if (section->template == NULL)
        return ok && set_option(options, name, line, err) && check_first(seen, name, err);
    return (ok && templates_set(section->template, name, line, err)) ||
           fail_within(err, "template %s", section->template->name);
}

bool options_parse_config(struct options *options, char *text, struct error *err)
{
    static const char BOM[] = "\xef\xbb\xbf";
    struct section section = { 0 };
    OWNED_BUFFER seen = { 0 };
    templates_init();
    services_init();
    if (strncmp(text, BOM, strlen(BOM)) == 0)
        text += strlen(BOM);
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

static bool read_config(struct options *options, const char *path, struct error *err)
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
    return options_parse_config(options, text, err) || fail_within(err, "%s", path);
}

static bool read_default_config(struct options *options, struct error *err)
{
    bool needed = options->config == NULL && !options->help && !options->version;
    const char *path = needed ? installation_config() : NULL;
    return path == NULL || read_config(options, path, err);
}

static bool is_flag(const char *argument)
{
    return strncmp(argument, "--", 2) == 0;
}

/* Of a flag that is given twice the last counts, as is usual, unless it takes a list. */
static bool set_flag(struct options *options, const char *name, const char *value,
                     struct buffer *seen, struct error *err)
{
    return set_option(options, name, value, err) &&
           (!takes_a_list(name) || check_first(seen, name, err));
}

/* Applies either only --config, or only the rest. */
static bool parse_pass(struct options *options, int count, char **arguments, bool config_pass,
                       struct error *err)
{
    OWNED_BUFFER seen = { 0 };
    struct error later;
    bool ok = true;
    options->word_count = 0;
    for (int i = 0; i < count; i++) {
        const char *argument = arguments[i];
        if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
            options->help = true;
        } else if (strcmp(argument, "--version") == 0) {
            options->version = true;
        } else if (is_flag(argument)) {
            struct slice flag = slice_from(slice_of(argument), 2);
            flag = slice_split(&flag, '=');
            OWNED_STRING name = xstrndup(flag.data, flag.length);
            const char *equals = strchr(argument, '=');
            bool is_next = i + 1 < count && !is_flag(arguments[i + 1]);
            const char *value = equals != NULL ? equals + 1 : is_next ? arguments[++i] : NULL;
            struct error *why = ok ? err : &later;
            if ((strcmp(name, "config") == 0) == config_pass)
                ok &= config_pass ? read_config(options, value, why)
                                  : set_flag(options, name, value, &seen, why);
        } else if (options->word_count < LENGTH(options->words)) {
            options->words[options->word_count++] = argument;
        }
    }
    return ok;
}

bool options_parse(struct options *options, int count, char **arguments, struct error *err)
{
    *options = (struct options){ .listen = "127.0.0.1:8420" };
    limits_init();
    templates_init();
    services_init();
    struct error later;
    bool ok = parse_pass(options, count, arguments, true, err) && read_default_config(options, err);
    return parse_pass(options, count, arguments, false, ok ? err : &later) && ok &&
           limits_finish(err);
}

static void describe(FILE *out, const char *name, const char *usage, const char *help)
{
    OWNED_STRING flag = with_separator(name, '_', '-');
    OWNED_STRING left = xasprintf("--%s %s", flag, usage);
    fprintf(out, "  %-34s %s\n", left, help);
}

void options_describe(FILE *out)
{
    fputs("Settings:\n", out);
    describe(out, "config", "FILE",
             "lines of `name = value` for any flag below, then templates and services");
    for (size_t i = 0; i < LENGTH(text_options); i++)
        describe(out, text_options[i].name, text_options[i].usage, text_options[i].help);

    fputs("\nLimits, with their defaults. A number of bytes may end in K, M or G:\n", out);
    for (const struct limit *limit = limit_table; limit->name != NULL; limit++) {
        double value = limit->initial;
        const char *unit = "";
        if (strstr(limit->name, "_bytes") != NULL && (size_t)value % KIB == 0) {
            unit = value >= MIB ? "M" : "K";
            value /= (double)(value >= MIB ? MIB : KIB);
        }
        OWNED_STRING usage = xasprintf("%.15g%s", value, unit);
        describe(out, limit->name, usage, limit->help);
    }
}
