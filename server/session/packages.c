#include "server/session/packages.h"

#include "base/log.h"
#include "server/limits/limits.h"
#include "server/packages/cache.h"
#include "server/packages/index.h"
#include "server/packages/site.h"
#include "server/session/session.h"
#include "server/session/trail.h"

/* Its steps are the functions below, from the last to the first. */
struct install {
    struct list node;
    struct execution *execution; /* These three are references. */
    struct session *installer;   /* NULL until its turn. */
    struct execution *chore;     /* Or NULL. */
    struct timer turn;
    struct waiter step;
    struct job job;
    struct tree_size room;
    bool commits; /* It is too late to stop it. */
    bool failed;
    struct error error;
};

static void on_turn(struct timer *timer);

size_t packages_count(const struct session *session)
{
    size_t count = 0;
    list_for_each (install, &session->installs, struct install, node)
        count++;
    return count;
}

static bool goes_on(const struct install *install)
{
    return !install->failed && install->execution->stop == STOP_NONE;
}

static void note_failure(struct install *install, const struct error *err)
{
    if (err == NULL || install->failed)
        return;
    install->failed = true;
    install->error = *err;
}

/* Ending */

static void report_failure(struct install *install)
{
    struct execution *execution = install->execution;
    struct session *session = execution->session;
    if (install->error.kind == ERROR_INTERNAL) {
        log_line("session %s: an install failed: %s", session->id, install->error.message);
        error_set(&install->error, ERROR_INTERNAL, "the server failed; its log says why");
    }
    execution->failed = true;
    execution->cause = install->error.kind == ERROR_DISK_LIMIT ? CAUSE_DISK : CAUSE_ORDINARY;
    buffer_puts(&execution->error[ERROR_NAME].head, "InstallFailed");
    buffer_puts(&execution->error[ERROR_MESSAGE].head, "Nothing was installed: ");
    utf8_repair(&execution->error[ERROR_MESSAGE].head, slice_of(install->error.message), NULL);
    buffer_puts(&execution->error[ERROR_MESSAGE].head, ".");
}

/* A new array, by the installer's word. */
static json_t *list_installed(const struct install *install)
{
    struct error unused;
    struct slice text;
    bool known = install->commits && !install->failed && execution_answer(install->chore, &text);
    OWNED_JSON answer = known && text.length <= 16 * KIB ? fields_parse(text, &unused) : NULL;
    json_t *list = json_object_get(answer, "installed");
    return json_is_array(list) ? json_incref(list) : json_array();
}

static void record(const struct install *install, const struct session *session)
{
    const struct execution *execution = install->execution;
    audit_record(&(struct deed){
        .action = "packages.install",
        .by = execution->by,
        .tenant = session->tenant,
        .session = session->id,
        .outcome = verdict_status_name(execution->status),
        .detail = json_pack("{s:s, s:s?, s:o}", "execution", execution->id, "installer",
                            install->installer != NULL ? install->installer->id : NULL, "installed",
                            list_installed(install)),
    });
}

static void install_free(struct install *install)
{
    if (install->chore != NULL)
        execution_unref(install->chore);
    if (install->installer != NULL) {
        install->installer->installs_for = NULL;
        session_unref(install->installer);
    }
    execution_unref(install->execution);
    free(install);
}

static void conclude(struct install *install)
{
    struct execution *execution = install->execution;
    struct session *session = session_ref(execution->session);
    execution->duration_us = execution_duration_us(execution);
    execution->ended = true;
    if (execution->stop != STOP_NONE)
        execution->end_flags = END_STOPPED;
    else if (install->failed)
        report_failure(install);

    timer_stop(&install->turn);
    list_remove(&install->node);
    struct install *next = list_first(&session->installs, struct install, node);
    if (next != NULL && next->installer == NULL)
        timer_start(&next->turn, 0, on_turn);
    history_conclude(session, execution, (struct circumstances){ 0 });
    record(install, session);
    install_free(install);
    session_unref(session);
}

static void run_trim(struct job *job)
{
    cache_trim();
}

static void on_trimmed(struct job *job)
{
    free(job);
}

static void run_collect(struct job *job)
{
    struct install *install = CONTAINER_OF(job, struct install, job);
    const struct session *session = install->execution->session;
    const char *installer = install->installer->id;
    if (!index_allows_builds())
        cache_take_back(session->tenant, installer);
    if (install->commits)
        install->failed = !site_update(session->id, installer, install->room, &install->error);
}

static void on_recounted(struct waiter *step, const struct error *err)
{
    conclude(CONTAINER_OF(step, struct install, step));
}

/* Whatever the client does next must find the new files counted. */
static void on_collected(struct job *job)
{
    struct install *install = CONTAINER_OF(job, struct install, job);
    work_submit(LANE_CLEANUP, xcalloc(1, sizeof(struct job)), run_trim, on_trimmed);
    install->step.done = on_recounted;
    if (install->commits)
        disk_count(install->execution->session, &install->step);
    else
        conclude(install);
}

static void on_counted(struct waiter *step, const struct error *err)
{
    struct install *install = CONTAINER_OF(step, struct install, step);
    const struct session *session = install->execution->session;
    const struct disk *disk = &session->disk;
    install->commits = goes_on(install);
    install->room = (struct tree_size){ mb_to_bytes(session->settings.disk_mb) - disk->used.bytes -
                                            disk->reserved_bytes,
                                        limits.max_files - disk->used.entries };
    work_submit(LANE_SAVE, &install->job, run_collect, on_collected);
}

