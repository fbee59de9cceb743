/* What a client chooses for a session, in the shape of a create's body. The store keeps the same.
 */
#pragma once

#include "sandbox/backend.h"
#include "server/config/templates.h"
#include "server/json/fields.h"

struct settings {
    char *name;                           /* Or NULL. */
    char template[TEMPLATE_NAME_MAX + 1]; /* A stored session may name one that is gone. */
    json_t *env, *metadata;
    json_t *allowed;  /* An array of rules: see egress/destination.h. Replaced, never changed. */
    json_t *services; /* An array of names. The same. */
    bool recovers;    /* Keeps a twin, to roll back to. */
    bool disposable;  /* Is deleted when idle, and not paused. */
    double idle_timeout_s;
    double max_lifetime_s; /* Or 0. */
    struct sandbox_limits limits;
    int64_t disk_mb;
};

void settings_drop(struct settings *settings);
#define OWNED_SETTINGS __attribute__((cleanup(settings_drop))) struct settings

/* The operator's defaults. */
struct settings settings_default(void);
struct settings settings_copy(const struct settings *settings);

enum settings_source {
    SETTINGS_CREATE,
    SETTINGS_PATCH,  /* A JSON merge patch, of the fields that can change. */
    SETTINGS_STORED, /* Not held to ceilings, which may have been lowered since. */
};

/* After a failure, *settings is fit only to be dropped. */
bool settings_apply(struct settings *settings, json_t *object, enum settings_source source,
                    struct error *err);

/* A new object. Without `secrets`, `env` is only a list of names. */
json_t *settings_describe(const struct settings *settings, bool secrets);

/* For the `env` of a session or of a cell. */
bool settings_check_env(json_t *env, struct error *err);

/* What a new process needs: fields for its processors, its largest file, and `env` with
 * the variables of its services. */
void settings_put_process(struct buffer *fields, const struct settings *settings, json_t *env);

/* Appends it as one field of a message. `env` may be NULL. */
void settings_put_env(struct buffer *fields, json_t *env);
