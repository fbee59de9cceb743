/* The cluster's members, from a file that the operator's engine keeps up to date. */
#pragma once

#include "server/session/session.h"

enum { NODES_MOST = 256 };

/* One that leaves the file stays allocated, so a pointer is good for ever. */
struct node {
    char id[SESSION_NODE_DIGITS + 1];
    char *url; /* NULL while the file has none for it. */
    bool is_member;
    struct list link;

    /* As last heard. */
    unsigned silences;   /* How many polls in a row have timed out. */
    struct poll *poll;   /* See news.c. */
    struct marks *marks; /* See names.c. NULL until it has been heard from. */
};

/* NULL in a server that is alone. */
extern struct node *this_node;

extern struct list nodes_known;

#define nodes_for_each(item)                                                                       \
    list_for_each (item, &nodes_known, struct node, link)                                          \
        if ((item)->is_member)

/* `id` is as the operator wrote it. */
bool nodes_open(const char *path, const char *id, const char *own_url, struct error *err);

/* Lines of `ID [URL]`. Changes nothing unless all is well. */
bool nodes_parse(struct slice text, struct error *err);

/* From now on the file is read every second. */
void nodes_follow(void);

/* The member with that id, which may lack its leading zeros. Or NULL. */
struct node *nodes_find(struct slice id);

/* The member that a session's id names, with or without a UUID's dashes. Or NULL. */
struct node *nodes_owner(const char *id);

/*
 * The same on every node that has the same file. A new member takes only its share. One with no
 * address is not `running`.
 */
struct node *nodes_choose_by_hash(uint64_t hash, bool only_running);

/* Returns false. */
bool nodes_fail_down(const struct node *node, struct error *err);
