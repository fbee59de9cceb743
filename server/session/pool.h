/* Sessions made in advance, each with its final id and a kernel that has run an empty cell. */
#pragma once

#include "server/session/session.h"

/* Even a pool of none makes one session of each template, to prove that it can be done. */
void pool_start(struct waiter *proven);
void pool_stop(void);

/* The caller gets the pool's reference. NULL if none is ready. */
struct session *pool_claim(const char *template);

size_t pool_ready(const struct template *template);

/*
 * gVisor has no template process to watch, so the pool's last try is what tells. A session that did
 * not start only prompts a try, since it may have brought that on itself.
 */
bool pool_can_start(const struct template *template);
void pool_doubt(const struct template *template);
