/* The native API: its handlers, each in the file that its prefix names, and what they share. */
#pragma once

#include "server/http/reply.h"
#include "server/routing/links.h"
#include "server/routing/router.h"

extern const struct route rest_routes[];
extern const struct door rest_door;

route_handler status_health, status_readiness, status_openapi, status_info;
route_handler drain_put;
route_handler tenants_create_key, tenants_list_keys, tenants_revoke_key;
route_handler sessions_create, sessions_list, sessions_get, sessions_patch, sessions_delete;
route_handler sessions_interrupt, sessions_restart, sessions_pause;
route_handler audit_list;
route_handler forks_create;
route_handler templates_list, services_list;
route_handler execute_cell, execute_command, execute_install, execute_once;
route_handler executions_list, executions_get, executions_cancel, executions_input;
route_handler notebook_export;
route_handler kernels_list, kernels_create, kernels_reset, kernels_delete;
route_handler stream_session;
route_handler variables_list, variables_get;
route_handler completion_suggest, completion_explain;
route_handler document_get, document_put;
route_handler files_list, files_download, files_delete;
route_handler upload_begin;
route_handler archive_upload, archive_download;
route_handler links_create;

/* The door's `divert`. */
bool rest_divert(struct request *request);

enum { SESSIONS_USUAL_PAGE = 100 };

/* For a request with an Idempotency-Key that has been seen before. */
void sessions_repeat(struct request *request, struct session *session, unsigned status);
void execute_repeat(struct request *request, struct session *session, const char *id);
void kernels_repeat(struct request *request, struct session *session, const char *id);

/* False, with no reply, if the server died before that fork had made anything. */
bool forks_repeat(struct request *request, const char *fork_id);

/* Takes the question, and replies with the kernel's answer. See query.h. */
void kernels_ask(struct request *request, struct kernel *kernel, int64_t patience_ms, json_t *what);

/* Puts snapshots in the place of those that were found, so that a worker may read them. */
void executions_freeze(struct history_query *query);

/* A new object. */
json_t *sessions_describe(const struct session *session);

/* "idle", "busy" or "paused". */
const char *sessions_state(const struct session *session);

/* /healthz and /readyz fail until this says otherwise. */
void status_set_ready(bool ready);
bool status_is_serving(void);
