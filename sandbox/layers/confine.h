/* The ways into a sandbox, each a sequence of the layers. Any failure must end the process. */
#pragma once

#include <linux/filter.h>
#include <poll.h>
#include <sys/resource.h>

#include "sandbox/control.h"

enum { CONFINE_MAX_DESCRIPTORS = 8192 };

/* For PID 1 of a new PID namespace: makes the sandbox. `cgroup_fds` ends at the first -1. */
bool confine_init(const struct launch_request *request, const int *cgroup_fds,
                  const struct sock_fprog *filter, struct error *err);

/*
 * For a process just forked into init's PID namespace, in three parts. The second waits for this
 * event on the door. Before the third, the caller must close every descriptor that user code may
 * not have: it never execs, so O_CLOEXEC is no help.
 */
enum { CONFINE_INIT_IS_READY = POLLRDHUP };
bool confine_kernel_begin(const int *fds, struct error *err);
bool confine_kernel_enter(const int *fds, struct error *err);
bool confine_kernel_seal(const struct sock_fprog *filter, struct error *err);

/*
 * For gVisor. The first two make a sandbox for runsc, in which it has the rights to confine itself,
 * and between them the caller can still change the mounts. The third is for init, inside gVisor.
 */
bool confine_keeper_enter(const struct launch_request *request, const int *cgroup_fds,
                          struct error *err);
bool confine_keeper_seal(struct error *err);
bool confine_gvisor_init(const struct sock_fprog *filter, struct error *err);

/* For a child of init that has closed init's descriptors: adds what init itself goes without. */
bool confine_command(struct error *err);

/* As far as the hard limit allows. For limits that the process could raise again anyway. */
void confine_soft_limit(int resource, rlim_t value);
