/* `warmcell doctor`: starts a real sandbox in a state folder of its own, and tries each layer. */
#include <fcntl.h>
#include <unistd.h>

#include "sandbox/layers/landlock.h"
#include "server/commands.h"
#include "server/limits/limits.h"
#include "server/runtime.h"
#include "server/session/session.h"
#include "server/session/verdict.h"

#define STATUS_OF(field) "open('/proc/self/status').read().split('" field ":')[1].split()[0]"
#define REFUSED(call, error)                                                                       \
    "try: " call "\nexcept OSError as e: assert e.errno in (" error                                \
    "), e\nelse: assert False, 'it was allowed'"

#define READ_ONLY(folder)                                                                          \
    REFUSED("open('" folder "/doctor', 'w')", "errno.EROFS,")                                      \
    "\nassert not "                                                                                \
    "os.path.exists('/root')"

static const struct check {
    const char *layer, *code;
    enum execution_status expected;
    const char *remedy;  /* For a layer that the server can do without. */
    const char *only;    /* For a layer that only this back end has. */
    int64_t most_cpu_us; /* As the host counts it. 0 for any. */
} checks[] = {
    { "python", "import errno, os, socket, threading, time, pandas; pandas.Series([1]).sum()",
      STATUS_OK, NULL },
    { "namespaces",
      "assert sum(name.isdigit() for name in os.listdir('/proc')) == 2 and os.getuid() == 1000",
      STATUS_OK, NULL },
    { "read-only root", READ_ONLY("/usr"), STATUS_OK, NULL, "namespaces" },
    { "read-only root", READ_ONLY("/opt"), STATUS_OK, NULL, "gvisor" }, /* /usr is not its own. */
    { "no network",
      "assert [name for _, name in socket.if_nameindex()][0] == 'lo' and "
      "len(open('/proc/net/route').readlines()) <= 1",
      STATUS_OK, NULL },
    { "no capabilities",
      "assert int(" STATUS_OF("CapPrm") ", 16) == int(" STATUS_OF("CapBnd") ", 16) == 0", STATUS_OK,
      NULL },
    { "seccomp", REFUSED("os.chroot('/')", "errno.ENOSYS,"), STATUS_OK, NULL },
    { "landlock", REFUSED("open('/proc/self/comm', 'w')", "errno.EACCES,"), STATUS_OK,
      LANDLOCK_REMEDY, "namespaces" },
    { "gVisor", "assert open('/proc/mounts').read().startswith('none / 9p')", STATUS_OK, NULL,
      "gvisor" },
    { "CPU limit", "wall = time.time()\nwhile time.time() - wall < 1: pass", STATUS_OK,
      .most_cpu_us = 800000 },
    { "process limit",
      "for _ in range(64): threading.Thread(target=time.sleep, args=[0.2]).start()", STATUS_ERROR,
      NULL },
    { "disk limit", "open('large', 'wb').truncate(64 << 20)", STATUS_OUT_OF_DISK, NULL },
    { "memory limit", "data = b'x' * (256 << 20)", STATUS_OUT_OF_MEMORY, NULL },
};

static void on_done(struct execution *execution)
{
    *(bool *)execution->request.context = true;
}

static int64_t cpu_us(const struct session *session)
{
    const struct guest *guest = guest_running(session);
    return guest != NULL ? guest->backend->cpu_us(guest->sandbox) : 0;
}

