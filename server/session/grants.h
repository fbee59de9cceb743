/* The services that a session has been granted. */
#pragma once

#include "server/egress/egress.h"
#include "server/session/settings.h"

/* Checks only the form of a `network.services`. */
bool grants_check_form(const json_t *names, struct error *err);

/* Whether the tenant may use those in `names` that are not in `before`, which may be NULL. */
bool grants_check_tenant(const char *tenant, const json_t *names, const json_t *before,
                         struct error *err);

/* A new object: `env`, which may be NULL, and a variable for each name. */
json_t *grants_add_to_env(const json_t *names, json_t *env);

/* As in egress_owner. */
const struct service *grants_find(const struct egress *egress, const char *name, struct error *err);
void grants_note_call(struct egress *egress, const struct call_note *note, const struct error *err);
