#include "server/routing/permit.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/table.h"
#include "server/http/server.h"
#include "server/limits/limits.h"
#include "server/session/session.h"

#define MINUTE_US INT64_C(60000000)
enum { USUAL_LIFETIME_S = 3600, MOST_PER_MINUTE = 1000000, SWEEP_MS = 1000 };

/* In the order of their bits. */
static const char *const kinds[] = { "read",     "cells",  "commands", "files",
                                     "packages", "manage", "create",   "network" };

_Static_assert(ANY_KEY == (1 << LENGTH(kinds)) - 1, "every kind has a name");
_Static_assert(sizeof((struct permit *)NULL)->session == SESSION_ID_DIGITS + 1, "an id fits");

static void put_kinds(struct buffer *out, unsigned may, const char *joint)
{
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (may & (1U << i))
            buffer_printf(out, "%s`%s`", out->length > 0 ? joint : "", kinds[i]);
}

/* Reading and describing */

/* 0 if it names none. */
static unsigned kind_named(const json_t *name)
{
    for (size_t i = 0; json_is_string(name) && i < LENGTH(kinds); i++)
        if (slice_is(fields_bytes(name), kinds[i]))
            return 1U << i;
    return 0;
}

static bool read_kinds(const json_t *names, unsigned *may, struct error *err)
{
    bool known = json_array_size(names) > 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        unsigned kind = kind_named(json_array_get(names, i));
        known &= kind != 0;
        *may |= kind;
    }
    if (!known) {
        OWNED_BUFFER all = { 0 };
        put_kinds(&all, ANY_KEY, ", ");
        return fail(err, ERROR_INVALID_REQUEST, "`may` must be a list of one or more of %s",
                    all.data);
    }
    return !(*may & MAY_NETWORK) || !(*may & ~(MAY_NETWORK | MAY_READ)) ||
           fail(err, ERROR_INVALID_REQUEST,
                "`may` can have `network` with nothing but `read`, so that no holder approves its "
                "own requests; make two keys");
}

bool permit_read(const struct fields *fields, const char *tenant, struct permit *out,
                 struct error *err)
{
    struct permit permit = { .narrow = true };
    const char *session = NULL;
    double lifetime_s = MIN(USUAL_LIFETIME_S, limits.max_key_lifetime_s);
    if (!read_kinds(json_object_get(fields->object, "may"), &permit.may, err) ||
        !fields_text(fields, "session_id", &session) ||
        !fields_number(fields, "expires_in_s", 1, limits.max_key_lifetime_s, &lifetime_s) ||
        !fields_whole(fields, "requests_per_minute", 1, MOST_PER_MINUTE,
                      &permit.requests_per_minute))
        return false;
    if (session != NULL && (permit.may & MAY_CREATE))
        return fail(err, ERROR_INVALID_REQUEST,
                    "`may` cannot have `create` in a key for one session; leave out `session_id`");
    if (session != NULL && session_find(tenant, session, err) == NULL)
        return fail_within(err, "`session_id`");
    snprintf(permit.session, sizeof permit.session, "%s", session != NULL ? session : "");
    permit.expires_ms = clock_wall_ms() + seconds_to_ms(lifetime_s);
    *out = permit;
    return true;
}

json_t *permit_describe(const struct permit *permit)
{
    if (!permit->narrow)
        return json_object();
    json_t *may = json_array();
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (permit->may & (1U << i))
            json_array_append_new(may, json_string(kinds[i]));
    int64_t rate = permit->requests_per_minute;
    // clang-format off
    return json_pack("{s:o, s:s?, s:o, s:o?}",
        "may", may,
        "session_id", permit->session[0] != '\0' ? permit->session : NULL,
        "expires_at", fields_time(permit->expires_ms),
        "requests_per_minute", rate > 0 ? json_integer(rate) : NULL);
    // clang-format on
}

/* The rate. A key may use a minute's requests at once, and earns them back evenly. */

/* Exists only while the key has some to earn back. */
struct debt {
    int64_t repaid_us;
    struct timer timer;
};

