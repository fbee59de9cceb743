#include "server/runtime.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/log_relay.h"
#include "sandbox/gvisor/backend.h"
#include "sandbox/host/namespaces.h"
#include "sandbox/link.h"
#include "sandbox/shunt.h"
#include "server/audit/audit.h"
#include "server/cluster/cluster.h"
#include "server/config/installation.h"
#include "server/config/runsc.h"
#include "server/config/secret.h"
#include "server/config/services.h"
#include "server/egress/fetch.h"
#include "server/egress/policy.h"
#include "server/limits/limits.h"
#include "server/packages/index.h"
#include "server/session/session.h"
#include "server/session/shutdown.h"
#include "server/store/store.h"

enum { DRAIN_PATIENCE_MS = 3000 };

static struct {
    bool has_backend, has_sessions;
    unsigned signalled; /* How often. */
    bool proven, failed;
    struct error failure;
    struct watch signals;
    struct waiter proof;
} runtime;

static void on_signal(struct watch *watch, uint32_t events)
{
    struct signalfd_siginfo received;
    if (read(watch->fd, &received, sizeof received) <= 0)
        return;

    /* Hang-ups come in twos, or with a SIGTERM, and none of them means "hurry". */
    static unsigned deliberate;
    deliberate += received.ssi_signo != SIGHUP;
    runtime.signalled = MAX(deliberate, 1);
}

static void on_lost(void)
{
    if (!runtime.failed)
        error_set(&runtime.failure, ERROR_INTERNAL,
                  "no sandbox can be made; the lines above say why");
    runtime.failed = true;
}

static void on_proof(struct waiter *waiter, const struct error *err)
{
    runtime.proven = err == NULL;
    if (err != NULL && !runtime.failed) {
        runtime.failure = *err;
        runtime.failed = true;
        error_prefix(&runtime.failure, "a first sandbox did not work, so no cell would");
    }
}

static bool watch_signals(struct error *err)
{
    sigset_t stopping;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGINT);
    struct sigaction inherited;
    if (sigaction(SIGHUP, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN) /* By nohup. */
        sigaddset(&stopping, SIGHUP);
    sigprocmask(SIG_BLOCK, &stopping, NULL);
    int fd = signalfd(-1, &stopping, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0)
        return fail_errno(err, "cannot create a signalfd");
    watch_start(&runtime.signals, fd, EPOLLIN, on_signal);
    return true;
}

/* Running out of descriptors would fail requests at random, so the limits must fit in them. */
static bool claim_descriptors(struct error *err)
{
    enum { PER_SESSION = 4, PER_CONNECTION = 2, PER_SERVICE_CALL = 3, SPARE = 512 };
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return fail_errno(err, "cannot read the limit on open files");
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);

    int64_t sandboxes = limits.max_sessions;
    for (size_t i = 0; i < templates.count; i++)
        sandboxes += templates.details[i].pool;
    int64_t left = (int64_t)files.rlim_max - SPARE - PER_SESSION * sandboxes;
    if (policy_rules()[0] != '\0' || services.count > 0 || index_is_set()) {
        int64_t each = services.count > 0 ? PER_SERVICE_CALL : 1;
        limits.max_egress = MIN(limits.max_egress, MAX(left / 4 / each, 0));
        left -= limits.max_egress * each;
    }
    int64_t room = left / PER_CONNECTION;
    if (room < 64)
        return fail(
            err, ERROR_INTERNAL,
            "the limit of %ju open files is too low for %jd sessions. Raise it (`ulimit -Hn`, or "
            "LimitNOFILE in a systemd unit), or lower --max-sessions",
            (uintmax_t)files.rlim_max, (intmax_t)limits.max_sessions);
    if (room < limits.max_connections) {
        log_line("the limit of %ju open files leaves room for only %jd connections",
                 (uintmax_t)files.rlim_max, (intmax_t)room);
        limits.max_connections = room;
    }
    return true;
}

static bool has_login(const char *url)
{
    return url != NULL && strchr(url, '@') != NULL;
}

/* Sessions can read a config file in /usr/local/etc, for one. */
static bool check_logins_hidden(const struct options *options, struct error *err)
{
    return options->config == NULL ||
           !(has_login(options->network.upstream_proxy) || has_login(options->package_index)) ||
           secret_check_hidden(options->config, err) ||
           fail_within(err, "upstream_proxy or package_index has a password");
}

