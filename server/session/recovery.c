#include "server/session/recovery.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/log.h"
#include "server/session/session.h"
#include "server/session/standing.h"
#include "server/session/statistics.h"

enum { MOST_NAMES = 1000, MOST_NAME_BYTES = 256 };

void recovery_init(struct recovery *recovery)
{
    *recovery = (struct recovery){ .lost = json_object() };
}

void recovery_drop(struct recovery *recovery)
{
    json_decref(recovery->lost);
}

/* Names */

void recovery_add_names(json_t *set, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names) && json_object_size(set) < MOST_NAMES; i++) {
        const json_t *name = json_array_get(names, i);
        if (json_is_string(name) && json_string_length(name) <= MOST_NAME_BYTES)
            json_object_set_new(set, json_string_value(name), json_true());
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *recovery_list_names(const json_t *set)
{
    const char *names[MOST_NAMES];
    size_t count = 0;
    const char *name;
    json_t *unused;
    json_object_foreach ((json_t *)set, name, unused)
        names[count++] = name;
    qsort(names, count, sizeof *names, compare_names);

    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_string(names[i]));
    return list;
}

json_t *recovery_read_answer(const struct execution *chore)
{
    struct slice text;
    struct error unused;
    return execution_answer(chore, &text) ? fields_parse(text, &unused) : NULL;
}

/* Keeping track */

static void note(struct kernel *kernel, enum fate fate)
{
    kernel->recovery.fate = MAX(kernel->recovery.fate, fate);
}

static void start_afresh(struct kernel *kernel)
{
    note(kernel, FATE_RESET);
    json_object_clear(kernel->recovery.lost);
    kernel->count = 0;
    kernel->recovery.failed_restores = 0;
    saves_discard(kernel);
}

void recovery_note_birth(struct kernel *kernel, bool was_twin)
{
    kernel->recovery.due = was_twin               ? DUE_TAKE_OVER
                           : kernel->saves.exists ? DUE_RESTORE
                                                  : DUE_NOTHING;
}

void recovery_note_cell(struct kernel *kernel)
{
    struct recovery *recovery = &kernel->recovery;
    recovery->used = true;
    recovery->move_failed = false;
    if (recovery->cells_since_save++ == 0 && kernel->saves.exists)
        standing_store(kernel->session, false, NULL);
}

void recovery_retract_cell(struct kernel *kernel)
{
    /* A restart may have come in between. */
    kernel->count -= kernel->count > 0;
    kernel->recovery.cells_since_save -= kernel->recovery.cells_since_save > 0;
}

/* What `cells` cells did is gone with the kernel. */
static void fall_back(struct kernel *kernel, uint64_t cells)
{
    if (cells > 0 && !(kernel->saves.exists && kernel->session->settings.recovers))
        start_afresh(kernel);
    else if (kernel->saves.exists)
        note(kernel, cells > 0 ? FATE_RESTORED_EARLIER : FATE_RESTORED);
}

void recovery_note_death(struct kernel *kernel, bool left_twin, const struct execution *running)
{
    struct recovery *recovery = &kernel->recovery;
    recovery->due = DUE_NOTHING;
    if (left_twin) {
        note(kernel, FATE_ROLLED_BACK);
        return;
    }
    kernel->bytes = 0;
    if (!recovery->used)
        return;

    /* If the only cell since the save is the one that failed, to go back there is to roll back. */
    uint64_t cells = recovery->cells_since_save;
    if (cells == 1 && running != NULL && running->count > 0 && execution_died(running) &&
        kernel->session->settings.recovers) {
        note(kernel, FATE_ROLLED_BACK);
        cells = 0;
    }
    recovery->used = recovery->too_large = false;
    recovery->cells_since_save = 0;
    if (!kernel->closed)
        fall_back(kernel, cells);
    else if (cells > 0)
        note(kernel, kernel->saves.exists ? FATE_RESTORED_EARLIER : FATE_RESET);

    struct error err;
    error_set(&err, ERROR_CONFLICT, "the kernel was lost meanwhile");
    saves_give_up(kernel, &err);
}

void recovery_note_pause(struct kernel *kernel)
{
    /* A rollback that nobody has heard of was within the save, or between cells. */
    if (kernel->recovery.fate <= FATE_ROLLED_BACK)
        kernel->recovery.fate = FATE_RESTORED;
}

void recovery_note_outage(struct kernel *kernel)
{
    struct recovery *recovery = &kernel->recovery;
    if (!kernel->saves.exists)
        start_afresh(kernel);
    else if (recovery->cells_since_save == 0)
        recovery_note_pause(kernel);
    else
        recovery->fate = FATE_RESTORED_EARLIER;
    recovery->cells_since_save = 0;
}

void recovery_reset(struct kernel *kernel)
{
    struct recovery *recovery = &kernel->recovery;
    recovery->used = recovery->too_large = false;
    recovery->cells_since_save = 0;
    kernel->bytes = 0;
    kernel->notice = NULL;
    start_afresh(kernel);

    struct error err;
    error_set(&err, ERROR_CONFLICT, "the session was restarted meanwhile");
    saves_give_up(kernel, &err);
}

