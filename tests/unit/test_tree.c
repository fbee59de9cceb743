#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/workspace/tree.h"
#include "tests/unit/test.h"

static void make_chain(int depth)
{
    OWNED_FD fd = open(".", O_RDONLY);
    for (int i = 0; i <= depth; i++) {
        OWNED_FD parent = fd;
        ck_assert(mkdirat(parent, "top", 0700) == 0);
        fd = openat(parent, "top", O_RDONLY);
    }
}

static struct tree_size measured(int64_t most_entries)
{
    struct tree_size size = { 0 };
    tree_measure(AT_FDCWD, "top", most_entries, &size);
    return size;
}

TEST(a_tree_deeper_than_any_path_is_removed_with_few_descriptors)
{
    make_chain(1500);
    ck_assert(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 100, 100 }) == 0);
    ck_assert(tree_remove(AT_FDCWD, "top"));
    ck_assert(access("top", F_OK) < 0);
    ck_assert(tree_remove(AT_FDCWD, "top"));
}

TEST(links_are_neither_measured_nor_removed_through)
{
    make_chain(0);
    ck_assert(mkdir("outside", 0700) == 0);
    write_file("outside/file", "kept");
    ck_assert(symlink("../outside", "top/link") == 0 && symlink("outside", "link") == 0);
    ck_assert_int_eq(measured(100).entries, 1);
    ck_assert(tree_remove(AT_FDCWD, "top") && tree_remove(AT_FDCWD, "link"));
    ck_assert(access("top", F_OK) < 0 && access("link", F_OK) < 0);
    ck_assert(access("outside/file", F_OK) == 0);
}

TEST(holes_and_further_hard_links_take_no_space)
{
    OWNED_BUFFER text = { 0 };
    random_text(&text, 200 * KIB);
    make_chain(0);
    write_file("top/file", text.data);
    write_file("top/hole", "");
    ck_assert(truncate("top/hole", 100 * MIB) == 0 && link("top/file", "top/twin") == 0);
    struct tree_size size = measured(100);
    ck_assert_int_eq(size.entries, 3);
    ck_assert(size.bytes > 0 && size.bytes < (int64_t)text.length * 3 / 2);
}

TEST(measuring_stops_once_past_the_bound)
{
    make_chain(20);
    ck_assert_int_eq(measured(20).entries, 20);
    ck_assert_int_eq(measured(5).entries, 6);
}

TEST(a_tree_too_deep_to_measure_counts_as_over_the_bound)
{
    make_chain(300);
    ck_assert_int_gt(measured(10000).entries, 10000);
}
