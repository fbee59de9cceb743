/* A snapshot is a fork that stays paused. A sandbox that is made from it is a fork of that. */
#include "server/e2b/control.h"
#include "server/e2b/divert.h"
#include "server/session/fork.h"

enum { NAME_MAX_BYTES = 256 };

char *snapshots_with_tag(const char *name)
{
    return xasprintf("%s%s", name, strchr(name, ':') != NULL ? "" : ":default");
}

/* NULL unless the session is a snapshot that is ready. */
static const char *id_of(const struct session *session)
{
    bool may_be = session->phase == SESSION_OPEN && session->parent_id[0] != '\0';
    return may_be ? sandbox_notes(session).snapshot : NULL;
}

static bool has_id(const struct session *session, const char *tenant, const char *id)
{
    const char *own = strcmp(session->tenant, tenant) == 0 ? id_of(session) : NULL;
    return own != NULL && strcmp(own, id) == 0;
}

/* The newest, since the server may have died before it had deleted one that was replaced. */
struct session *snapshots_find(const char *tenant, const char *reference)
{
    OWNED_STRING id = snapshots_with_tag(reference);
    struct session *found = NULL;
    list_for_each (session, sessions_all(), struct session, node)
        if (has_id(session, tenant, id))
            found = session;
    return found;
}

static bool is_named(const struct session *snapshot)
{
    return strncmp(sandbox_notes(snapshot).snapshot, snapshot->id, SESSION_ID_DIGITS) != 0;
}

static json_t *describe(const struct session *snapshot)
{
    const char *id = sandbox_notes(snapshot).snapshot;
    return json_pack("{s:s, s:[s*]}", "snapshotID", id, "names", is_named(snapshot) ? id : NULL);
}

static void retire(const char *tenant, const char *id, int64_t serial)
{
    list_for_each (session, sessions_all(), struct session, node)
        if (session->serial < serial && has_id(session, tenant, id))
            session_end(session, BY_SERVER, "a newer snapshot took its name", 0, NULL);
}

static int64_t find_serial(const char *tenant, const char *id)
{
    const struct session *snapshot = snapshots_find(tenant, id);
    return snapshot != NULL ? snapshot->serial : 0;
}

static const char *name_of(const struct session *session)
{
    return sandbox_notes(session).snapshot;
}

const struct directory snapshot_directory = { "e2b snapshot", find_serial, name_of, retire };

static void end_earlier(const struct session *snapshot)
{
    retire(snapshot->tenant, name_of(snapshot), snapshot->serial);
    cluster_retire(&snapshot_directory, snapshot->tenant, name_of(snapshot), snapshot->serial);
}

/* Only once it is safely stored does it replace one of the same name. */
static void publish(struct request *request, struct session *snapshot)
{
    if (snapshot->phase == SESSION_OPEN && is_named(snapshot))
        end_earlier(snapshot);
    reply_json(request, 201, describe(snapshot));
}

static bool check_name(const char *name, struct error *err)
{
    if (name == NULL)
        return true;
    if (name[0] == '\0' || strlen(name) > NAME_MAX_BYTES)
        return fail(err, ERROR_INVALID_REQUEST, "`name` must have 1 to %d bytes", NAME_MAX_BYTES);
    return create_template_named(name) == NULL ||
           fail(err, ERROR_CONFLICT, "`name`: \"%s\" is a template of this server's", name);
}

static struct session *take(struct session *sandbox, const char *by, const struct fields *fields)
{
    const char *name = NULL;
    bool memory = true;
    if (!fields_text(fields, "name", &name) || !check_name(name, fields->err) ||
        !fields_flag(fields, "memory", &memory))
        return NULL;

    OWNED_SETTINGS settings = settings_copy(&sandbox->settings);
    json_object_clear(settings.metadata);
    settings.max_lifetime_s = 0;
    struct session *snapshot = fork_begin(
        sandbox, by, &settings, 1, FORK_PAUSED | (memory ? 0 : FORK_FILES_ONLY), fields->err);
    if (snapshot == NULL)
        return NULL;
    OWNED_STRING id = snapshots_with_tag(name != NULL ? name : snapshot->id);
    json_object_set_new(snapshot->settings.metadata, "e2b_snapshot", json_string(id));
    sandbox_annotate(snapshot, &(struct notes){ sandbox_notes(sandbox).template, .snapshot = id });
    return snapshot;
}

void snapshots_create(struct request *request, struct session *sandbox)
{
    struct error err;
    struct session *snapshot =
        take(sandbox, request_actor(request), &(struct fields){ request->json, "", &err });
    if (snapshot != NULL)
        session_wait_open(snapshot, later_handle(request, snapshot, publish));
    else
        reply_error(request, &err);
}

/* A name without a tag stands for all of its tags. */
static bool passes(const struct session *session, const void *query)
{
    const char *id = id_of(session);
    const char *source = query_get(query, "sandboxID");
    const char *name = query_get(query, "name");
    return id != NULL && (source == NULL || strcmp(source, session->parent_id) == 0) &&
           (name == NULL || strcmp(name, id) == 0 ||
            slice_is((struct slice){ id, strcspn(id, ":") }, name));
}

void snapshots_list(struct request *request, struct session *sandbox)
{
    inventory_reply_page(request, passes, &request->query, describe);
}

void snapshots_delete(struct request *request, struct session *sandbox)
{
    struct session *snapshot = snapshots_find(request->tenant, request->name);
    if (create_template_named(request->name) != NULL) {
        reply_failure(request, ERROR_UNSUPPORTED,
                      "warmcell does not support deleting the operator's templates");
    } else if (snapshot == NULL) {
        reply_failure(request, ERROR_SESSION_NOT_FOUND, "you have no snapshot with that id");
    } else {
        end_earlier(snapshot);
        session_end(snapshot, request_actor(request), "it was deleted", 0,
                    later_reply(request, snapshot, NULL));
    }
}

void snapshots_check_template(struct request *request, struct session *sandbox)
{
    if (create_template_named(request->name) != NULL ||
        snapshots_find(request->tenant, request->name) != NULL)
        reply_json(request, 200,
                   json_pack("{s:s, s:b}", "templateID", request->name, "public", false));
    else
        reply_failure(request, ERROR_SESSION_NOT_FOUND, "no template or snapshot has that name");
}
