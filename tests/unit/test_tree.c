#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/limits/limits.h"
#include "server/workspace/workspace.h"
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

/* Copying */

#define OLD "sessions/old/home/"
#define NEW "sessions/new/home/"

static const struct tree_size PLENTY = { 100 * MIB, 100000 };
static struct error error;

static void make_original(void)
{
    limits.min_free_disk_mb = 0;
    ck_assert(mkdir("sessions", 0700) == 0 && mkdir("incoming", 0700) == 0);
    ck_assert(workspace_prepare("old", &error));
}

static bool copied(struct tree_size most)
{
    workspace_destroy("new");
    return workspace_copy("old", "new", most, &error);
}

static struct stat status_of(const char *path)
{
    struct stat status;
    ck_assert_msg(lstat(path, &status) == 0, "there is no %s", path);
    return status;
}

static void assert_text_at(const char *path, off_t offset, const char *text)
{
    char found[32] = "";
    OWNED_FD fd = open(path, O_RDONLY);
    ck_assert(pread(fd, found, strlen(text), offset) >= 0);
    ck_assert_str_eq(found, text);
}

static void write_megabyte(const char *path)
{
    OWNED_BUFFER text = { 0 };
    random_text(&text, MIB);
    buffer_truncate(&text, MIB);
    write_file(path, text.data);
}

TEST(a_copy_keeps_each_kind_of_entry_with_its_mode_and_time)
{
    make_original();
    ck_assert(mkdir(OLD "folder", 0700) == 0 && mkfifo(OLD "fifo", 0640) == 0);
    write_file(OLD "folder/script", "echo");
    write_file(OLD "empty", "");
    write_file("sessions/old/tmp/scratch", "notes");
    ck_assert(symlink("nowhere", OLD "link") == 0 && mknod(OLD "socket", S_IFSOCK | 0600, 0) == 0);
    ck_assert(chmod(OLD "folder/script", 0577) == 0 && chmod(OLD "folder", 01750) == 0);
    ck_assert(chdir(OLD) == 0);
    const char *const names[] = { "folder", "folder/script", "empty", "fifo", "link" };
    for (size_t i = 0; i < LENGTH(names); i++)
        ck_assert(utimensat(AT_FDCWD, names[i], (struct timespec[]){ { 1, 0 }, { i + 100, 7 } },
                            AT_SYMLINK_NOFOLLOW) == 0);
    ck_assert(chdir("../../..") == 0);

    ck_assert_msg(copied(PLENTY), "%s", error.message);
    for (size_t i = 0; i < LENGTH(names); i++) {
        OWNED_STRING old_path = xasprintf(OLD "%s", names[i]);
        OWNED_STRING new_path = xasprintf(NEW "%s", names[i]);
        struct stat old = status_of(old_path), new = status_of(new_path);
        ck_assert(new.st_ino != old.st_ino &&new.st_size == old.st_size);
        ck_assert_int_eq(new.st_mode, old.st_mode);
        ck_assert(new.st_mtim.tv_sec == (time_t)i + 100 && new.st_mtim.tv_nsec == 7);
    }
    assert_text_at(NEW "folder/script", 0, "echo");
    assert_text_at("sessions/new/tmp/scratch", 0, "notes");
    ck_assert(access(NEW "socket", F_OK) < 0);
}

TEST(a_copy_follows_no_link)
{
    make_original();
    write_file("secret", "the host's");
    ck_assert(symlink("../../../secret", OLD "file") == 0 && symlink("../../..", OLD "up") == 0);
    ck_assert(copied(PLENTY));
    OWNED_STRING target = workspace_read_link("new", "file");
    ck_assert_str_eq(target, "../../../secret");
    ck_assert(S_ISLNK(status_of(NEW "up").st_mode));
    ck_assert_int_eq(status_of("secret").st_mode, S_IFREG | 0600);
}

TEST(a_copy_keeps_holes)
{
    make_original();
    OWNED_FD fd = open(OLD "sparse", O_WRONLY | O_CREAT, 0600);
    ck_assert(pwrite(fd, "first", 5, 10 * MIB) == 5 && pwrite(fd, "second", 6, 20 * MIB + 1) == 6);
    ck_assert(ftruncate(fd, 30 * MIB) == 0);
    ck_assert(copied((struct tree_size){ 5 * MIB, 1 }));
    assert_text_at(NEW "sparse", 10 * MIB, "first");
    assert_text_at(NEW "sparse", 20 * MIB + 1, "second");
    ck_assert_int_eq(status_of(NEW "sparse").st_size, 30 * MIB);
    ck_assert_int_lt(workspace_measure("new", 10).bytes, 5 * MIB);
}

