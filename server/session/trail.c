#include "server/session/trail.h"

#include <stdio.h>

#include "server/session/session.h"
#include "server/session/statistics.h"

void trail_note(const struct session *session, const char *by, const char *action, json_t *detail)
{
    audit_record(&(struct deed){ action, by, session->tenant, session->id, .detail = detail });
}

/* What it may do and use. The other settings are its client's own words, and may be secret. */
static json_t *describe_policy(const struct session *session)
{
    OWNED_JSON all = settings_describe(&session->settings, false);
    return json_pack("{s:O, s:O}", "network", json_object_get(all, "network"), "limits",
                     json_object_get(all, "limits"));
}

void trail_stopped(const struct session *session, const char *outcome, const char *reason)
{
    if (session->tenant == NULL)
        return;
    statistics.sandbox_stops++;
    audit_record(&(struct deed){ "sandbox.stop", BY_SERVER, session->tenant, session->id,
                                 .outcome = outcome,
                                 .detail = json_pack("{s:s}", "reason", reason) });
}

void trail_created(const struct session *session, const char *by)
{
    json_t *detail = describe_policy(session);
    json_object_set_new(detail, "template", json_string(session->settings.template));
    if (session->parent_id[0] != '\0')
        json_object_set_new(detail, "parent", json_string(session->parent_id));
    trail_note(session, by, "session.create", detail);
}

void trail_changed(const struct session *session, const char *by, json_t *fields)
{
    json_t *detail = describe_policy(session);
    json_object_set_new(detail, "fields", fields_names(fields));
    trail_note(session, by, "session.change", detail);
}

/* These two are on every cell's way, where building JSON values would show. */
void trail_started(const struct execution *execution)
{
    char detail[128];
    snprintf(detail, sizeof detail, "{\"execution\":\"%s\",\"kind\":\"%s\"}", execution->id,
             execution_kind_name(execution->request.kind));
    audit_record(&(struct deed){
        .action = "execution.start",
        .by = execution->by,
        .tenant = execution->session->tenant,
        .session = execution->session->id,
        .code = buffer_slice(&execution->source),
        .detail_text = detail,
    });
}

void trail_ended(const struct execution *execution)
{
    char detail[128];
    snprintf(detail, sizeof detail, "{\"execution\":\"%s\",\"duration_ms\":%jd}", execution->id,
             (intmax_t)(execution->duration_us / 1000));
    audit_record(&(struct deed){
        .action = "execution.end",
        .by = execution->by,
        .tenant = execution->session->tenant,
        .session = execution->session->id,
        .outcome = verdict_status_name(execution->status),
        .detail_text = detail,
    });
}

void trail_file(const struct session *session, const char *by, const char *action, const char *path,
                int64_t size)
{
    trail_note(session, by, action,
               json_pack("{s:o, s:o*}", "path", fields_repaired_text(path), "size",
                         size >= 0 ? json_integer(size) : NULL));
}

void trail_connection(const struct session *session, const struct destination *destination,
                      const struct error *err)
{
    bool explains =
        err != NULL && err->kind != ERROR_HOST_NOT_ALLOWED && err->kind != ERROR_INTERNAL;
    audit_record(&(struct deed){
        .action = "network.connect",
        .by = BY_SANDBOX,
        .tenant = session->tenant,
        .session = session->id,
        .err = err,
        .detail =
            json_pack("{s:s, s:i, s:o*}", "host", destination->host, "port", destination->port,
                      "reason", explains ? fields_repaired_text(err->message) : NULL),
    });
}
