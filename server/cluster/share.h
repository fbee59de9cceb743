/* How keys travel. A change made through the API is sent at once, ahead of the news. */
#pragma once

#include "server/routing/router.h"

/*
 * Changes are signed with the admin key. Otherwise whoever came by a dead node's address could give
 * itself a key, in its news or with the proof that it is sent. A replay changes nothing.
 */
json_t *share_seal(json_t *changes);

/* The changes, borrowed, or NULL if the seal is not ours. Safe on any thread. */
json_t *share_unseal(const json_t *sealed);

route_handler share_answer;