/* Prints the outcome. False if a layer that is required does not work. */
static bool run_check(struct session *session, const struct check *check)
{
    bool done = false;
    struct error err;
    const struct execution_request request = {
        .code = slice_of(check->code),
        .timeout_s = 60,
        .max_output_chars = 200,
        .done = on_done,
        .context = &done,
    };
    int64_t before_us = cpu_us(session);
    struct execution *execution = session_execute(session, &request, &err);
    while (execution != NULL && !done && runtime_turn())
        continue;
    if (execution != NULL && !done)
        session_end(session, BY_OPERATOR, "the doctor was stopped", 0, NULL);
    if (execution == NULL) {
        printf("FAILED   %s: %s\n", check->layer, err.message);
        return false;
    }

    bool overran = check->most_cpu_us > 0 && cpu_us(session) - before_us > check->most_cpu_us;
    bool passed = execution->status == check->expected && !overran;
    if (passed)
        printf("ok       %s\n", check->layer);
    else if (overran)
        printf("FAILED   %s: the cell got more than its share\n", check->layer);
    else if (check->remedy != NULL)
        printf("missing  %s: %s\n", check->layer, check->remedy);
    else
        printf("FAILED   %s: the cell ended as %s, not %s. %s\n", check->layer,
               verdict_status_name(execution->status), verdict_status_name(check->expected),
               buffer_slice(&execution->error[ERROR_MESSAGE].head).data);
    execution_unref(execution);
    return passed || check->remedy != NULL;
}

static bool examine_backend(const struct template *template, struct error *err)
{
    const struct backend *backend = templates_backend(template);
    printf("ok       a sandbox starts, with");
    for (const char *const *layer = backend->layers(); *layer != NULL; layer++)
        printf(" %s", *layer);
    putchar('\n');

    OWNED_SETTINGS settings = settings_default();
    snprintf(settings.template, sizeof settings.template, "%s", template->name);
    settings.limits = (struct sandbox_limits){ .memory_mb = 128, .cpus = 0.5, .processes = 16 };
    settings.disk_mb = 16;
    settings.recovers = false; /* A twin would add to the processes, and to the limits. */
    struct session *session = session_create("doctor", BY_OPERATOR, &settings, true, err);
    if (session == NULL)
        return false;

    bool healthy = true;
    session_hold(session);
    for (size_t i = 0; i < LENGTH(checks) && session->phase != SESSION_ENDED; i++)
        if (checks[i].only == NULL || strcmp(checks[i].only, backend->name) == 0)
            healthy &= run_check(session, &checks[i]);
    session_end(session, BY_OPERATOR, "the doctor has finished", 0, NULL);
    session_release(session);
    return healthy || fail(err, ERROR_INTERNAL,
                           "a layer does not work; do not run untrusted code on this machine");
}

/* The layers of each back end, in the first template that has it. */
static bool examine(struct error *err)
{
    if (!runtime_prove())
        return runtime_check(err) && fail(err, ERROR_INTERNAL, "stopped");
    bool all_usable = true;
    bool examined[ISOLATION_COUNT] = { false };
    for (const struct template *each = templates.of; each < &templates.of[templates.count];
         each++) {
        if (!templates_check_usable(each, err)) {
            printf("FAILED   %s\n", err->message);
            all_usable = false;
            continue;
        }
        if (each != templates.of)
            printf("ok       template %s\n", each->name);
        if (!examined[each->isolation] && !examine_backend(each, err))
            return false;
        examined[each->isolation] = true;
    }
    return all_usable || fail(err, ERROR_INTERNAL, "a template cannot be used");
}

static bool run_in(const char *folder, const struct options *options, struct error *err)
{
    static struct state state;
    struct options own = *options;
    own.state_dir = folder;
    for (size_t i = 0; i < templates.count; i++)
        templates.details[i].pool = 0;
    limits.min_free_disk_mb = 0; /* The temporary folder's file system is not the server's. */
    bool ok = runtime_open(&own, &state, err) && runtime_start(err) && examine(err);
    runtime_stop(NULL);
    return ok;
}

bool command_doctor(const struct options *options, struct error *err)
{
    char folder[] = "/tmp/warmcell-doctor-XXXXXX";
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (mkdtemp(folder) == NULL)
        return fail_errno(err, "cannot create a folder in /tmp");
    bool ok = run_in(folder, options, err);
    tree_remove(AT_FDCWD, folder);
    return ok;
}
