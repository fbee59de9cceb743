#include "server/options.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(struct slice input)
{
    struct error err;
    struct options options = { 0 };
    OWNED_STRING text = xstrndup(input.data, input.length);
    limits_init();
    if (!options_parse_config(&options, text, &err)) {
        require(strncmp(err.message, "line ", 5) == 0);
        return;
    }
    const char *values[] = { options.listen, options.state_dir, options.public_url, options.user };
    for (size_t i = 0; i < LENGTH(values); i++)
        require(values[i] == NULL || (values[i][0] != '\0' && strpbrk(values[i], "\r\n") == NULL));
    if (!limits_finish(&err))
        return;
    for (const struct limit *limit = limit_table; limit->name != NULL; limit++)
        require(limit_value(limit) >= limit->least && limit_value(limit) <= limit->most);
    require(limits.memory_mb <= limits.max_memory_mb && limits.timeout_s <= limits.max_timeout_s);
}
