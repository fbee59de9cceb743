/* Making sandboxes: from a template, from a snapshot, or as forks of another. */
#include "server/e2b/control.h"
#include "server/limits/limits.h"
#include "server/session/fork.h"
#include "server/store/receipts.h"

const char *create_template_named(const char *name)
{
    const struct template *own = templates_find(name);
    if (own != NULL)
        return own->name;
    return slice_has_word(slice_of("base code-interpreter-v1"), ' ', slice_of(name))
               ? TEMPLATE_DEFAULT
               : NULL;
}

json_t *create_read_size(const struct fields *fields)
{
    int64_t cpus = 0;
    int64_t memory_mb = 0;
    if (!fields_whole(fields, "cpuCount", 1, (int64_t)limits.max_cpus, &cpus) ||
        !fields_whole(fields, "memoryMB", LEAST_MEMORY_MB, limits.max_memory_mb, &memory_mb))
        return NULL;
    return json_pack("{s:o*, s:o*}", "cpus", cpus != 0 ? json_integer(cpus) : NULL, "memory_mb",
                     memory_mb != 0 ? json_integer(memory_mb) : NULL);
}

/* What a sandbox has beside its settings. */
struct terms {
    struct notes notes;
    enum expiry expiry;
    int64_t retention_s;
};

/* Turns a session that is still opening into a sandbox. */
static void adopt(struct session *session, const struct terms *terms)
{
    OWNED_JSON env = json_pack("{s:s, s:s, s:s}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID",
                               session->id, "E2B_TEMPLATE_ID", terms->notes.template);
    session_add_env(session, env);
    sandbox_annotate(session, &terms->notes);
    lease_retain(session, terms->retention_s, NULL);
    lease_set(session, sandbox_deadline_ms(terms->notes.timeout_s), terms->expiry, NULL);
}

/* Create */

static bool read_terms(const struct fields *fields, struct terms *terms)
{
    struct notes *notes = &terms->notes;
    struct fields resume = { NULL, "autoResume.", fields->err };
    bool pauses = false;
    bool memory = true;
    if (!fields_text(fields, "templateID", &notes->template) ||
        !lifetime_read_timeout(fields, &notes->timeout_s) ||
        !lifetime_read_retention(fields, &terms->retention_s) ||
        !fields_flag(fields, "autoPause", &pauses) ||
        !fields_flag(fields, "autoPauseMemory", &memory) ||
        !fields_object(fields, "autoResume", &resume.object) ||
        !fields_flag(&resume, "enabled", &notes->auto_resume))
        return false;
    terms->expiry = !pauses ? EXPIRY_ENDS : memory ? EXPIRY_PAUSES : EXPIRY_PAUSES_FILES_ONLY;
    return memory || !notes->auto_resume ||
           fail(fields->err, ERROR_INVALID_REQUEST, "`autoResume` needs `autoPauseMemory`");
}

static bool read_settings(const struct fields *fields, const char *template,
                          struct settings *settings)
{
    json_t *env = NULL;
    json_t *metadata = NULL;
    OWNED_JSON size = create_read_size(fields);
    if (size == NULL || !fields_object(fields, "envVars", &env) ||
        !fields_object(fields, "metadata", &metadata))
        return false;
    /* Even an empty one, so that a snapshot's hosts are not inherited. */
    OWNED_JSON network = network_read(json_object_get(fields->object, "network"), fields->err);
    if (network == NULL)
        return false;
    OWNED_JSON chosen = json_pack("{s:s*, s:O*, s:O*, s:O, s:O}", "template", template, "env", env,
                                  "metadata", metadata, "limits", size, "network", network);
    json_object_clear(settings->metadata); /* A snapshot's are about the snapshot. */
    return settings_apply(settings, chosen, SETTINGS_CREATE, fields->err);
}

