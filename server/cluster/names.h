/*
 * Finding which node has a name. Every node that answers is asked. For one that does not, we go by
 * marks: a bit for each name that it has had, which names may share.
 */
#pragma once

#include "server/cluster/cluster.h"
#include "server/cluster/round.h"

struct lookup {
    const struct directory *directory;
    const char *tenant, *name;
    void (*done)(struct lookup *lookup); /* Never called from within names_look_up. */

    /* The result. With a `doubt`, the name must not be taken for free. */
    struct node *holder;
    bool in_doubt;
    struct error doubt;

    struct round round;
    struct list claim;
    struct timer turn;
    void (*granted)(struct lookup *lookup);
};

void names_look_up(struct lookup *lookup);

/* The node through which every create of that name goes, so that two cannot both succeed. */
struct node *names_home(const struct lookup *lookup);

/* For the home. Calls `granted`, perhaps at once, when no earlier claim has that name. */
void names_claim(struct lookup *lookup, void (*granted)(struct lookup *lookup));

/* Harmless without a claim. */
void names_release(struct lookup *lookup);

/* Notes that the node may have it from now on. */
void names_mark(struct node *node, const struct lookup *lookup);

/* For news.c. The marks of our sessions after *serial, which it moves on; and a node's own. */
json_t *names_describe_marks(int64_t *serial);
void names_adopt_marks(struct node *node, const json_t *marks, bool afresh);

uint64_t names_hash(const char *kind, const char *tenant, const char *name);

route_handler names_answer_find, names_answer_retire;