static struct table debts; /* By the key's id. */

static void on_repaid(struct timer *timer)
{
    table_remove(&debts, CONTAINER_OF(timer, struct debt, timer));
}

bool permit_spend(const char *key_id, const struct permit *permit, struct error *err)
{
    if (permit->requests_per_minute == 0)
        return true;
    struct debt *debt = table_get(&debts, key_id, sizeof *debt);
    int64_t now_us = clock_now_us();
    int64_t owed_us = MAX(debt->repaid_us - now_us, 0) + MINUTE_US / permit->requests_per_minute;
    if (owed_us > MINUTE_US)
        return fail(err, ERROR_QUOTA,
                    "this key is over its limit of %" PRId64
                    " (requests_per_minute); try again in %" PRId64 " s",
                    permit->requests_per_minute, (owed_us - MINUTE_US) / 1000000 + 1);
    debt->repaid_us = now_us + owed_us;
    timer_start(&debt->timer, owed_us / 1000 + 1, on_repaid);
    return true;
}

/* Requests that are open */

static struct timer sweep_due;

static void on_sweep_due(struct timer *timer)
{
    permit_sweep();
}

static void expect_sweep(void)
{
    if (!timer_running(&sweep_due))
        timer_start(&sweep_due, SWEEP_MS, on_sweep_due);
}

/* The end of a session is no reason: that ends its requests by itself, and tells them why. */
static bool has_lost_key(const struct request *request)
{
    struct key key;
    struct error err;
    if (!request->permit.narrow)
        return false;
    expect_sweep();
    return !keys_find(request->key_id, &key, &err);
}

void permit_sweep(void)
{
    http_cut_off(has_lost_key);
}

/* Checks */

bool permit_check(const struct permit *permit, unsigned needs, struct error *err)
{
    if (permit_allows(permit, needs))
        return true;
    if (needs == 0)
        return fail(err, ERROR_FORBIDDEN, "this key is a narrow one, and that needs a full key");
    OWNED_BUFFER names = { 0 };
    put_kinds(&names, needs, " or ");
    return fail(err, ERROR_FORBIDDEN,
                "this key may not do that, which needs %s; ask whoever gave it to you", names.data);
}

static bool check_session_lives(const struct request *request, struct error *err)
{
    const char *own = request->permit.session;
    return own[0] == '\0' || session_find(request->tenant, own, err) != NULL;
}

bool permit_admit(const struct request *request, unsigned needs, struct error *err)
{
    if (!request->permit.narrow)
        return true;
    if (!(request->counted || permit_spend(request->key_id, &request->permit, err)) ||
        !check_session_lives(request, err))
        return false;
    expect_sweep();
    return permit_check(&request->permit, needs, err);
}

bool permit_confirm(const struct request *request, unsigned needs, const char *session,
                    struct error *err)
{
    const struct permit *permit = &request->permit;
    struct key key;
    if (!permit->narrow)
        return true;

    /* Either may have ended while the body was arriving. */
    if (!keys_find(request->key_id, &key, err) || !check_session_lives(request, err))
        return false;
    if (session != NULL)
        return permit_reaches(permit, session) ||
               fail(err, ERROR_SESSION_NOT_FOUND, "this key is only for the session %s",
                    permit->session);
    return permit->session[0] == '\0' || needs == ANY_KEY ||
           fail(err, ERROR_FORBIDDEN, "this key is only for the session %s, so use its routes",
                permit->session);
}

bool permit_check_body(const struct request *request, unsigned needs, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (request->json, name, value) {
        bool is_network = strcmp(name, "network") == 0;
        if (is_network && json_is_null(value))
            continue;
        if (!permit_check(&request->permit, is_network ? MAY_NETWORK : needs & ~MAY_NETWORK, err))
            return false;
    }
    return true;
}

char *permit_owner(const struct request *request)
{
    /* No tenant's name has a tab. */
    return request->permit.narrow ? xasprintf("%s\t%s", request->tenant, request->key_id)
                                  : xstrdup(request->tenant);
}