TEST(hard_links_are_copied_as_hard_links_and_paid_for_once)
{
    make_original();
    ck_assert(mkdir(OLD "links", 0700) == 0);
    write_megabyte(OLD "big");
    for (int i = 0; i < 99; i++) {
        OWNED_STRING path = xasprintf(OLD "links/%d", i);
        ck_assert(link(OLD "big", path) == 0);
    }
    write_file(OLD "other", "other");
    ck_assert(link(OLD "other", "outside") == 0);

    ck_assert(copied((struct tree_size){ 2 * MIB, 102 }));
    ck_assert_int_eq(status_of(NEW "big").st_nlink, 100);
    ck_assert_int_eq(status_of(OLD "big").st_nlink, 100);
    ck_assert_int_eq(status_of(NEW "other").st_nlink, 1);
    assert_text_at(NEW "other", 0, "other");
    ck_assert(rmdir("incoming") == 0);
}

TEST(a_copy_stops_at_the_limits)
{
    make_original();
    write_megabyte(OLD "one");
    write_megabyte("sessions/old/tmp/two");
    ck_assert(copied((struct tree_size){ 3 * MIB, 2 }));

    const struct tree_size too_little[] = { { 2 * MIB - 1, 2 }, { 3 * MIB, 1 } };
    for (size_t i = 0; i < LENGTH(too_little); i++) {
        ck_assert(!copied(too_little[i]) && error.kind == ERROR_DISK_LIMIT);
        assert_mentions(error.message, "limits.disk_mb");
        ck_assert(access("sessions/new/tmp/two", F_OK) < 0);
    }
}

TEST(a_copy_goes_as_deep_as_a_count_does)
{
    make_original();
    ck_assert(chdir(OLD) == 0);
    make_chain(TREE_MAX_DEPTH - 1);
    ck_assert(chdir("../../..") == 0 && copied(PLENTY));
    ck_assert_int_eq(workspace_measure("new", 1000).entries, TREE_MAX_DEPTH);
    ck_assert(workspace_sync("new", &error));

    ck_assert(mkdir(OLD "above", 0700) == 0 && rename(OLD "top", OLD "above/top") == 0);
    ck_assert(!copied(PLENTY) && error.kind == ERROR_DISK_LIMIT);
    assert_mentions(error.message, "256 deep");
}

static atomic_bool enough;

static void *keep_swapping(void *unused)
{
    static const char *const names[] = { OLD "file", OLD "folder", OLD "link", OLD "fifo",
                                         OLD "socket" };
    while (!enough) {
        renameat2(AT_FDCWD, names[random_below(LENGTH(names))], AT_FDCWD,
                  names[random_below(LENGTH(names))], RENAME_EXCHANGE);
        if (rmdir(OLD "fleeting") < 0)
            mkdir(OLD "fleeting", 0700);
    }
    return NULL;
}

TEST(entries_that_change_kind_or_vanish_neither_fail_a_copy_nor_lead_it_outside)
{
    make_original();
    ck_assert(mkdir("outside", 0700) == 0 && mkdir(OLD "folder", 0700) == 0);
    write_megabyte("outside/secret");
    write_file(OLD "file", "changing");
    write_file(OLD "steady", "steady");
    ck_assert(symlink("../../../outside", OLD "link") == 0 && mkfifo(OLD "fifo", 0600) == 0);
    ck_assert(mknod(OLD "socket", S_IFSOCK | 0600, 0) == 0);

    pthread_t thread;
    ck_assert(pthread_create(&thread, NULL, keep_swapping, NULL) == 0);
    for (int i = 0; i < 300; i++) {
        ck_assert_msg(copied((struct tree_size){ MIB / 2, 1000 }), "%s", error.message);
        assert_text_at(NEW "steady", 0, "steady");
        ck_assert_msg(i % 50 != 0 || workspace_sync("old", &error), "%s", error.message);
    }
    enough = true;
    pthread_join(thread, NULL);
}
