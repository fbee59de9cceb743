#include "sandbox/host/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "base/loop.h"
#include "base/work.h"
#include "sandbox/host/deleted_files.h"
#include "sandbox/host/dials.h"
#include "sandbox/host/outer.h"
#include "sandbox/host/spawner.h"
#include "sandbox/layers/landlock.h"
#include "sandbox/protocol.h"

/* Enough for a new sandbox and its first cell. */
#define ADMISSION_BYTES ((int64_t)(64 * MIB))

enum { LAUNCH_PATIENCE_S = 30 };

/* A sandbox only moves down this list. Once destroyed, it goes on to the end by itself. */
enum phase {
    PREPARING, /* Workers make the cgroups and the folders, and then one asks the launcher. */
    LAUNCHING, /* Waiting to hear that init exists. */
    CONFINING, /* Started, as far as its owner knows. Init still has the launcher's namespaces. */
    RUNNING,   /* Or failed, and waiting to be destroyed. */
    DYING,     /* Waiting for init's end, which Linux reports after everyone else's. */
    REMOVING,  /* A worker removes the cgroups. */
};

struct sandbox {
    enum phase phase;
    size_t template;
    char folder[sizeof(((struct launch_request *)0)->folder)];
    char cgroup[96];
    struct sandbox_limits limits;
    int64_t twin_mb;
    int link_fd, door_fd, init_pidfd;
    struct watch watch;
    struct job job, folders_job;
    unsigned unprepared; /* Of those two. */
    bool (*make_folders)(void *owner, struct error *err);
    struct launch_reply reply;
    struct launch_reply aside; /* Of what is done meanwhile: the folders, and later the limits. */
    struct resize *resize;     /* Under way, or NULL. */
    bool owes_resize;

    const struct sandbox_events *events; /* NULL once destroyed. */
    void *owner;
    void (*gone)(void *context);
    void *gone_context;
};

static struct {
    struct namespaces_config config;
    struct outer outer;
    struct spawner *spawners[TEMPLATES_MAX];
    uint64_t created;
} host;

static const struct cgroup_tree *const cgroups = &host.outer.cgroups;

/* Killing a process frees none of /dev/shm, so it must leave room for the next kernel. */
static int64_t shared_memory_bytes(const struct sandbox_limits *limits)
{
    return MIN(host.config.shared_memory_bytes, limits->memory_mb * (int64_t)MIB / 2);
}

static struct sandbox_limits with_twin(struct sandbox_limits limits, int64_t twin_mb)
{
    limits.memory_mb += twin_mb;
    limits.processes += twin_mb > 0 ? TWIN_PROCESSES : 0;
    return limits;
}

static struct launch_request launch_request_for(const struct sandbox *sandbox)
{
    struct launch_request request = { .shared_memory_bytes =
                                          shared_memory_bytes(&sandbox->limits) };
    memcpy(request.folder, sandbox->folder, sizeof request.folder);
    return request;
}

static void remove_cgroups(struct job *job)
{
    cgroup_remove(cgroups, CONTAINER_OF(job, struct sandbox, job)->cgroup);
}

static void on_removed(struct job *job)
{
    struct sandbox *sandbox = CONTAINER_OF(job, struct sandbox, job);
    dials_forget(sandbox->cgroup);
    sandbox->gone(sandbox->gone_context);
    free(sandbox);
}

static void on_init_ended(struct watch *watch, uint32_t events)
{
    struct sandbox *sandbox = CONTAINER_OF(watch, struct sandbox, watch);
    watch_stop(watch);
    fd_drop(&sandbox->init_pidfd);
    sandbox->phase = REMOVING;
    work_submit(LANE_CLEANUP, &sandbox->job, remove_cgroups, on_removed);
}

static void kill_sandbox(struct sandbox *sandbox)
{
    sandbox->phase = DYING;
    watch_stop(&sandbox->watch);
    fd_drop(&sandbox->link_fd);
    fd_drop(&sandbox->door_fd);
    if (sandbox->init_pidfd < 0) {
        on_init_ended(&sandbox->watch, 0);
        return;
    }
    syscall(SYS_pidfd_send_signal, sandbox->init_pidfd, SIGKILL, NULL, 0);
    watch_start(&sandbox->watch, sandbox->init_pidfd, EPOLLIN, on_init_ended);
}

static void fail_launch(struct sandbox *sandbox)
{
    sandbox->phase = RUNNING;
    watch_stop(&sandbox->watch);
    if (sandbox->events == NULL)
        kill_sandbox(sandbox);
    else
        sandbox->events->failed(sandbox->owner, &sandbox->reply.error);
}

