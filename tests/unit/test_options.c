#include "server/limits.h"
#include "server/options.h"
#include "tests/unit/test.h"

static struct options options;
static struct error err;

/* `line` has the arguments with spaces between. */
static bool parse(const char *line)
{
    static char text[256];
    char *arguments[16];
    int count = 0;
    for (char *rest = strcpy(text, line); rest != NULL;)
        arguments[count++] = strsep(&rest, " ");
    return options_parse(&options, count, arguments, &err);
}

TEST(flags_take_either_form_and_words_are_kept)
{
    ck_assert(parse("keys --pool=7 --max-json-bytes 1.5K list --state-dir=a=b -h"));
    ck_assert(limits.pool == 7 && limits.max_json_bytes == 1536 && options.help);
    ck_assert_str_eq(options.state_dir, "a=b");
    ck_assert_uint_eq(options.word_count, 2);
    ck_assert_str_eq(options.words[1], "list");
}

static const char *const refusals[][2] = {
    { "--poool 1", "no setting \"poool\"" },
    { "--pool", "needs a value" },
    { "--listen=", "needs a value" },
    { "--pool 1.5", "whole number" },
    { "--pool 1K", "not \"1K\"" },
    { "--cpus nan", "not \"nan\"" },
    { "--cpus 4 --max-cpus 3", "its ceiling max_cpus is 3" },
    { "--config missing", "cannot read missing" },
};

TEST_EACH(a_bad_flag_is_refused_with_the_reason, LENGTH(refusals))
{
    ck_assert(!parse(refusals[run][0]));
    assert_mentions(err.message, refusals[run][1]);
}

TEST(a_lowered_ceiling_brings_its_default_down)
{
    ck_assert(parse("--max-memory-mb 100"));
    ck_assert_int_eq(limits.memory_mb, 100);
}

TEST(flags_override_the_config_file_wherever_they_stand)
{
    write_file("config", "\xef\xbb\xbf# A comment\r\npool = 1\r\n\r\nmax-queued=2 # two\r"
                         "state_dir = \"a # b\" # quoted\nuser = a#b");
    ck_assert_msg(parse("--pool 9 --config config"), "%s", err.message);
    ck_assert(limits.pool == 9 && limits.max_queued == 2);
    ck_assert_str_eq(options.state_dir, "a # b");
    ck_assert_str_eq(options.user, "a#b");
}

static const char *const bad_configs[][2] = {
    { "pool = 1\r\npool\n", "config: line 2: expected `name = value`" },
    { "user = \"a\" b", "closing quote" },
    { "user = 'a", "closing quote" },
    { "user = # nobody", "needs a value" },
    { "config = other", "no setting" },
};

TEST_EACH(a_bad_config_is_refused_with_the_reason, LENGTH(bad_configs))
{
    write_file("config", bad_configs[run][0]);
    ck_assert(!parse("--config config"));
    assert_mentions(err.message, bad_configs[run][1]);
}

static bool set_to(const struct limit *limit, double value)
{
    OWNED_STRING text = xasprintf("%.17g", value);
    return limit_set(limit, text, &err) && limit_value(limit) == value;
}

TEST(every_limit_takes_its_default_and_its_bounds_and_nothing_beyond)
{
    for (const struct limit *limit = limit_table; limit->name != NULL; limit++)
        ck_assert_msg(set_to(limit, limit->initial) && set_to(limit, limit->least) &&
                          set_to(limit, limit->most) && !set_to(limit, limit->least - 1) &&
                          !set_to(limit, limit->most + 1),
                      "%s", limit->name);
}
