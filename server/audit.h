/* The audit trail: who did what. Recording never blocks and never fails. Main thread only. */
#pragma once

#include "server/json/fields.h"

/* Who acted, if it was not a key, for which its id stands. */
#define BY_SERVER "server"
#define BY_SANDBOX "sandbox"
#define BY_OPERATOR "operator" /* At the command line. */
#define BY_LINK "link"
#define BY_TOKEN "token" /* One of E2B's, for a sandbox. */
#define BY_ANONYMOUS "anonymous"

/* All is borrowed but `detail`. */
struct deed {
    const char *action; /* As docs/audit.md lists them. */
    const char *by;
    const char *tenant, *session; /* Or NULL. */
    const struct error *err;      /* NULL if it went well. Only its kind is kept. */

    /* A small object, or NULL. Never code, a secret, a variable's value or a query string. */
    json_t *detail;
};

void audit_record(const struct deed *deed);
