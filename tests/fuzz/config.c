#include "server/config/config_file.h"
#include "tests/fuzz/fuzz.h"

/* These become names of folders. */
static void check_name(const char *name)
{
    require(name[0] != '\0' && name[0] != '.' && strchr(name, '/') == NULL);
    require(strlen(name) <= TEMPLATE_NAME_MAX);
}

static void check_template(const struct template *template)
{
    check_name(template->name);
    require(templates_find(template->name) == template &&
            template->data_count <= TEMPLATE_DATA_MAX);
    for (size_t i = 0; i < template->data_count; i++)
        check_name(template->data[i].name);
}

static void fuzz(struct slice input)
{
    struct error err;
    struct options options = { 0 };
    OWNED_STRING text = xstrndup(input.data, input.length);
    limits_init();
    if (!config_file_parse(&options, text, &err)) {
        require(strncmp(err.message, "line ", 5) == 0);
        return;
    }
    const char *values[] = { options.listen, options.state_dir, options.public_url, options.user };
    for (size_t i = 0; i < LENGTH(values); i++)
        require(values[i] == NULL || (values[i][0] != '\0' && strpbrk(values[i], "\r\n") == NULL));
    require(templates.count >= 1 && templates.count <= TEMPLATES_MAX);
    for (size_t i = 0; i < templates.count; i++)
        check_template(&templates.of[i]);
    if (!limits_finish(&err))
        return;
    for (const struct limit *limit = limit_table; limit->name != NULL; limit++)
        require(limit_value(limit) >= limit->least && limit_value(limit) <= limit->most);
    require(limits.memory_mb <= limits.max_memory_mb && limits.timeout_s <= limits.max_timeout_s);
}
