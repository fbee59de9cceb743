/* The operator's templates. Set while the options are read, and constant once the server is ready.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"
#include "sandbox/backend.h"
#include "sandbox/template.h"

#define TEMPLATE_DEFAULT "default"

/* The first is the default one. */
extern struct templates {
    struct template of[TEMPLATES_MAX];
    size_t count;
    struct template_details {
        const char *description;
        const char *isolation; /* As it was written, or NULL. */
        const char *problem;   /* Why it can have no sessions, or NULL. */
        int64_t pool;          /* Or -1 for the usual: `limits.pool` for the default, and else 1. */
        json_t *packages;      /* Versions by name. */
    } details[TEMPLATES_MAX];
    const struct backend *backends[ISOLATION_COUNT];
} templates;

void templates_init(void);

/* NULL if there is none. */
const struct template *templates_find(const char *name);

static inline size_t templates_index(const struct template *template)
{
    return (size_t)(template - templates.of);
}

static inline const struct backend *templates_backend(const struct template *template)
{
    return templates.backends[template->isolation];
}

/* Fails if it has a `problem`. */
bool templates_check_usable(const struct template *template, struct error *err);

bool templates_has_setting(const char *name);

/* For a config file's section, and the lines in it. The strings must last. */
struct template *templates_define(const char *name, struct error *err);
bool templates_set(struct template *template, const char *name, const char *value,
                   struct error *err);

/* Makes the paths absolute, and checks them. The arguments are for those that set none. */
bool templates_resolve(const char *python_env, const char *isolation, struct error *err);

/*
 * Fails if sessions, which run as the state folder's owner, could read that folder, or could not
 * read what their template gives them. The path passes through no link.
 */
bool templates_check_access(const char *state_path, struct error *err);
