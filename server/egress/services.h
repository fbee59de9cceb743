/*
 * The operator's services: APIs that sessions call with a secret that they never see. Set while the
 * options are read, and constant once they are resolved.
 */
#pragma once

#include "server/egress/destination.h"

enum { SERVICES_MAX = 64, SERVICE_NAME_MAX = 64, SERVICE_RULES_MAX = 64 };

/* A service's name follows these, on the proxy's port and in a session's environment. */
#define SERVICE_PATH "/services/"
#define SERVICE_VARIABLE "WARMCELL_SERVICE_"

struct service {
    const char *name, *description, *url, *tenants;
    const char *header; /* `Name: text {secret}`. */
    const char *secret_file, *secret_env;
    const char *allow[SERVICE_RULES_MAX]; /* See service_path.h. */
    size_t allow_count;

    struct destination destination;
    const char *secret; /* Reads as empty in a forked process. */
};

extern struct services {
    struct service of[SERVICES_MAX];
    size_t count;
    const char *authorities; /* A path that needs no root, or NULL for the host's. */
} services;

bool service_is_for(const struct service *service, const char *tenant);

/* One that is not for the tenant is not found. */
const struct service *services_find(const char *tenant, struct slice name, struct error *err);

/* For the caller to free: the variable that holds the URL for a name, and that URL. */
char *service_variable(const char *name);
char *service_local_url(const char *name);

/* Of letters, digits, - and _. */
bool service_is_name(struct slice name);
