#include "server/config/options.h"

#include <string.h>

#include "server/config/config_file.h"
#include "server/config/installation.h"
#include "server/config/option_table.h"
#include "server/config/services.h"
#include "server/config/templates.h"
#include "server/limits/limits.h"

static bool read_default_config(struct options *options, struct error *err)
{
    bool needed = options->config == NULL && !options->help && !options->version;
    const char *path = needed ? installation_config() : NULL;
    return path == NULL || config_file_read(options, path, err);
}

static bool is_flag(const char *argument)
{
    return strncmp(argument, "--", 2) == 0;
}

/* Of a flag that is given twice the last counts, as is usual, unless it takes a list. */
static bool set_flag(struct options *options, const char *name, const char *value,
                     struct buffer *seen, struct error *err)
{
    return option_set(options, name, value, err) &&
           (!option_takes_a_list(name) || option_check_first(seen, name, err));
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
                ok &= config_pass ? config_file_read(options, value, why)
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
