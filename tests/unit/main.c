#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/loop.h"
#include "server/config/templates.h"
#include "server/limits/limits.h"
#include "server/workspace/tree.h"
#include "tests/unit/test.h"

enum { TIMEOUT_S = 120 };

static SRunner *runner;
static uint64_t random_state;

void random_seed(int run)
{
    random_state = (uint64_t)run * UINT64_C(0x9e3779b97f4a7c15);
}

size_t random_below(size_t bound)
{
    random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (size_t)(random_state >> 33) % bound;
}

void random_text(struct buffer *out, size_t characters)
{
    static const char *const alphabet[] = { "a", "b", "c", "\n", "\"", "é", "ệ", "語", "😀" };
    while (characters-- > 0)
        buffer_puts(out, alphabet[random_below(LENGTH(alphabet))]);
}

void put_repeated(struct buffer *out, char byte, size_t count)
{
    memset(buffer_reserve(out, count), byte, count);
    buffer_commit(out, count);
}

void write_file(const char *path, const char *text)
{
    OWNED_FD fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ck_assert(fd >= 0 && fd_write_all(fd, text, strlen(text)));
}

static void set_up(void)
{
    char folder[] = "test-XXXXXX";
    ck_assert(mkdtemp(folder) != NULL && chdir(folder) == 0);
    limits_init();
    templates_init();
    loop_init();
}

void test_register(const TTest *test, int runs)
{
    static Suite *suite;
    static const char *file = "";
    if (runner == NULL)
        runner = srunner_create(NULL);
    if (strcmp(file, test->file) != 0) {
        file = test->file;
        suite = suite_create(basename(file));
        srunner_add_suite(runner, suite);
    }
    TCase *holder = tcase_create(test->name);
    tcase_set_timeout(holder, TIMEOUT_S);
    tcase_add_checked_fixture(holder, set_up, NULL);
    tcase_add_loop_test(holder, test, 0, runs);
    suite_add_tcase(suite, holder);
}

int main(void)
{
    const char *parent = getenv("TMPDIR");
    OWNED_STRING folder = xasprintf("%s/warmcell-unit-XXXXXX", parent != NULL ? parent : "/tmp");
    if (mkdtemp(folder) == NULL || chdir(folder) < 0)
        die("cannot make %s: %m", folder);

    srunner_set_fork_status(runner, CK_FORK);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return tree_remove(AT_FDCWD, folder) && passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
