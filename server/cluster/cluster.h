/*
 * Several servers that answer as one. Each runs its own sessions, and an id's first digits name its
 * node. A request that lands on another is passed on. The proxy chooses where a session is made,
 * and the engine who the members are. In a server that is alone, all of this does nothing.
 */
#pragma once

#include "server/config/options.h"
#include "server/routing/router.h"

/* Before the state folder is entered. `url` is where this server listens. */
bool cluster_configure(const struct options *options, const char *url, struct error *err);

/* Once the sessions and keys have been loaded. */
bool cluster_start(bool has_token, struct error *err);

/* Whether it has the keys of every node that answers. Until then it refuses clients. */
bool cluster_has_caught_up(void);
bool cluster_is_on(void);

/* Whether a client's request is being passed on to another node. */
bool cluster_is_forwarding(void);

/* For what nodes ask each other. */
extern const struct door cluster_door;

/* A kind of thing that is known by a name, which does not say where it is. */
struct directory {
    const char *kind;

    /* Above 0 if this node has it, and then higher for a newer one. -1 if too busy to look. */
    int64_t (*find)(const char *tenant, const char *name);

    /* Optional. What a session is called here, or NULL. With it, a dead node hides only its own. */
    const char *(*name_of)(const struct session *session);

    /* Only where the newest of a name replaces the rest: ends those before `serial`. */
    void (*retire)(const char *tenant, const char *name, int64_t serial);
};

/* Ends with NULL. */
extern const struct directory *const directories[];
extern const struct directory session_directory;

/*
 * Where a request belongs:
 *
 *     id                   on the node that the id names
 *     name                 on the node that has it, or else here
 *     creates              where its Idempotency-Key was first used, or else here
 *     name, creates        on the node that has it, or else here, one create at a time
 *     name, creates, id    on the id's node, unless another has the name
 */
struct whereabouts {
    const char *id;
    const struct directory *directory;
    const char *name;
    bool creates;
    error_wording *refuse; /* Optional, for when that node is down. It can read request->json. */
};

/* For a door's `divert`. True if it has taken the request, to pass it on or to resume it. */
bool cluster_divert(struct request *request, const struct whereabouts *to);

/* For a door's `divert_unread`, by a name of no tenant's. If no node has it, `unknown` is sent. */
bool cluster_divert_unread(struct request *request, const struct directory *directory,
                           const char *name, const struct error *unknown);

/* Whether the client has chosen a node, with a header. */
bool cluster_node_is_chosen(const struct request *request);

/* A list of sessions, in the order of their serials. It takes the parameter `limit`. */
struct list_shape {
    const char *cursor; /* The parameter that takes a serial, or NULL if there are no pages. */
    int64_t usual_limit;

    /* `next` is NULL on the last page. `missing` has the ids of the nodes that did not answer. */
    void (*reply)(struct request *request, json_t *items, const char *next, json_t *missing);
};

/* For a door's `divert`. Has every node run the handler, and merges what they list. */
bool cluster_gather(struct request *request, const struct list_shape *shape, bool descending);

/* For that handler. The second replies, and takes `items`, only if it is one node's part. */
void cluster_mark_item(const struct request *request, json_t *item, int64_t serial);
bool cluster_reply_part(struct request *request, json_t *items, bool has_more);

/* Tells the waiter, perhaps at once, when every node that answers knows of that key's change. */
void cluster_share_key(const char *id, struct waiter *waiter);

/* Neither waits. For a handler: has the other nodes handle this request too. */
void cluster_repeat(const struct request *request);
void cluster_retire(const struct directory *directory, const char *tenant, const char *name,
                    int64_t serial);