static bool may_go_on(struct sandbox *sandbox)
{
    if (!sandbox->aside.ok)
        sandbox->reply = sandbox->aside;
    return sandbox->reply.ok && sandbox->events != NULL;
}

static bool hear_init(struct sandbox *sandbox, int *fd)
{
    int fds[PACKET_MAX_FDS];
    if (!packet_receive(sandbox->door_fd, &sandbox->reply, sizeof sandbox->reply, fds))
        return fail_errno(&sandbox->reply.error, "init did not report");
    *fd = fds[0];
    return sandbox->reply.ok;
}

static void start_resize(struct sandbox *sandbox);

static void on_confined(struct watch *watch, uint32_t events)
{
    struct sandbox *sandbox = CONTAINER_OF(watch, struct sandbox, watch);
    OWNED_FD none = -1;
    if (!hear_init(sandbox, &none)) {
        fail_launch(sandbox);
        return;
    }

    /* That was all that init may ever say here. Kernels still need the other direction. */
    watch_stop(watch);
    shutdown(sandbox->door_fd, SHUT_RD);
    sandbox->phase = RUNNING;
    if (sandbox->owes_resize)
        start_resize(sandbox);
}

static void on_born(struct watch *watch, uint32_t events)
{
    struct sandbox *sandbox = CONTAINER_OF(watch, struct sandbox, watch);
    if (!hear_init(sandbox, &sandbox->init_pidfd) || !may_go_on(sandbox)) {
        fail_launch(sandbox);
        return;
    }
    sandbox->phase = CONFINING;
    watch_start(watch, sandbox->door_fd, EPOLLIN, on_confined);
    sandbox->events->started(sandbox->owner, fd_take(&sandbox->link_fd));
}

static bool open_pair(int type, int *ours, int *theirs, struct error *err)
{
    return socket_pair(type | SOCK_NONBLOCK, ours, theirs) ||
           fail_errno(err, "cannot create a socket pair");
}

static void launch(struct job *job)
{
    struct sandbox *sandbox = CONTAINER_OF(job, struct sandbox, job);
    struct error *err = &sandbox->reply.error;
    struct launch_request request = launch_request_for(sandbox);
    int fds[REQUEST_FIRST_CGROUP_FD + CGROUP_MAX_FDS] = { -1, -1, -1, -1, -1, -1 };

    bool ok = cgroup_open_joins(cgroups, sandbox->cgroup, fds + REQUEST_FIRST_CGROUP_FD, err) &&
              open_pair(SOCK_STREAM, &sandbox->link_fd, &fds[CREATE_FD_LINK], err) &&
              open_pair(SOCK_SEQPACKET, &sandbox->door_fd, &fds[CREATE_FD_DOOR], err);
    sandbox->reply.ok =
        ok && (packet_send(host.outer.anchors[sandbox->template].launch_fd, &request,
                           sizeof request, fds, fd_count(fds, LENGTH(fds))) ||
               fail_errno(err, "cannot reach the launcher"));
    fd_drop_all(fds, LENGTH(fds));

    /* While the launcher forks. Without them, init is killed before its owner hears of it. */
    sandbox->aside.ok =
        cgroup_set_limits(cgroups, sandbox->cgroup, &sandbox->limits, &sandbox->aside.error);
}

static void on_launched(struct job *job)
{
    struct sandbox *sandbox = CONTAINER_OF(job, struct sandbox, job);
    sandbox->phase = LAUNCHING;
    if (sandbox->reply.ok)
        watch_start(&sandbox->watch, sandbox->door_fd, EPOLLIN, on_born);
    else
        fail_launch(sandbox);
}

static void launch_if_prepared(struct sandbox *sandbox)
{
    if (--sandbox->unprepared > 0)
        return;
    if (may_go_on(sandbox))
        work_submit(LANE_SETUP, &sandbox->job, launch, on_launched);
    else
        fail_launch(sandbox);
}

static void make_cgroups(struct job *job)
{
    struct sandbox *sandbox = CONTAINER_OF(job, struct sandbox, job);
    sandbox->reply.ok = cgroup_create(cgroups, sandbox->cgroup, &sandbox->reply.error);
}

static void on_cgroups_made(struct job *job)
{
    launch_if_prepared(CONTAINER_OF(job, struct sandbox, job));
}

static void make_folders(struct job *job)
{
    struct sandbox *sandbox = CONTAINER_OF(job, struct sandbox, folders_job);
    sandbox->aside.ok = sandbox->make_folders(sandbox->owner, &sandbox->aside.error);
}

static void on_folders_made(struct job *job)
{
    launch_if_prepared(CONTAINER_OF(job, struct sandbox, folders_job));
}