static struct session *open_session(const char *tenant, const char *by, const char *name,
                                    const struct fields *fields)
{
    const char *template = create_template_named(name);
    struct session *snapshot = template == NULL ? snapshots_find(tenant, name) : NULL;
    if (template == NULL && snapshot == NULL) {
        error_set(fields->err, ERROR_SESSION_NOT_FOUND,
                  "template \"%.100s\" not found: it is neither a snapshot of yours nor one of "
                  "the server's templates, which GET /v1/templates lists",
                  name);
        return NULL;
    }
    OWNED_SETTINGS settings =
        snapshot != NULL ? settings_copy(&snapshot->settings) : settings_default();
    if (!read_settings(fields, template, &settings))
        return NULL;
    return snapshot != NULL ? fork_begin(snapshot, by, &settings, 1, 0, fields->err)
                            : session_create(tenant, by, &settings, false, fields->err);
}

static struct session *make(const struct request *request, struct error *err)
{
    const struct fields fields = { request->json, "", err };
    struct terms terms = { .notes = { .template = "base",
                                      .timeout_s = SANDBOX_DEFAULT_TIMEOUT_S } };
    if (!offline_check_create(&fields) || !read_terms(&fields, &terms))
        return NULL;
    struct session *session =
        open_session(request->tenant, request_actor(request), terms.notes.template, &fields);
    if (session != NULL)
        adopt(session, &terms);
    return session;
}

/* A key counts only while the sandbox that it made lasts. */
static struct session *make_once(const struct request *request, const char *key, struct error *err)
{
    struct receipt receipt = { 0 };
    OWNED_STRING subject = xasprintf("e2b idempotency key\n%s\n%s", request->tenant, key);
    keys_sign(slice_of(subject), receipt.key);
    struct session *sandbox =
        receipts_find(&receipt) ? session_find(request->tenant, receipt.session, err) : NULL;
    if (sandbox != NULL && strcmp(receipt.fingerprint, request->body_digest) != 0) {
        error_set(err, ERROR_IDEMPOTENCY,
                  "that Idempotency-Key has made a sandbox from a different request");
        return NULL;
    }
    if (sandbox == NULL && receipts_check_room(err) && (sandbox = make(request, err)) != NULL) {
        memcpy(receipt.fingerprint, request->body_digest, sizeof receipt.fingerprint);
        memcpy(receipt.session, sandbox->id, sizeof receipt.session);
        receipts_keep(&receipt);
    }
    return sandbox;
}

static void introduce(struct request *request, struct session *sandbox)
{
    reply_json(request, 201, inventory_introduce(sandbox));
}

void create_sandbox(struct request *request, struct session *sandbox)
{
    struct error err;
    const char *key = request_header(request, "Idempotency-Key");
    sandbox = key != NULL && key[0] != '\0' ? make_once(request, key, &err) : make(request, &err);
    if (sandbox != NULL)
        session_wait_open(sandbox, later_handle(request, sandbox, introduce));
    else
        reply_error(request, &err);
}

/* Fork */

/* A fork may have waited long for its parent's cell, so its time starts again now. */
static void start_forks(struct request *request, struct session *first)
{
    json_t *forks = json_array();
    list_for_each (session, sessions_all(), struct session, node) {
        if (strcmp(session->fork_id, first->id) != 0)
            continue;
        sandbox_renew(session, sandbox_notes(session).timeout_s, NULL);
        json_array_append_new(forks, json_pack("{s:o}", "sandbox", inventory_introduce(session)));
    }
    reply_json(request, 201, forks);
}

void create_forks(struct request *request, struct session *sandbox)
{
    struct error err;
    const struct fields fields = { request->json, "", &err };
    struct terms terms = { sandbox_notes(sandbox), sandbox->lease.expiry,
                           sandbox->lease.retention_s };
    terms.notes.timeout_s = SANDBOX_DEFAULT_TIMEOUT_S;
    int64_t count = 1;
    struct session *first = NULL;
    if (lifetime_read_timeout(&fields, &terms.notes.timeout_s) &&
        fields_whole(&fields, "count", 1, limits.max_fork_count, &count))
        first =
            fork_begin(sandbox, request_actor(request), &sandbox->settings, (size_t)count, 0, &err);
    if (first == NULL) {
        reply_error(request, &err);
        return;
    }
    list_for_each (session, sessions_all(), struct session, node)
        if (strcmp(session->fork_id, first->id) == 0)
            adopt(session, &terms);
    session_wait_open(first, later_handle(request, first, start_forks));
}
