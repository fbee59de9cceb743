#include "server/config/config_file.h"
#include "server/config/options.h"
#include "server/config/templates.h"
#include "server/limits/limits.h"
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
    ck_assert(parse("keys --pool 3 --pool=7 --max-json-bytes 1.5K list --state-dir=a=b -h"));
    ck_assert(limits.pool == 7 && limits.max_json_bytes == 1536 && options.help);
    ck_assert_str_eq(options.state_dir, "a=b");
    ck_assert_uint_eq(options.word_count, 2);
    ck_assert_str_eq(options.words[1], "list");
}

static const char *const refusals[][2] = {
    { "--poool 1", "no setting \"poool\"" },
    { "--pool", "needs a value" },
    { "--listen=", "needs a value" },
    { "--state-dir --pool 1", "state-dir needs a value" },
    { "--no-proxy a --no_proxy=b", "no_proxy is set already; give one list" },
    { "--max-json-bytes 4MB", "may end in K, M or G" },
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
                         "state_dir = \"a # b\" # quoted\nuser = a#b\nno_proxy = a");
    ck_assert_msg(parse("--pool 9 --config config --no-proxy b"), "%s", err.message);
    ck_assert_str_eq(options.network.no_proxy, "b");
    ck_assert(limits.pool == 9 && limits.max_queued == 2);
    ck_assert_str_eq(options.state_dir, "a # b");
    ck_assert_str_eq(options.user, "a#b");
}

TEST(no_break_spaces_around_a_name_or_a_value_are_blanks)
{
    write_file("config",
               "\u00a0pool\u00a0=\u00a0 7\u00a0\nuser = \u00e0\u00a0\u00e0\u00a0\n\u00a0");
    ck_assert_msg(parse("--config config"), "%s", err.message);
    ck_assert_int_eq(limits.pool, 7);
    ck_assert_str_eq(options.user, "\u00e0\u00a0\u00e0");
}

static const char *const bad_configs[][2] = {
    { "pool = 1\r\npool\n", "config: line 2: expected `name = value`" },
    { "user = \"a\" b", "closing quote" },
    { "user = 'a", "closing quote" },
    { "user = # nobody", "needs a value" },
    { "config = other", "no setting" },
    { "max_queued = 1\nmax-queued = 2", "line 2: max-queued is set already" },
    { "allow_network = a.test\nallow_network = b.test", "give one list, with commas" },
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

TEST(a_templates_section_runs_to_the_next)
{
    write_file("config", "pool = 5\n[template big-1.0] # A comment\r\n"
                         "description = \"a # b\"\npython-env = /env\npreload = scipy, sympy\n"
                         "warm_up = /warm.py\ndata.census = /a\ndata.maps = /b\npool = 0\n"
                         "  [ template\tdefault ]\npreload = json\n[template 'bare']");
    ck_assert_msg(parse("--config config"), "%s", err.message);
    ck_assert(limits.pool == 5 && templates.count == 3);

    const struct template *big = templates_find("big-1.0");
    ck_assert(big == &templates.of[1] && big->data_count == 2 && templates.details[1].pool == 0);
    ck_assert_str_eq(templates.details[1].description, "a # b");
    ck_assert_str_eq(big->python_env, "/env");
    ck_assert_str_eq(big->preload, "scipy, sympy");
    ck_assert_str_eq(big->warm_up, "/warm.py");
    ck_assert_str_eq(big->data[1].name, "maps");
    ck_assert_str_eq(big->data[1].path, "/b");
    ck_assert_str_eq(templates.of[0].preload, "json");

    const struct template *bare = templates_find("bare");
    ck_assert(bare->preload == NULL && bare->data_count == 0 && templates.details[2].pool == -1);
}

static const char *const bad_templates[][2] = {
    { "[template a", "line 1: expected `[template NAME]`" },
    { "[template]", "expected `[template NAME]`" },
    { "[templates a]", "expected `[template NAME]`" },
    { "[]", "expected `[template NAME]`" },
    { "[template a] b", "expected `[template NAME]`" },
    { "[template ../a]", "a template's name" },
    { "[template a b]", "a template's name" },
    { "[template '']", "a template's name" },
    { "[template a]\n[template a]", "line 2: there is a template \"a\" already" },
    { "[template a]\nmax_queued = 1", "before the first template" },
    { "[template a]\npreload =", "needs a value" },
    { "[template a]\npool = -1", "whole number" },
    { "[template a]\npool = 0\npool = 1", "pool is set already" },
    { "[template a]\ndata = /a", "`data.NAME = FOLDER`" },
    { "[template a]\ndata... = /a", "`data.NAME = FOLDER`" },
    { "[template a]\ndata.b/c = /a", "`data.NAME = FOLDER`" },
    { "[template a]\ndata.b = /a\ndata.b = /c", "data.b already" },
};

TEST_EACH(a_bad_template_is_refused_with_the_reason, LENGTH(bad_templates))
{
    write_file("config", bad_templates[run][0]);
    ck_assert(!parse("--config config"));
    assert_mentions(err.message, bad_templates[run][1]);
}

/* `count` templates besides the default one, or one with so many data folders. */
static bool parse_many(bool folders, int count)
{
    OWNED_BUFFER text = { 0 };
    buffer_puts(&text, "[template default]\n");
    for (int i = 0; i < count; i++)
        buffer_printf(&text, folders ? "data.d%d = /a\n" : "[template t%d]\n", i);
    return config_file_parse(&options, text.data, &err);
}

TEST_EACH(templates_and_their_folders_are_taken_up_to_their_limits, 2)
{
    bool folders = run == 1;
    int most = folders ? TEMPLATE_DATA_MAX : TEMPLATES_MAX - 1;
    ck_assert_msg(parse_many(folders, most), "%s", err.message);
    ck_assert(!parse_many(folders, most + 1));
    assert_mentions(err.message, "only");
}
