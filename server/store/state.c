#include "server/store/state.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "sandbox/layers/identity.h"

/* In the range that both Debian and systemd leave unassigned. Not `nobody`, whom others share. */
enum { FALLBACK_ID = 65520 };

static char *default_path(void)
{
    const char *base = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    if (geteuid() == 0)
        return xstrdup("/var/lib/warmcell");
    if (base != NULL && base[0] == '/')
        return xasprintf("%s/warmcell", base);
    return xasprintf("%s/.local/state/warmcell", home != NULL ? home : ".");
}

static bool make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        mkdir(path, 0755); /* If this mattered, the last one fails too. */
    }
    return mkdir(path, 0700) == 0 || errno == EEXIST;
}

static bool choose_user(struct state *state, const struct stat *folder, const char *name,
                        struct error *err)
{
    const struct passwd *account = getpwnam(name != NULL ? name : "warmcell");
    if (name != NULL && account == NULL)
        return fail(err, ERROR_INTERNAL, "--user: there is no user \"%s\"", name);

    state->uid = geteuid();
    state->gid = getegid();
    if (state->uid != 0)
        return name == NULL || account->pw_uid == state->uid ||
               fail(err, ERROR_INTERNAL, "--user: only root can become another user");

    bool by_owner = name == NULL && folder->st_uid != 0;
    state->uid = by_owner ? folder->st_uid : account != NULL ? account->pw_uid : FALLBACK_ID;
    state->gid = by_owner ? folder->st_gid : account != NULL ? account->pw_gid : FALLBACK_ID;
    if (by_owner && state->gid == 0)
        state->gid = FALLBACK_ID;
    return (state->uid != 0 && state->gid != 0) ||
           fail(err, ERROR_INTERNAL, "--user: sessions never run as root, or in its group");
}

/* A mistyped path must not make us take over, and later tidy up, somebody's folder. */
static bool is_empty_or_ours(int fd)
{
    OWNED_DIR dir = dir_open(fd, ".");
    bool only_ours = dir != NULL;
    for (struct dirent *entry; dir != NULL && (entry = dir_next(dir)) != NULL;) {
        if (strcmp(entry->d_name, STATE_DATABASE) == 0)
            return true;
        only_ours &= strcmp(entry->d_name, "lost+found") == 0;
    }
    return only_ours;
}

static bool furnish(const struct state *state)
{
    if (fchown(state->fd, state->uid, state->gid) < 0 || fchmod(state->fd, 0700) < 0 ||
        fchdir(state->fd) < 0)
        return false;

    /* The database first, even if empty: it is what marks the folder as ours. */
    OWNED_FD database = open(STATE_DATABASE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (database < 0 ? errno != EEXIST : fchown(database, state->uid, state->gid) < 0)
        return false;
    const char *folders[] = { STATE_SESSIONS, STATE_INCOMING };
    for (size_t i = 0; i < LENGTH(folders); i++)
        if (mkdir(folders[i], 0700) < 0 ? errno != EEXIST
                                        : lchown(folders[i], state->uid, state->gid) < 0)
            return false;
    return true;
}

bool state_enter(struct state *state, const char *path, const char *user, struct error *err)
{
    OWNED_STRING wanted = path != NULL ? xstrdup(path) : default_path();
    struct stat folder;
    if (!make_folders(wanted) || (state->path = realpath(wanted, NULL)) == NULL ||
        (state->fd = open(state->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        fstat(state->fd, &folder) < 0)
        return fail(err, ERROR_INTERNAL,
                    "cannot use the state folder %s: %m. Choose another with --state-dir", wanted);
    snprintf(state->instance, sizeof state->instance, "%jx-%jx", (uintmax_t)folder.st_dev,
             (uintmax_t)folder.st_ino);

    if (!is_empty_or_ours(state->fd))
        return fail(err, ERROR_INTERNAL,
                    "%s holds other files and is not a warmcell state folder. Give --state-dir a "
                    "new or empty one",
                    state->path);
    if (!choose_user(state, &folder, user, err))
        return false;
    bool is_new = faccessat(state->fd, STATE_DATABASE, F_OK, 0) < 0;
    if (folder.st_uid != state->uid && !(is_new && geteuid() == 0))
        return fail(err, ERROR_INTERNAL,
                    "the state folder %s belongs to uid %u, but warmcell would run as uid %u. Use "
                    "`chown -R`, or choose another with --state-dir",
                    state->path, folder.st_uid, state->uid);
    return furnish(state) || fail_errno(err, "cannot set up the state folder %s", state->path);
}

bool state_visit(struct state *state, const char *path, const char *user, struct error *err)
{
    OWNED_STRING wanted = path != NULL ? xstrdup(path) : default_path();
    OWNED_STRING database = xasprintf("%s/" STATE_DATABASE, wanted);
    if (access(database, F_OK) < 0)
        return fail(err, ERROR_INTERNAL,
                    "cannot find a server's state in %s: %m. Give the server's --state-dir or "
                    "--config",
                    wanted);
    return state_enter(state, wanted, user, err) &&
           (geteuid() != 0 || identity_leave_root(state->uid, state->gid, err));
}

bool state_lock(const struct state *state, struct error *err)
{
    /* A server that has just been killed holds it until its cgroups are gone. */
    enum { PATIENCE_MS = 3000, STEP_MS = 10 };
    for (int waited_ms = 0; flock(state->fd, LOCK_EX | LOCK_NB) < 0; waited_ms += STEP_MS) {
        if (errno != EWOULDBLOCK)
            return fail_errno(err, "cannot lock the state folder %s", state->path);
        if (waited_ms >= PATIENCE_MS)
            return fail(err, ERROR_INTERNAL,
                        "another warmcell server is using %s. Stop it, or give this one its own "
                        "--state-dir",
                        state->path);
        clock_sleep_ms(STEP_MS);
    }

    /* Clients trust it while the lock is held, and would send the key to a killed server's port. */
    unlink(STATE_URL);
    return true;
}