bool runtime_open(const struct options *options, struct state *state, struct error *err)
{
    /* Resolved now, because the working directory is about to change. */
    const char *given_env =
        options->python_env != NULL ? options->python_env : installation_python_env();
    if (!templates_resolve(given_env, options->isolation, err) ||
        !policy_configure(&options->network, err) || !index_configure(options, err) ||
        !check_logins_hidden(options, err))
        return false;
    OWNED_STRING authorities = options->ca_file != NULL ? realpath(options->ca_file, NULL) : NULL;
    if (options->ca_file != NULL && authorities == NULL)
        return fail_errno(err, "ca_file: cannot read %s", options->ca_file);
    if (!services_resolve(options->ca_file, err) ||
        (services.count > 0 && !fetch_configure(services.authorities, err)))
        return false;
    OWNED_STRING runsc = runsc_locate(options->runsc);
    OWNED_STRING folder = installation_folder(err);
    if (folder == NULL)
        return false;

    loop_init();
    json_object_seed(0);
    if (!log_relay_start(err) || !claim_descriptors(err) ||
        !state_enter(state, options->state_dir, options->user, err) || !state_lock(state, err) ||
        !watch_signals(err) || !templates_check_access(state->path, err))
        return false;

    const struct namespaces_config config = {
        .instance = state->instance,
        .lock_fd = state->fd,
        .uid = state->uid,
        .gid = state->gid,
        .authorities = authorities,
        .runsc = runsc,
        .program_folder = folder,
        .templates = templates.of,
        .template_count = templates.count,
        .sessions_folder = STATE_SESSIONS,
        .memory_reserve_bytes = mb_to_bytes(limits.memory_reserve_mb),
        .shared_memory_bytes = mb_to_bytes(limits.max_shm_mb),
        .lost = on_lost,
    };
    runtime.has_backend = true;
    const struct backend *backend = namespaces_start(&config, err);
    if (backend == NULL || !store_open(err))
        return false;

    templates.backends[ISOLATION_NAMESPACES] = backend;
    templates.backends[ISOLATION_GVISOR] = gvisor_backend(backend);
    return true;
}

bool runtime_start(struct error *err)
{
    shunt_open(LINK_RELAY_FRAME_BYTES);
    work_init();
    runtime.proof.done = on_proof;
    runtime.has_sessions = sessions_start(&runtime.proof, err);
    return runtime.has_sessions;
}

bool runtime_turn(void)
{
    if (!runtime.signalled && !runtime.failed)
        loop_turn();
    return !runtime.signalled && !runtime.failed;
}

bool runtime_check(struct error *err)
{
    if (runtime.failed)
        *err = runtime.failure;
    return !runtime.failed;
}

bool runtime_prove(void)
{
    while (!runtime.proven && runtime_turn())
        continue;
    return runtime.proven;
}

static bool all_done(bool (*drained)(void))
{
    return guests_all_gone() && work_idle() && (drained == NULL || drained());
}

/* Cells on other nodes, whose replies pass through this one, get as long as its own. */
static bool is_relaying(int64_t drained_us)
{
    return cluster_is_forwarding() && runtime.signalled < 2 && clock_now_us() < drained_us;
}

/* A second signal interrupts the cells, and a third gives up on the variables. */
static void pause_sessions(void)
{
    shutdown_begin();
    int64_t drained_us = clock_now_us() + seconds_to_ms(limits.drain_s) * 1000;
    while (!runtime.failed && runtime.signalled < 3 &&
           (!shutdown_is_over() || is_relaying(drained_us))) {
        if (runtime.signalled == 2)
            shutdown_hurry();
        loop_turn();
    }
}

void runtime_stop(bool (*drained)(void))
{
    if (runtime.has_sessions) {
        pause_sessions();
        shutdown_finish();

        /* The loop wakes at least with each of the disk monitor's ticks. */
        int64_t deadline_us = clock_now_us() + DRAIN_PATIENCE_MS * 1000L;
        while (!runtime.failed && !all_done(drained) && clock_now_us() < deadline_us)
            loop_turn();
        audit_stop();
        if (work_idle())
            store_close();
    }
    if (runtime.has_backend)
        namespaces_stop();
    log_relay_flush();
}