static struct sandbox *create(const char *folder, size_t template,
                              const struct sandbox_limits *limits,
                              const struct sandbox_events *events, void *owner)
{
    struct sandbox *sandbox = xcalloc(1, sizeof *sandbox);
    *sandbox = (struct sandbox){
        .template = template,
        .limits = *limits,
        .link_fd = -1,
        .door_fd = -1,
        .init_pidfd = -1,
        .unprepared = 2,
        .make_folders = events->make_folders,
        .events = events,
        .owner = owner,
    };
    snprintf(sandbox->folder, sizeof sandbox->folder, "%s", folder);

    /* Numbered, because a session's new sandbox can overlap with its dying one. */
    snprintf(sandbox->cgroup, sizeof sandbox->cgroup, "%s-%" PRIu64, sandbox->folder,
             ++host.created);
    work_submit(LANE_SETUP, &sandbox->job, make_cgroups, on_cgroups_made);
    work_submit(LANE_SETUP, &sandbox->folders_job, make_folders, on_folders_made);
    return sandbox;
}

static void spawn_kernel(struct sandbox *sandbox, uint32_t kernel)
{
    spawner_request(host.spawners[sandbox->template], sandbox, kernel);
}

static bool open_spawn_fds(void *owner, int fds[PACKET_MAX_FDS], struct error *err)
{
    const struct sandbox *sandbox = owner;
    for (size_t i = 0; i < PACKET_MAX_FDS; i++)
        fds[i] = -1;
    if (!cgroup_open_joins(cgroups, sandbox->cgroup, fds + REQUEST_FIRST_CGROUP_FD, err))
        return false;
    fds[SPAWN_FD_INIT] = fcntl(sandbox->init_pidfd, F_DUPFD_CLOEXEC, 0);
    fds[SPAWN_FD_DOOR] = fcntl(sandbox->door_fd, F_DUPFD_CLOEXEC, 0);
    if (fds[SPAWN_FD_INIT] >= 0 && fds[SPAWN_FD_DOOR] >= 0)
        return true;
    fd_drop_all(fds, PACKET_MAX_FDS);
    return fail_errno(err, "cannot copy a descriptor");
}

static void on_spawn_failed(void *owner, const struct error *err)
{
    const struct sandbox *sandbox = owner;
    sandbox->events->failed(sandbox->owner, err);
}

static void on_kernel_reaped(void *owner, uint32_t kernel, int wait_status)
{
    const struct sandbox *sandbox = owner;
    sandbox->events->kernel_reaped(sandbox->owner, kernel, wait_status);
}

/* Lowering a limit makes Linux write back and drop the page cache, which can take seconds. */
struct resize {
    struct job job;
    struct sandbox *sandbox; /* NULL once destroyed. */
    char cgroup[sizeof(((struct sandbox *)0)->cgroup)];
    int64_t memory_mb;
    struct launch_request request;
    int launch_fd; /* Borrowed. */
    int init_pidfd;
    bool ok;
    struct error error;
};

static void run_resize(struct job *job)
{
    struct resize *resize = CONTAINER_OF(job, struct resize, job);
    resize->ok = cgroup_set_memory(cgroups, resize->cgroup, resize->memory_mb, &resize->error) &&
                 (packet_send(resize->launch_fd, &resize->request, sizeof resize->request,
                              &resize->init_pidfd, 1) ||
                  fail_errno(&resize->error, "cannot resize /dev/shm"));
    fd_drop(&resize->init_pidfd);
}

static void on_resized(struct job *job)
{
    struct resize *resize = CONTAINER_OF(job, struct resize, job);
    struct sandbox *sandbox = resize->sandbox;
    if (sandbox != NULL) {
        sandbox->resize = NULL;
        if (resize->memory_mb != sandbox->limits.memory_mb + sandbox->twin_mb)
            start_resize(sandbox);
        else if (!resize->ok)
            sandbox->events->failed(sandbox->owner, &resize->error);
    }
    free(resize);
}

static void start_resize(struct sandbox *sandbox)
{
    struct resize *resize = sandbox->resize = xcalloc(1, sizeof *resize);
    *resize = (struct resize){
        .sandbox = sandbox,
        .memory_mb = sandbox->limits.memory_mb + sandbox->twin_mb,
        .request = launch_request_for(sandbox),
        .launch_fd = host.outer.anchors[sandbox->template].launch_fd,
        .init_pidfd = fcntl(sandbox->init_pidfd, F_DUPFD_CLOEXEC, 0),
    };
    resize->request.action = LAUNCH_RESIZE;
    memcpy(resize->cgroup, sandbox->cgroup, sizeof resize->cgroup);
    work_submit(LANE_FILES, &resize->job, run_resize, on_resized);
}

