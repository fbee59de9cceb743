#include "server/config/option_table.h"

#include <string.h>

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

char *option_name(const char *written)
{
    return with_separator(written, '-', '_');
}

static const struct text_option *find_text_option(const char *written)
{
    OWNED_STRING name = option_name(written);
    for (size_t i = 0; i < LENGTH(text_options); i++)
        if (strcmp(text_options[i].name, name) == 0)
            return &text_options[i];
    return NULL;
}

bool option_takes_a_list(const char *written)
{
    const struct text_option *option = find_text_option(written);
    return option != NULL && strstr(option->usage, ",...") != NULL;
}

bool option_check_first(struct buffer *seen, const char *written, struct error *err)
{
    OWNED_STRING name = option_name(written);
    if (slice_has_word(buffer_slice(seen), ' ', slice_of(name)))
        return fail(err, ERROR_INVALID_REQUEST, "%s is set already%s", written,
                    option_takes_a_list(written) ? "; give one list, with commas" : "");
    buffer_printf(seen, "%s ", name);
    return true;
}

bool option_set(struct options *options, const char *written, const char *value, struct error *err)
{
    OWNED_STRING name = option_name(written);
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

static void describe(FILE *out, const char *name, const char *usage, const char *help)
{
    OWNED_STRING flag = with_separator(name, '_', '-');
    OWNED_STRING left = xasprintf("--%s %s", flag, usage);
    fprintf(out, "  %-34s %s\n", left, help);
}

void option_table_describe(FILE *out)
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
