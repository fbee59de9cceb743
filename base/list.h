/* A circular list whose nodes live inside their items. A head or lone node points at itself. */
#pragma once

#include <stdbool.h>

#include "base/alloc.h"

struct list {
    struct list *next, *previous;
};

static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_append(struct list *list, struct list *node)
{
    *node = (struct list){ list, list->previous };
    list->previous->next = node;
    list->previous = node;
}

/* Harmless to repeat. */
static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

/* To the end of `list`. */
static inline void list_move_all(struct list *list, struct list *from)
{
    while (!list_empty(from)) {
        struct list *node = from->next;
        list_remove(node);
        list_append(list, node);
    }
}

static inline void *list_item(const struct list *list, struct list *node, size_t offset)
{
    return node == list ? NULL : (char *)node - offset;
}

/* NULL if there is none. */
#define list_first(list, type, member)                                                             \
    ((type *)list_item(list, (list)->next, offsetof(type, member)))
#define list_last(list, type, member)                                                              \
    ((type *)list_item(list, (list)->previous, offsetof(type, member)))
#define list_after(list, item, type, member)                                                       \
    ((item) == NULL ? NULL : (type *)list_item(list, (item)->member.next, offsetof(type, member)))

/* The body may remove and free `item`, and no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): a type and a declared name cannot have them
#define list_for_each(item, list, type, member)                                                    \
    for (type *item = list_first(list, type, member),                                              \
              *item##_next = list_after(list, item, type, member);                                 \
         item != NULL; item = item##_next, item##_next = list_after(list, item, type, member))
// NOLINTEND(bugprone-macro-parentheses)