static bool set_limits(struct sandbox *sandbox, const struct sandbox_limits *wanted,
                       struct error *err)
{
    const struct sandbox_limits old = with_twin(sandbox->limits, sandbox->twin_mb);
    const struct sandbox_limits new = with_twin(*wanted, sandbox->twin_mb);
    bool memory_changes = new.memory_mb != old.memory_mb;
    if (memory_changes && !cgroup_try_memory(cgroups, sandbox->cgroup, new.memory_mb, err))
        return false;
    if (!cgroup_set_shares(cgroups, sandbox->cgroup, &old, &new, err))
        return false;
    sandbox->limits = *wanted;
    if (memory_changes && sandbox->phase == CONFINING)
        sandbox->owes_resize = true;
    else if (memory_changes && sandbox->resize == NULL)
        start_resize(sandbox);
    return true;
}

static int64_t make_room(struct sandbox *sandbox, int64_t twin_mb)
{
    const struct sandbox_limits old = with_twin(sandbox->limits, sandbox->twin_mb);
    const struct sandbox_limits new = with_twin(sandbox->limits, twin_mb);
    struct error unused;
    if (twin_mb != sandbox->twin_mb && cgroup_fits(cgroups, sandbox->cgroup, new.memory_mb) &&
        cgroup_set_memory(cgroups, sandbox->cgroup, new.memory_mb, &unused)) {
        (void)cgroup_set_shares(cgroups, sandbox->cgroup, &old, &new, &unused);
        sandbox->twin_mb = twin_mb;
    }
    return sandbox->twin_mb;
}

static void destroy(struct sandbox *sandbox, void (*gone)(void *context), void *context)
{
    spawner_forget(host.spawners[sandbox->template], sandbox);
    if (sandbox->resize != NULL)
        sandbox->resize->sandbox = NULL;
    sandbox->events = NULL;
    sandbox->gone = gone;
    sandbox->gone_context = context;
    if (sandbox->phase >= CONFINING)
        kill_sandbox(sandbox);
}

static void give_way(struct sandbox *sandbox, bool gives_way)
{
    dials_give_way(cgroups, sandbox->cgroup, gives_way);
}

static struct sandbox_usage total_usage(void)
{
    return cgroup_usage(cgroups, ".");
}

static struct sandbox_usage usage(struct sandbox *sandbox)
{
    return cgroup_usage(cgroups, sandbox->cgroup);
}

static int64_t cpu_us(struct sandbox *sandbox)
{
    return cgroup_cpu_us(cgroups, sandbox->cgroup);
}

static const char *identify(struct sandbox *sandbox)
{
    return sandbox->cgroup;
}

static int64_t deleted_bytes(const char *token, dev_t device, bool *evasive)
{
    return deleted_files_measure(cgroups, token, device, evasive);
}

static struct sandbox_refusals refusals(struct sandbox *sandbox)
{
    return dials_refusals(cgroups, sandbox->cgroup);
}

static bool template_is_up(size_t template)
{
    return spawner_is_up(host.spawners[template]);
}

static bool exhausted(void)
{
    return cgroup_memory_short(cgroups, ADMISSION_BYTES);
}

static const char *const *layers(void)
{
    static const char *names[] = {
        "namespaces", "read_only_root", "no_network", "no_capabilities", "seccomp", NULL, NULL,
        NULL,
    };
    names[5] = cgroups->v2 ? "cgroup_v2" : "cgroup_v1";
    names[6] = landlock_version() > 0 ? "landlock" : NULL;
    return names;
}

static const struct backend backend = {
    .name = "namespaces",
    .create = create,
    .spawn_kernel = spawn_kernel,
    .set_limits = set_limits,
    .make_room = make_room,
    .give_way = give_way,
    .usage = usage,
    .total_usage = total_usage,
    .cpu_us = cpu_us,
    .identify = identify,
    .deleted_bytes = deleted_bytes,
    .refusals = refusals,
    .destroy = destroy,
    .template_is_up = template_is_up,
    .exhausted = exhausted,
    .layers = layers,
};

const struct backend *namespaces_start(const struct namespaces_config *config, struct error *err)
{
    host.config = *config;
    if (!outer_start(&host.outer, config, err))
        return NULL;

    const struct spawner_events events = { open_spawn_fds, on_spawn_failed, on_kernel_reaped,
                                           config->lost };
    const struct timeval patience = { .tv_sec = LAUNCH_PATIENCE_S };
    for (size_t i = 0; i < config->template_count; i++) {
        const struct anchor *anchor = &host.outer.anchors[i];
        setsockopt(anchor->launch_fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
        host.spawners[i] = spawner_start(
            anchor->reports_fd, config->templates[i].isolation == ISOLATION_NAMESPACES, &events);
    }
    return &backend;
}

void namespaces_stop(void)
{
    outer_stop(&host.outer);
}
