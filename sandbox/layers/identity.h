/* User namespaces and capabilities. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define CAPABILITY(number) (UINT64_C(1) << (number))

/* For good, with its groups. */
bool identity_leave_root(uid_t uid, gid_t gid, struct error *err);

/*
 * Enters a new user namespace, and any others in `clone_flags`, where the caller is SANDBOX_ID and
 * has every capability. Needs a single thread. Failure leaves errno set.
 */
bool identity_enter_namespace(int clone_flags, struct error *err);

/* The same, but the caller is that namespace's root, as runsc must be. */
bool identity_enter_as_root(int clone_flags, struct error *err);

/* Lets these capabilities outlive an exec, which would otherwise clear them all. */
bool identity_pass_on(uint64_t capabilities, struct error *err);

/* Gives up every other capability, from every set, and any way of gaining one. */
bool identity_keep_only(uint64_t capabilities, struct error *err);
