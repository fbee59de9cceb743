#include "server/api/metrics.h"
#include "server/api/rest.h"

#define SESSION "/v1/sessions/{id}"

// clang-format off
const struct route rest_routes[] = {
    { "GET",    "/healthz",                          status_health,      ACCESS_PUBLIC,  BODY_NONE,   "" },
    { "GET",    "/readyz",                           status_readiness,   ACCESS_PUBLIC,  BODY_NONE,   "" },
    { "GET",    "/metrics",                          metrics_get,        ACCESS_METRICS, BODY_NONE,   "" },
    { "GET",    "/openapi.json",                     status_openapi,     ACCESS_PUBLIC,  BODY_NONE,   "" },
    { "GET",    "/v1/info",                          status_info,        ACCESS_KEY,     BODY_NONE,   "", ANY_KEY },
    { "GET",    "/v1/templates",                     templates_list,     ACCESS_KEY,     BODY_NONE,   "", ANY_KEY },
    { "GET",    "/v1/audit",                         audit_list,         ACCESS_KEY,     BODY_NONE,   "limit cursor format tenant session key action outcome since until" },
    { "GET",    "/v1/services",                      services_list,      ACCESS_KEY,     BODY_NONE,   "", ANY_KEY },
    { "PUT",    "/v1/drain",                         drain_put,          ACCESS_KEY,     BODY_JSON,   "" },

    { "POST",   "/v1/keys",                          tenants_create_key, ACCESS_KEY,     BODY_JSON,   "" },
    { "GET",    "/v1/keys",                          tenants_list_keys,  ACCESS_KEY,     BODY_NONE,   "limit cursor" },
    { "DELETE", "/v1/keys/{id}",                     tenants_revoke_key, ACCESS_KEY,     BODY_NONE,   "" },

    { "POST",   "/v1/sessions",                      sessions_create,    ACCESS_KEY,     BODY_JSON,   "", MAY_CREATE },
    { "GET",    "/v1/sessions",                      sessions_list,      ACCESS_KEY,     BODY_NONE,   "limit cursor state name metadata.", ANY_KEY },
    { "GET",    SESSION,                             sessions_get,       ACCESS_SESSION, BODY_NONE,   "", ANY_KEY },
    { "PATCH",  SESSION,                             sessions_patch,     ACCESS_SESSION, BODY_JSON,   "", MAY_MANAGE | MAY_NETWORK },
    { "DELETE", SESSION,                             sessions_delete,    ACCESS_KEY,     BODY_NONE,   "", MAY_MANAGE },
    { "POST",   SESSION "/interrupt",                sessions_interrupt, ACCESS_SESSION, BODY_NONE,   "", MAY_CELLS | MAY_MANAGE },
    { "POST",   SESSION "/restart",                  sessions_restart,   ACCESS_SESSION, BODY_NONE,   "", MAY_CELLS | MAY_MANAGE },
    { "POST",   SESSION "/pause",                    sessions_pause,     ACCESS_SESSION, BODY_NONE,   "", MAY_MANAGE },
    { "POST",   SESSION "/fork",                     forks_create,       ACCESS_SESSION, BODY_JSON,   "", MAY_CREATE },

    { "POST",   SESSION "/execute",                  execute_cell,       ACCESS_SESSION, BODY_JSON,   "", MAY_CELLS },
    { "POST",   SESSION "/commands",                 execute_command,    ACCESS_SESSION, BODY_JSON,   "", MAY_COMMANDS },
    { "POST",   SESSION "/packages",                 execute_install,    ACCESS_SESSION, BODY_JSON,   "", MAY_PACKAGES },
    { "POST",   "/v1/execute",                       execute_once,       ACCESS_KEY,     BODY_JSON,   "", MAY_CELLS },
    { "GET",    SESSION "/executions",               executions_list,    ACCESS_HISTORY, BODY_NONE,   "limit cursor max_output_chars", MAY_READ },
    { "GET",    SESSION "/executions/{name}",        executions_get,     ACCESS_HISTORY, BODY_NONE,   "wait_s max_output_chars", MAY_READ | MAY_RUN },
    { "POST",   SESSION "/executions/{name}/cancel", executions_cancel,  ACCESS_HISTORY, BODY_NONE,   "", MAY_RUN },
    { "POST",   SESSION "/executions/{name}/input",  executions_input,   ACCESS_SESSION, BODY_JSON,   "", MAY_CELLS | MAY_COMMANDS },
    { "GET",    SESSION "/notebook",                 notebook_export,    ACCESS_HISTORY, BODY_NONE,   "", MAY_READ },
    { "GET",    SESSION "/events",                   stream_session,     ACCESS_SESSION, BODY_NONE,   "", MAY_READ },
    { "GET",    SESSION "/variables",                variables_list,     ACCESS_SESSION, BODY_NONE,   "limit cursor kernel", MAY_READ | MAY_CELLS },
    { "GET",    SESSION "/variables/{name}",         variables_get,      ACCESS_SESSION, BODY_NONE,   "limit cursor kernel", MAY_READ | MAY_CELLS },
    { "POST",   SESSION "/complete",                 completion_suggest, ACCESS_SESSION, BODY_JSON,   "", MAY_CELLS },
    { "POST",   SESSION "/explain",                  completion_explain, ACCESS_SESSION, BODY_JSON,   "", MAY_CELLS },

    { "GET",    SESSION "/kernels",                  kernels_list,       ACCESS_SESSION, BODY_NONE,   "", MAY_READ | MAY_CELLS },
    { "POST",   SESSION "/kernels",                  kernels_create,     ACCESS_SESSION, BODY_JSON,   "", MAY_CELLS },
    { "POST",   SESSION "/kernels/{name}/restart",   kernels_reset,      ACCESS_SESSION, BODY_NONE,   "", MAY_CELLS | MAY_MANAGE },
    { "DELETE", SESSION "/kernels/{name}",           kernels_delete,     ACCESS_SESSION, BODY_NONE,   "", MAY_CELLS },

    { "GET",    SESSION "/document",                 document_get,       ACCESS_SESSION, BODY_NONE,   "", MAY_READ },
    { "PUT",    SESSION "/document",                 document_put,       ACCESS_SESSION, BODY_STREAM, "", MAY_CELLS },
    { "GET",    SESSION "/files",                    files_list,         ACCESS_SESSION, BODY_NONE,   "limit cursor path recursive glob", MAY_DOWNLOAD },
    { "GET",    SESSION "/files/{path}",             files_download,     ACCESS_SESSION, BODY_NONE,   "", MAY_DOWNLOAD },
    { "PUT",    SESSION "/files/{path}",             upload_begin,       ACCESS_SESSION, BODY_STREAM, "", MAY_FILES },
    { "DELETE", SESSION "/files/{path}",             files_delete,       ACCESS_SESSION, BODY_NONE,   "recursive", MAY_FILES },
    { "GET",    SESSION "/archive",                  archive_download,   ACCESS_SESSION, BODY_NONE,   "path format", MAY_DOWNLOAD },
    { "PUT",    SESSION "/archive",                  archive_upload,     ACCESS_SESSION, BODY_STREAM, "path", MAY_FILES },
    { "POST",   SESSION "/links",                    links_create,       ACCESS_SESSION, BODY_JSON,   "", MAY_DOWNLOAD },
    { "GET",    SESSION "/download/{path}",          files_download,     ACCESS_LINK,    BODY_NONE,   "expires key_id signature", MAY_DOWNLOAD },
    { 0 },
};
// clang-format on
