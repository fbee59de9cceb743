/* Forking a session. */
#include "server/api/idempotency.h"
#include "server/api/rest.h"
#include "server/limits/limits.h"
#include "server/session/fork.h"

struct pending {
    struct waiter waiter;
    struct request *request;
    char fork_id[SESSION_ID_DIGITS + 1];
};

static bool is_of_fork(const struct session *session, const struct request *request,
                       const char *fork_id)
{
    return strcmp(session->fork_id, fork_id) == 0 && strcmp(session->tenant, request->tenant) == 0;
}

static void answer(struct request *request, const char *fork_id)
{
    OWNED_JSON children = json_array();
    list_for_each (session, sessions_all(), struct session, node)
        if (is_of_fork(session, request, fork_id))
            json_array_append_new(children, sessions_describe(session));
    if (json_array_size(children) > 0)
        reply_json(request, 201, json_pack("{s:O}", "sessions", children));
    else
        reply_failure(request, ERROR_SESSION_ENDED, "the sessions of that fork have all ended");
}

static void on_opened(struct waiter *waiter, const struct error *err)
{
    struct pending *pending = CONTAINER_OF(waiter, struct pending, waiter);
    if (err == NULL) {
        answer(pending->request, pending->fork_id);
    } else {
        idempotency_forget(pending->request);
        reply_error(pending->request, err);
    }
    free(pending);
}

static void answer_when_open(struct request *request, struct session *first)
{
    struct pending *pending = xcalloc(1, sizeof *pending);
    *pending = (struct pending){ .waiter.done = on_opened, .request = request };
    memcpy(pending->fork_id, first->id, sizeof pending->fork_id);
    session_wait_open(first, &pending->waiter);
}

bool forks_repeat(struct request *request, const char *fork_id)
{
    struct error err;
    struct session *first = session_find(request->tenant, fork_id, &err);
    if (first != NULL)
        answer_when_open(request, first);
    else if (err.kind == ERROR_SESSION_ENDED)
        answer(request, fork_id);
    return first != NULL || err.kind == ERROR_SESSION_ENDED;
}

/* A child inherits its parent's network, and would keep it after the parent's was withdrawn. */
static bool check_network(const struct request *request, const struct settings *settings,
                          struct error *err)
{
    OWNED_JSON description = settings_describe(settings, false);
    const char *name;
    json_t *granted;
    json_object_foreach (json_object_get(description, "network"), name, granted)
        if (json_array_size(granted) > 0 && !permit_allows(&request->permit, MAY_NETWORK))
            return fail(err, ERROR_FORBIDDEN,
                        "a narrow key may not fork a session that has `network.%s`", name);
    return true;
}

static bool read_fork(const struct request *request, struct settings *settings, int64_t *count,
                      struct error *err)
{
    OWNED_JSON changes = json_copy(request->json);
    json_object_del(changes, "count");
    free(string_take(&settings->name));
    if (!fields_whole(&(struct fields){ request->json, "", err }, "count", 1, limits.max_fork_count,
                      count) ||
        !settings_apply(settings, changes, SETTINGS_CREATE, err) ||
        !check_network(request, settings, err))
        return false;
    if (settings->name == NULL)
        return true;
    if (*count > 1)
        return fail(err, ERROR_INVALID_REQUEST,
                    "a `name` is for one session, so `count` must be 1");
    return session_find_named(request->tenant, settings->name) == NULL ||
           fail(err, ERROR_CONFLICT,
                "you have a session with that `name`; delete it, or choose another");
}

void forks_create(struct request *request, struct session *session)
{
    struct error err;
    int64_t count = 1;
    OWNED_SETTINGS settings = settings_copy(&session->settings);
    struct session *first =
        read_fork(request, &settings, &count, &err)
            ? fork_begin(session, request_actor(request), &settings, (size_t)count, 0, &err)
            : NULL;
    if (first == NULL) {
        reply_error(request, &err);
        return;
    }
    idempotency_record(request, REPEAT_FORK, first->id, NULL);
    answer_when_open(request, first);
}
