#include "server/session/directory.h"

#include <search.h>
#include <sys/param.h>

static struct {
    void *by_id;   /* Every one that has a tenant and is still referenced. */
    void *by_name; /* Those of `all` that have a name. */
    struct list all;
    int64_t last_serial;
} sessions = { .all = { &sessions.all, &sessions.all } };

const struct list *sessions_all(void)
{
    return &sessions.all;
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

struct session *directory_look_up(const char *id)
{
    struct session **slot = tfind(id, &sessions.by_id, compare_ids);
    return slot != NULL ? *slot : NULL;
}

static int compare_names(const void *a, const void *b)
{
    const struct session *first = a;
    const struct session *second = b;
    int order = strcmp(first->tenant, second->tenant);
    return order != 0 ? order : strcmp(first->settings.name, second->settings.name);
}

void directory_take_name(struct session *session)
{
    if (session->settings.name != NULL)
        tsearch(session, &sessions.by_name, compare_names);
}

struct session *session_find_named(const char *tenant, const char *name)
{
    const struct session key = { .tenant = (char *)tenant, .settings.name = (char *)name };
    struct session **slot = tfind(&key, &sessions.by_name, compare_names);
    return slot != NULL ? *slot : NULL;
}

void directory_add(struct session *session, const char *tenant, int64_t created_ms)
{
    session->tenant = xstrdup(tenant);
    session->account = session->events.charge.account = budget_account(tenant);
    session->created_ms = session->last_used_ms = created_ms;
    session->serial = sessions.last_serial = MAX(sessions.last_serial + 1, created_ms * 1000);
    list_append(&sessions.all, &session->node);
    tsearch(session, &sessions.by_id, compare_ids);
    tally_touch(session);
}

void directory_sort_in(struct session *session)
{
    list_remove(&session->node);
    struct list *before = sessions.all.previous;
    while (before != &sessions.all &&
           CONTAINER_OF(before, struct session, node)->serial > session->serial)
        before = before->previous;
    list_append(before->next, &session->node);
    sessions.last_serial = MAX(sessions.last_serial, session->serial);
}

void directory_unlist(struct session *session)
{
    const char *name = session->settings.name;
    list_remove(&session->node);
    tally_touch(session);
    if (name != NULL && session_find_named(session->tenant, name) == session)
        tdelete(session, &sessions.by_name, compare_names);
}

void directory_forget(struct session *session)
{
    tdelete(session, &sessions.by_id, compare_ids);
    tally_forget(session);
}
