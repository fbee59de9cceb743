#include "tests/unit/fake_kernel.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/fd.h"
#include "sandbox/protocol.h"
#include "server/json/fields.h"
#include "server/store/state.h"
#include "tests/unit/test.h"

struct fake_finding fake_findings[FAKE_MARKS];

static void begin_chore(struct fake_kernel *kernel, struct slice code)
{
    OWNED_JSON request = json_loadb(code.data, code.length, 0, NULL);
    const char *task = json_string_value(json_object_get(request, "task"));
    const char *path = json_string_value(json_object_get(request, "path"));
    ck_assert(task != NULL);
    kernel->task = strcmp(task, "take_over") == 0 ? TASK_TAKE_OVER
                   : strcmp(task, "save") == 0    ? TASK_SAVE
                                                  : TASK_RESTORE;
    if (kernel->task == TASK_RESTORE) {
        ck_assert_msg(kernel->variables == 0, "a restore into a kernel that is not fresh");
        kernel->save_number = strtoll(path + strlen(SAVES_FOLDER "/"), NULL, 10);
    }
}

void fake_kernel_begin(struct fake_kernel *kernel, uint64_t count, struct slice code)
{
    if (count > 0) {
        OWNED_STRING text = xstrndup(code.data, code.length);
        uint64_t mark = strtoull(text, NULL, 10);
        ck_assert(mark < FAKE_MARKS);
        fake_findings[mark] = (struct fake_finding){ true, kernel->variables };
        kernel->variables = mark;
        kernel->count = count;
    } else if (code.length > 0) {
        begin_chore(kernel, code);
    }
    ck_assert_msg(kernel->is_twin == (kernel->task == TASK_TAKE_OVER), "a twin was not woken");
    kernel->is_twin = false;
}

static void write_save(const char *folder, uint64_t variables, uint64_t count)
{
    OWNED_STRING path = xasprintf(STATE_SESSIONS "/%s/tmp/" SAVE_OUTGOING_NAME, folder);
    OWNED_STRING text = xasprintf("%" PRIu64 " %" PRIu64, variables, count);
    write_file(path, text);
}

static void read_save(struct fake_kernel *kernel, const char *folder)
{
    OWNED_STRING path = xasprintf(STATE_SESSIONS "/%s/saves/%" PRId64, folder, kernel->save_number);
    char text[64];
    char *rest;
    ck_assert_msg(file_read(AT_FDCWD, path, text, sizeof text), "%s is missing", path);
    kernel->variables = strtoull(text, &rest, 10);
    kernel->count = strtoull(rest, NULL, 10);
}

char *fake_kernel_do_chore(struct fake_kernel *kernel, const char *folder, bool fragile)
{
    if (kernel->task == TASK_TAKE_OVER)
        return xasprintf("{\"lost\":[\"thread\"],\"fragile\":%s}", fragile ? "true" : "false");
    if (kernel->task == TASK_SAVE)
        write_save(folder, kernel->variables, kernel->count);
    else
        read_save(kernel, folder);
    return xasprintf("{\"lost\":[\"socket\"],\"count\":%" PRIu64 "}", kernel->count);
}

void fake_kernel_do_half(struct fake_kernel *kernel, const char *folder)
{
    if (kernel->task == TASK_SAVE) {
        OWNED_STRING notes =
            xasprintf(STATE_SESSIONS "/%s/tmp/" SAVE_OUTGOING_NAME ".culprits", folder);
        write_file(notes, "[]");
        write_save(folder, FAKE_SPOILT, 0);
    } else if (kernel->task == TASK_RESTORE) {
        kernel->variables = FAKE_SPOILT;
    }
}
