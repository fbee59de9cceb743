#include <limits.h>

#include "server/limits/limits.h"
#include "server/workspace/path.h"
#include "tests/unit/test.h"

static char *normalized(struct slice text)
{
    char *path = NULL;
    struct error err;
    ck_assert(path_normalize(text, &path, &err) || err.kind == ERROR_INVALID_PATH);
    return path;
}

static bool accepted(struct slice text)
{
    OWNED_STRING path = normalized(text);
    return path != NULL;
}

static const char *const paths[][2] = {
    { "", "" },
    { "./a//b/./", "a/b" },
    { "..a/b../...", "..a/b../..." },
    { "/home/user", "" },
    { "/workspace/a", "a" },
    { "/mnt/data//a", "a" },
    { "..", NULL },
    { "a/../b", NULL },
    { "/home/user/..", NULL },
    { "/home/username/a", NULL },
    { "/etc/passwd", NULL },
    { "/", NULL },
};

TEST_EACH(a_path_is_made_relative_and_normal_or_refused, LENGTH(paths))
{
    OWNED_STRING path = normalized(slice_of(paths[run][0]));
    ck_assert_pstr_eq(path, paths[run][1]);
}

TEST(a_nul_is_refused)
{
    ck_assert(accepted(BYTES("ab")) && !accepted(BYTES("a\0b")));
}

TEST(each_limit_on_a_path_is_exact)
{
    OWNED_BUFFER name = { 0 };
    put_repeated(&name, 'n', NAME_MAX + 1);
    ck_assert(accepted(slice_from(buffer_slice(&name), 1)) && !accepted(buffer_slice(&name)));
    limits.max_path_depth = 2;
    ck_assert(accepted(slice_of("a/./b")) && !accepted(slice_of("a/b/c")));
    limits.max_path_bytes = 3;
    ck_assert(accepted(slice_of("/workspace/a/b")) && !accepted(slice_of("a/bc")));
}

TEST(the_type_goes_by_the_last_extension_of_the_name)
{
    ck_assert_str_eq(path_mime_type("a/chart.csv.PNG"), "image/png");
    ck_assert_str_eq(path_mime_type("a.png/chart"), "application/octet-stream");
}
