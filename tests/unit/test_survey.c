#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sandbox/init/survey.h"
#include "server/workspace/tree.h"
#include "tests/unit/test.h"

/* A small workspace is read whole, and a large one is watched. */
enum { SMALL, LARGE, SIZES };

static char changes[16][32];
static size_t change_count;

static void ignore(enum change change, struct slice path, uint64_t size)
{
}

static void note(enum change change, struct slice path, uint64_t size)
{
    ck_assert_uint_lt(change_count, LENGTH(changes));
    snprintf(changes[change_count++], sizeof changes[0], "%.*s%c%ju", (int)path.length, path.data,
             "+~-"[change], (uintmax_t)size);
}

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* In order of path: the path, then + for created, ~ for modified or - for deleted, and the size. */
static void assert_changes(const char *expected)
{
    change_count = 0;
    ck_assert(survey_update(note));
    survey_arm();
    qsort(changes, change_count, sizeof changes[0], compare);
    OWNED_BUFFER joined = { 0 };
    for (size_t i = 0; i < change_count; i++)
        buffer_printf(&joined, "%s%s", i > 0 ? " " : "", changes[i]);
    assert_holds(&joined, expected);
}

static void begin(int size)
{
    for (int i = 0; size == LARGE && i < 100; i++) {
        OWNED_STRING name = xasprintf("filler%d", i);
        write_file(name, "");
    }
    ck_assert(mkdir("old", 0700) == 0);
    write_file("old/file", "1");
    ck_assert(survey_update(ignore));
    survey_arm();
}

TEST_EACH(each_change_is_reported_once, SIZES)
{
    begin(run);
    assert_changes("");
    write_file("new", "1");
    write_file("new", "12");
    write_file("old/file", "2");
    write_file("fleeting", "1");
    ck_assert(unlink("fleeting") == 0);
    assert_changes("new+2 old/file~1");
    ck_assert(unlink("new") == 0);
    assert_changes("new-0");
    assert_changes("");
}

TEST_EACH(a_moved_folder_is_still_followed, SIZES)
{
    begin(run);
    ck_assert(mkdir("a", 0700) == 0 && rename("old", "a/b") == 0);
    assert_changes("a/b/file+1 old/file-0");
    write_file("a/b/file", "22");
    assert_changes("a/b/file~2");
}

TEST_EACH(a_folder_that_is_made_again_is_still_followed, SIZES)
{
    begin(run);
    ck_assert(tree_remove(AT_FDCWD, "old") && mkdir("old", 0700) == 0);
    assert_changes("old/file-0");
    write_file("old/other", "1");
    assert_changes("old/other+1");
    ck_assert(tree_remove(AT_FDCWD, "old"));
    write_file("old", "");
    assert_changes("old+0 old/other-0");
}

TEST_EACH(only_plain_files_outside_hidden_folders_count, SIZES)
{
    begin(run);
    ck_assert(mkdir(".cache", 0700) == 0 && mkdir("__pycache__", 0700) == 0);
    ck_assert(symlink("old", "link") == 0 && mkfifo("pipe", 0600) == 0);
    write_file(".cache/a", "");
    write_file("__pycache__/a", "");
    write_file(".env", "");
    assert_changes(".env+0");
}

TEST_EACH(a_folder_too_deep_to_read_makes_the_survey_incomplete, SIZES)
{
    begin(run);
    OWNED_BUFFER path = { 0 };
    for (int depth = 1; depth <= PATH_MAX_DEPTH; depth++) {
        buffer_puts(&path, "d/");
        ck_assert(mkdir(path.data, 0700) == 0);
        ck_assert(survey_update(ignore) == (depth < PATH_MAX_DEPTH));
    }
}