void recovery_report(struct kernel *kernel, struct execution *execution)
{
    struct recovery *recovery = &kernel->recovery;
    execution->fate = recovery->fate;
    if (json_object_size(recovery->lost) > 0) {
        OWNED_JSON names = recovery_list_names(recovery->lost);
        OWNED_STRING text = json_dumps(names, JSON_COMPACT);
        buffer_puts(&execution->lost, text);
    }
    if (execution->count == 0 || execution->abandoned)
        return;
    statistics.fates[recovery->fate]++;

    /* `restored` alone would pass for all being well. */
    if (recovery->fate == FATE_RESTORED_EARLIER)
        transcript_notice(&execution->transcript,
                          "the kernel was lost, and the variables were restored as they were at "
                          "the last pause or fork; run again what came after that");

    /* Stored with a save, it would be told again by the next server, of variables that are there.
     */
    bool may_be_stored = recovery->fate > FATE_ROLLED_BACK && kernel->saves.exists;
    recovery->fate = FATE_KEPT;
    json_object_clear(recovery->lost);
    if (may_be_stored && !kernel->closed)
        standing_store(kernel->session, false, NULL);
}

/* Chores */

static void on_taken_over(struct execution *chore)
{
    struct kernel *kernel = chore->kernel;
    struct recovery *recovery = &kernel->recovery;
    OWNED_JSON answer = recovery_read_answer(chore);
    if (answer == NULL && chore->stop == STOP_NONE)
        log_line("session %s: a twin failed to take over", kernel->session->id);
    if (kernel->state == KERNEL_IDLE) {
        recovery_add_names(recovery->lost, json_object_get(answer, "lost"));
        recovery->due = answer == NULL || json_is_true(json_object_get(answer, "fragile"))
                            ? DUE_MOVE
                            : DUE_NOTHING;
    }
    execution_unref(chore);
}

static void on_moved(struct waiter *waiter, const struct error *err)
{
    struct kernel *kernel = CONTAINER_OF(waiter, struct kernel, recovery.move);
    kernel->recovery.move_failed = err != NULL;
    if (err == NULL && kernel->state == KERNEL_IDLE)
        kernel->recovery.due = DUE_REPLACE;
}

static void on_restored(struct execution *chore)
{
    struct kernel *kernel = chore->kernel;
    struct recovery *recovery = &kernel->recovery;
    OWNED_JSON answer = recovery_read_answer(chore);
    bool called_off = chore->stop == STOP_RESTART || kernel->closed;
    saves_unlock(kernel);
    bool cut_short = execution_died(chore) || chore->stop != STOP_NONE;
    execution_unref(chore);
    if (called_off)
        return;

    if (answer != NULL) {
        note(kernel, FATE_RESTORED);
        recovery->failed_restores = 0;
        recovery_add_names(recovery->lost, json_object_get(answer, "lost"));
        double count = json_number_value(json_object_get(answer, "count"));
        kernel->count = MAX(kernel->count, (uint64_t)MIN(MAX(count, 0), INT32_MAX));
        return;
    }
    if (kernel->state == KERNEL_IDLE)
        recovery->due = DUE_REPLACE; /* It holds some of them. */
    if (cut_short && ++recovery->failed_restores < RECOVERY_ATTEMPTS)
        return;
    log_line("session %s: its saved variables cannot be restored", kernel->session->id);
    kernel->notice = "the saved variables could not be restored: they are damaged, from a newer "
                     "warmcell, or took too long (save_timeout_s)";
    start_afresh(kernel);
}

static json_t *restore_request(const struct kernel *kernel)
{
    return json_pack("{s:s, s:o, s:i}", "task", "restore", "path",
                     json_sprintf(SAVES_FOLDER "/%" PRId64, kernel->saves.number), "attempt",
                     (int)kernel->recovery.failed_restores);
}

bool recovery_step(struct kernel *kernel)
{
    struct recovery *recovery = &kernel->recovery;
    if (recovery->due == DUE_TAKE_OVER) {
        kernel_do_chore(kernel, json_pack("{s:s}", "task", "take_over"), on_taken_over);
    } else if (recovery->due == DUE_RESTORE) {
        if (!saves_lock(kernel))
            return true;
        recovery->due = DUE_NOTHING;
        kernel_do_chore(kernel, restore_request(kernel), on_restored);
    } else if (recovery->due == DUE_REPLACE) {
        kernel_replace(kernel);
    } else if (saves_wanted(kernel)) {
        if (saves_lock(kernel))
            saves_begin(kernel);
    } else if (recovery->due == DUE_MOVE && recovery->move_failed) {
        recovery->due = DUE_NOTHING;
        kernel->notice =
            "after the rollback, the variables could not be moved to a new kernel. Libraries that "
            "had threads running may hang until the session is restarted";
        return false;
    } else if (recovery->due == DUE_MOVE && !kernel->held) {
        recovery->move.done = on_moved;
        saves_request(kernel, &recovery->move);
    } else {
        return false;
    }
    return true;
}
