/* `warmcell backup` and `warmcell restore`. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/log.h"
#include "sandbox/layers/identity.h"
#include "server/audit/audit.h"
#include "server/backup/backup.h"
#include "server/commands.h"
#include "server/limits/limits.h"
#include "server/store/state.h"
#include "server/store/store.h"

enum { EXIT_INCOMPLETE = 3 };

static struct state state;

/* Before root is given up. "-" stands for `standard`. */
static int open_backup(const struct options *options, int flags, int standard, struct error *err)
{
    const char *path = options->word_count == 2 ? options->words[1] : NULL;
    bool is_standard = path != NULL && strcmp(path, "-") == 0;
    if (path == NULL || (is_standard && isatty(standard))) {
        error_set(err, ERROR_INVALID_REQUEST, "expected `%s FILE`, or `%s -` with a pipe",
                  options->words[0], options->words[0]);
        return -1;
    }
    int fd = is_standard ? dup(standard) : open(path, flags | O_CLOEXEC, 0600);
    if (fd < 0)
        error_set_errno(err, "cannot %s %s", (flags & O_CREAT) ? "create" : "read", path);
    return fd;
}

/* Sessions can `chmod 000` their files. This reaches the folder's owner's, and no one else's. */
static bool prepare_for_workspaces(struct error *err)
{
    setlocale(LC_CTYPE, "C"); /* libarchive would normalize names that look like UTF-8. */
    return identity_enter_namespace(0, err) &&
           identity_keep_only(CAPABILITY(CAP_DAC_OVERRIDE), err);
}

static void audit(const char *action)
{
    struct error err;
    if (store_open_audit(&err))
        audit_record_now(&(struct deed){ action, BY_OPERATOR });
    else
        log_line("this is missing from the audit trail: %s", err.message);
    store_close();
}

static bool write_backup(const struct options *options, int fd, struct error *err)
{
    struct backup_summary summary = { 0 };
    if (!state_visit(&state, options->state_dir, options->user, err))
        return false;
    audit("backup.create"); /* First: one that is broken off may have been read in part. */
    if (!prepare_for_workspaces(err) || !backup_write(fd, &summary, err))
        return false;
    if (fsync(fd) < 0 && errno != EINVAL) /* Which is what a pipe says. */
        return fail_errno(err, "cannot write the backup");
    fprintf(stderr, "Backed up %s. Sessions: %jd.\n", state.path, (intmax_t)summary.sessions);
    if (summary.live > 0)
        fprintf(stderr,
                "Live sessions: %jd. They have their files in it, but only the variables of their "
                "last pause or fork.\n",
                (intmax_t)summary.live);
    if (summary.cut_short > 0) {
        fprintf(stderr, "Sessions that lack files: %jd. All else is in it.\n",
                (intmax_t)summary.cut_short);
        exit(EXIT_INCOMPLETE);
    }
    return true;
}

/* Its exit status, or -1. Passes on any signal but SIGCHLD. They must be blocked. */
static int wait_for(pid_t child, const sigset_t *signals)
{
    int status = -1;
    while (waitpid(child, &status, WNOHANG) == 0) {
        int number = sigwaitinfo(signals, NULL);
        if (number > 0 && number != SIGCHLD)
            kill(child, number);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

/* Succeeds only in a child, which may give up root and with it the right to remove the file. */
static bool remove_on_failure(const char *path, struct error *err)
{
    static const int awaited[] = { SIGCHLD, SIGHUP, SIGINT, SIGTERM };
    sigset_t signals, before;
    sigemptyset(&signals);
    for (size_t i = 0; i < LENGTH(awaited); i++)
        sigaddset(&signals, awaited[i]);
    sigprocmask(SIG_BLOCK, &signals, &before);

    pid_t child = fork();
    if (child == 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        return true;
    }
    int status = child > 0 ? wait_for(child, &signals) : -1;
    if (status == 0 || status == EXIT_INCOMPLETE)
        exit(status);
    if (child < 0)
        error_set_errno(err, "cannot start a process");
    else
        error_set(err, ERROR_INTERNAL, "no backup was made");
    unlink(path);
    return false;
}

bool command_backup(const struct options *options, struct error *err)
{
    OWNED_FD fd = open_backup(options, O_WRONLY | O_CREAT | O_EXCL, STDOUT_FILENO, err);
    const char *path = options->words[1];
    return fd >= 0 && (strcmp(path, "-") == 0 || remove_on_failure(path, err)) &&
           write_backup(options, fd, err);
}

bool command_restore(const struct options *options, struct error *err)
{
    struct backup_summary summary = { 0 };
    OWNED_FD fd = open_backup(options, O_RDONLY, STDIN_FILENO, err);
    if (fd < 0 || !state_enter(&state, options->state_dir, options->user, err) ||
        !state_lock(&state, err) ||
        (geteuid() == 0 && !identity_leave_root(state.uid, state.gid, err)) ||
        !prepare_for_workspaces(err) || !backup_restore(fd, &summary, err))
        return false;
    audit("backup.restore");
    fprintf(stderr,
            "Restored %s. Sessions: %jd.\n"
            "A server deletes those that were last used more than %g days ago (retention_s).\n",
            state.path, (intmax_t)summary.sessions, limits.retention_s / 86400);
    return true;
}
