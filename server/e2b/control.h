/* E2B's control API: its handlers, each in the file that its prefix names, and what they share. */
#pragma once

#include "server/e2b/access.h"
#include "server/e2b/sandbox.h"
#include "server/routing/later.h"

extern const struct door e2b_control_door, e2b_health_door;

route_handler create_sandbox, create_forks;
route_handler lifetime_connect, lifetime_pause, lifetime_kill;
route_handler lifetime_set_timeout, lifetime_set_retention;
route_handler inventory_get, inventory_list;
route_handler snapshots_create, snapshots_list, snapshots_delete, snapshots_check_template;
route_handler metrics_of_sandbox;
route_handler network_replace;

/* A new object. */
typedef json_t *describer(const struct session *session);

/* What an SDK needs to reach a sandbox, tokens included. */
describer inventory_introduce;

enum { INVENTORY_PAGE_MOST = 100 };

/* Replies with the page that the query asks for, of the tenant's sessions that are `wanted`. */
void inventory_reply_page(struct request *request,
                          bool (*wanted)(const struct session *session, const void *filter),
                          const void *filter, describer *describe);

/* Each leaves *out alone if its field is not given. */
bool lifetime_read_timeout(const struct fields *fields, int64_t *out_s);
bool lifetime_read_retention(const struct fields *fields, int64_t *out_s);

/* `cpuCount` and `memoryMB`, as a new object in the shape of a session's `limits`. Or NULL. */
json_t *create_read_size(const struct fields *fields);

/* The server's template that an E2B name stands for, or NULL. */
const char *create_template_named(const char *name);

/* For the caller to free. */
char *snapshots_with_tag(const char *name);

/* Borrowed, or NULL. */
struct session *snapshots_find(const char *tenant, const char *reference);

/* E2B's `network`, which may be NULL, as a new object in the shape of a session's. Or NULL. */
json_t *network_read(const json_t *config, struct error *err);
describer network_describe;

/* Each refuses what needs the open internet, or E2B's cloud. */
bool offline_check_create(const struct fields *fields);
bool offline_check_network(const json_t *config, struct error *err);
