#include "server/api/rest.h"
#include "server/mcp/endpoint.h"

#define SESSION "/v1/sessions/{id}"

// clang-format off
const struct route rest_routes[] = {
    { "GET",    "/healthz",                          service_health,     ACCESS_PUBLIC,  BODY_NONE,   "" },
    { "GET",    "/openapi.json",                     service_describe,   ACCESS_PUBLIC,  BODY_NONE,   "" },
    { "GET",    "/v1/info",                          service_info,       ACCESS_KEY,     BODY_NONE,   "" },
    { "GET",    "/v1/templates",                     templates_list,     ACCESS_KEY,     BODY_NONE,   "" },

    { "POST",   "/v1/keys",                          tenants_create_key, ACCESS_ADMIN,   BODY_JSON,   "" },
    { "GET",    "/v1/keys",                          tenants_list_keys,  ACCESS_ADMIN,   BODY_NONE,   "limit cursor" },
    { "DELETE", "/v1/keys/{id}",                     tenants_revoke_key, ACCESS_ADMIN,   BODY_NONE,   "" },

    { "POST",   "/v1/sessions",                      sessions_create,    ACCESS_KEY,     BODY_JSON,   "" },
    { "GET",    "/v1/sessions",                      sessions_list,      ACCESS_KEY,     BODY_NONE,   "limit cursor state name metadata." },
    { "GET",    SESSION,                             sessions_get,       ACCESS_SESSION, BODY_NONE,   "" },
    { "PATCH",  SESSION,                             sessions_patch,     ACCESS_SESSION, BODY_JSON,   "" },
    { "DELETE", SESSION,                             sessions_delete,    ACCESS_KEY,     BODY_NONE,   "" },
    { "POST",   SESSION "/interrupt",                sessions_interrupt, ACCESS_SESSION, BODY_NONE,   "" },
    { "POST",   SESSION "/restart",                  sessions_restart,   ACCESS_SESSION, BODY_NONE,   "" },
    { "POST",   SESSION "/pause",                    sessions_pause,     ACCESS_SESSION, BODY_NONE,   "" },
    { "POST",   SESSION "/fork",                     forks_create,       ACCESS_SESSION, BODY_JSON,   "" },

    { "POST",   SESSION "/execute",                  execute_cell,       ACCESS_SESSION, BODY_JSON,   "" },
    { "POST",   SESSION "/commands",                 execute_command,    ACCESS_SESSION, BODY_JSON,   "" },
    { "POST",   "/v1/execute",                       execute_once,       ACCESS_KEY,     BODY_JSON,   "" },
    { "GET",    SESSION "/executions",               executions_list,    ACCESS_HISTORY, BODY_NONE,   "limit cursor max_output_chars" },
    { "GET",    SESSION "/executions/{name}",        executions_get,     ACCESS_HISTORY, BODY_NONE,   "wait_s max_output_chars" },
    { "POST",   SESSION "/executions/{name}/cancel", executions_cancel,  ACCESS_HISTORY, BODY_NONE,   "" },
    { "POST",   SESSION "/executions/{name}/input",  executions_input,   ACCESS_SESSION, BODY_JSON,   "" },
    { "GET",    SESSION "/notebook",                 executions_export,  ACCESS_HISTORY, BODY_NONE,   "" },
    { "GET",    SESSION "/events",                   stream_session,     ACCESS_SESSION, BODY_NONE,   "" },
    { "GET",    SESSION "/variables",                variables_list,     ACCESS_SESSION, BODY_NONE,   "limit cursor kernel" },
    { "GET",    SESSION "/variables/{name}",         variables_get,      ACCESS_SESSION, BODY_NONE,   "limit cursor kernel" },
    { "POST",   SESSION "/complete",                 completion_suggest, ACCESS_SESSION, BODY_JSON,   "" },
    { "POST",   SESSION "/explain",                  completion_explain, ACCESS_SESSION, BODY_JSON,   "" },

    { "GET",    SESSION "/kernels",                  kernels_list,       ACCESS_SESSION, BODY_NONE,   "" },
    { "POST",   SESSION "/kernels",                  kernels_create,     ACCESS_SESSION, BODY_JSON,   "" },
    { "POST",   SESSION "/kernels/{name}/restart",   kernels_reset,      ACCESS_SESSION, BODY_NONE,   "" },
    { "DELETE", SESSION "/kernels/{name}",           kernels_delete,     ACCESS_SESSION, BODY_NONE,   "" },

    { "GET",    SESSION "/document",                 document_get,       ACCESS_SESSION, BODY_NONE,   "" },
    { "PUT",    SESSION "/document",                 document_put,       ACCESS_SESSION, BODY_STREAM, "" },
    { "GET",    SESSION "/files",                    files_list,         ACCESS_SESSION, BODY_NONE,   "limit cursor path recursive glob" },
    { "GET",    SESSION "/files/{path}",             files_download,     ACCESS_SESSION, BODY_NONE,   "" },
    { "PUT",    SESSION "/files/{path}",             upload_begin,       ACCESS_SESSION, BODY_STREAM, "" },
    { "DELETE", SESSION "/files/{path}",             files_delete,       ACCESS_SESSION, BODY_NONE,   "recursive" },
    { "GET",    SESSION "/archive",                  archive_download,   ACCESS_SESSION, BODY_NONE,   "path format" },
    { "PUT",    SESSION "/archive",                  archive_upload,     ACCESS_SESSION, BODY_STREAM, "path" },
    { "POST",   SESSION "/links",                    links_create,       ACCESS_SESSION, BODY_JSON,   "" },
    { "GET",    SESSION "/download/{path}",          files_download,     ACCESS_LINK,    BODY_NONE,   "expires signature" },

    { "POST",   "/mcp",                              mcp_post,           ACCESS_KEY,     BODY_RPC,    "session" },
    { "DELETE", "/mcp",                              mcp_delete,         ACCESS_KEY,     BODY_NONE,   "session" },
    { 0 },
};
// clang-format on
