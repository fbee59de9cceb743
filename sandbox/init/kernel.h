/* Init's side of the kernels. User code can forge anything that a kernel says. */
#pragma once

#include <sys/types.h>

#include "sandbox/link.h"
#include "sandbox/protocol.h"

struct kernel;

/* Takes the descriptors, and tells the server. `inherited_bytes` are the template's. */
void kernel_adopt(struct link *link, const struct kernel_hello *hello, const int *fds,
                  int64_t inherited_bytes);

/* By its own stream or by that of its running cell. NULL if there is none. */
struct kernel *kernel_find(uint32_t stream);

/* Of a kernel or a twin. */
bool kernel_has_pid(pid_t pid);

/* A CONFIGURE, TWIN, STOP, FLOW, or an INPUT after its first field. False for any other. */
bool kernel_obey(struct kernel *kernel, unsigned type, struct wire *fields);

/* `fields` are those of an EXECUTE after the first. False if they are malformed or out of turn. */
bool kernel_execute(struct kernel *kernel, uint32_t stream, struct wire *fields);

/* As MESSAGE_TWIN, MESSAGE_END_KERNEL, MESSAGE_KERNEL_REAPED and MESSAGE_WAKE_TWIN ask. */
void kernel_set_twin(struct kernel *kernel, bool wanted);
void kernel_end(struct link *link, uint32_t stream);
void kernel_was_reaped(struct link *link, uint32_t stream, int wait_status);
void kernel_wake_twin(struct link *link, uint32_t stream, uint32_t former_stream);

/* Ends its running cell and tells the server. The caller may not use it again. */
void kernel_ended(struct kernel *kernel, int wait_status);

/* For any child of init's. A cold kernel is one, and so is one that was once a twin. */
void kernel_child_ended(pid_t pid, int wait_status);

/* Reads again from those that had to wait for the link. */
void kernels_resume(void);

void kernels_kill_background(void);