static void on_installer_gone(struct waiter *step, const struct error *err)
{
    step->done = on_counted;
    disk_refresh(CONTAINER_OF(step, struct install, step)->execution->session, step);
}

static void dismiss(struct install *install)
{
    session_end(install->installer, BY_SERVER, "its install is over", 0, NULL);
    install->step.done = on_installer_gone;
    guests_wait_gone(install->installer, &install->step);
}

/* Running */

static void on_chore_done(struct execution *chore)
{
    struct install *install = chore->request.context;
    const char *message = buffer_slice(&chore->error[ERROR_MESSAGE].head).data;
    execution_unref(chore);
    install->failed = chore->status != STATUS_OK;
    if (chore->status == STATUS_TIMEOUT)
        install->execution->end_flags = END_TIMED_OUT;
    if (chore->status == STATUS_OUT_OF_DISK)
        error_set(&install->error, ERROR_DISK_LIMIT, "the packages do not fit");
    else if (chore->status == STATUS_OUT_OF_MEMORY)
        error_set(&install->error, ERROR_QUOTA, "the installer ran out of memory (memory_mb)");
    else
        error_set(&install->error,
                  chore->status == STATUS_CRASHED ? ERROR_INTERNAL : ERROR_CONFLICT, "%s", message);
    dismiss(install);
}

static void on_output(struct transcript *transcript, const struct transcript_news *news)
{
    struct install *install =
        CONTAINER_OF(transcript, struct execution, transcript)->request.context;
    if (news->text.length == 0)
        return;
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, news->which);
    wire_put_number(&fields, 0);
    wire_put_bytes(&fields, news->text);
    history_take(install->execution, MESSAGE_TEXT, &(struct wire){ .rest = buffer_slice(&fields) });
}

static void on_furnished(struct job *job)
{
    struct install *install = CONTAINER_OF(job, struct install, job);
    const struct execution *execution = install->execution;
    const struct execution_request order = {
        .code = buffer_slice(&execution->payload),
        .timeout_s = execution->request.timeout_s,
        .max_output_chars = KIB,
        .account = execution->request.account,
        .silent = true,
        .done = on_chore_done,
        .context = install,
    };
    struct execution *chore = NULL;
    if (goes_on(install) && session_check_open(install->installer, &install->error))
        chore = session_execute(install->installer, &order, &install->error);
    if (chore != NULL) {
        chore->transcript.observer = on_output;
        install->chore = execution_ref(chore);
    } else {
        install->failed = true;
        dismiss(install);
    }
}

static void run_furnish(struct job *job)
{
    struct install *install = CONTAINER_OF(job, struct install, job);
    const struct session *session = install->execution->session;
    if (!index_allows_builds())
        cache_lend(session->tenant, install->installer->id);
    install->failed = !site_show(session->id, install->installer->id, &install->error);
}

static void on_installer_open(struct waiter *step, const struct error *err)
{
    struct install *install = CONTAINER_OF(step, struct install, step);
    note_failure(install, err);
    if (goes_on(install))
        work_submit(LANE_SAVE, &install->job, run_furnish, on_furnished);
    else
        dismiss(install);
}

static void on_turn(struct timer *timer)
{
    struct install *install = CONTAINER_OF(timer, struct install, turn);
    struct session *session = install->execution->session;
    if (!goes_on(install)) {
        conclude(install);
        return;
    }

    OWNED_SETTINGS settings = settings_default();
    memcpy(settings.template, session->settings.template, sizeof settings.template);
    settings.recovers = false;
    settings.disposable = true;
    settings.idle_timeout_s = limits.max_timeout_s;
    settings.disk_mb = session->settings.disk_mb + limits.package_cache_mb + 1;
    history_started(session, install->execution);
    struct session *installer =
        session_create(session->tenant, BY_SERVER, &settings, true, &install->error);
    if (installer == NULL) {
        error_prefix(&install->error, "an install needs room for a session of its own");
        install->failed = true;
        conclude(install);
        return;
    }
    install->installer = session_ref(installer);
    installer->installs_for = install->execution;
    install->step.done = on_installer_open;
    session_wait_open(installer, &install->step);
}

void packages_start(struct session *session, struct execution *execution)
{
    struct install *install = xcalloc(1, sizeof *install);
    install->execution = execution_ref(execution);
    execution->kernel = &session->kernel;
    if (list_empty(&session->installs))
        timer_start(&install->turn, 0, on_turn);
    list_append(&session->installs, &install->node);
    history_add(session, execution);
}

/* Stopping */

static void on_stop(struct timer *timer)
{
    struct install *install = CONTAINER_OF(timer, struct install, turn);
    if (install->chore != NULL)
        session_end(install->installer, BY_SERVER, "its install was stopped", 0, NULL);
}

/* A moment later, since the caller may be going through all sessions, of which this ends one. */
void packages_stop(struct session *session, const struct execution *execution,
                   enum stop_reason reason)
{
    list_for_each (install, &session->installs, struct install, node) {
        if ((execution != NULL && execution != install->execution) || install->commits)
            continue;
        if (execution_request_stop(install->execution, reason))
            timer_start(&install->turn, 0, install->installer != NULL ? on_stop : on_turn);
    }
}
