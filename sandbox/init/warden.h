/*
 * Holds a sandbox's processes to its limits where no cgroup can tell them apart, as under gVisor.
 * It is a kindness and not a defence: whatever gets past it loses the whole sandbox to the cgroup.
 */
#pragma once

#include "sandbox/link.h"

/* `fields` are those of a LIMITS. False if they are malformed. The first puts it on duty. */
bool warden_set_limits(struct link *link, struct wire *fields);
bool warden_is_on_duty(void);
