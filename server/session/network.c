#include "server/session/network.h"

#include <inttypes.h>
#include <sys/param.h>

#include "server/egress/policy.h"
#include "server/limits/limits.h"
#include "server/packages/index.h"
#include "server/session/grants.h"
#include "server/session/session.h"

static struct account *account(const struct egress *egress)
{
    return guest_session_of(egress)->account;
}

static bool is_listed(const json_t *allowed, const struct rule *wanted)
{
    struct rule rule;
    struct error unused;
    for (size_t i = 0; i < json_array_size(allowed); i++)
        if (rule_parse(&rule, slice_of(json_string_value(json_array_get(allowed, i))), &unused) &&
            rule_covers(&rule, wanted))
            return true;
    return false;
}

/* The operator's list may have been narrowed since the session's was checked against it. */
static bool permits(const struct egress *egress, const struct destination *destination,
                    struct error *err)
{
    const struct rule wanted = { .base = *destination };
    OWNED_STRING rule = policy_rule_for(destination);
    if (guest_session_of(egress)->installs_for != NULL)
        return index_permits(destination, err);
    if (!policy_covers(&wanted))
        return fail(err, ERROR_HOST_NOT_ALLOWED,
                    "no session on this server may reach %s. Ask the operator to add it to "
                    "allow_network, or to upload what you need",
                    rule);
    return is_listed(guest_session_of(egress)->settings.allowed, &wanted) ||
           fail(err, ERROR_HOST_NOT_ALLOWED,
                "this session may not reach %s. Ask for it to be added to the session's "
                "network.allow, and try again",
                rule);
}

static bool spend(struct egress *egress, size_t bytes, struct error *err)
{
    struct session *session = guest_session_of(egress);
    if (session->egress_bytes + (int64_t)bytes > mb_to_bytes(limits.max_egress_mb)) {
        session->egress_bytes = MAX(session->egress_bytes, mb_to_bytes(limits.max_egress_mb));
        return fail(err, ERROR_QUOTA,
                    "the session has used its %" PRId64 " MiB of traffic (max_egress_mb)",
                    limits.max_egress_mb);
    }
    session->egress_bytes += (int64_t)bytes;
    return true;
}

/* Nobody knows which process asked, so each execution that is running is told. */
static void note(struct egress *egress, const struct destination *destination,
                 const struct error *err)
{
    trail_connection(guest_session_of(egress), destination, err);
    if (err == NULL)
        return;
    OWNED_STRING rule = policy_rule_for(destination);
    if (guest_session_of(egress)->installs_for != NULL)
        execution_note_refusal(guest_session_of(egress)->installs_for, NULL, err->message);
    list_for_each (execution, &guest_session_of(egress)->recent, struct execution, in_history)
        if (execution_is_live(execution))
            execution_note_refusal(execution, err->kind == ERROR_HOST_NOT_ALLOWED ? rule : NULL,
                                   err->message);
}

const struct egress_owner network_owner = {
    account, permits, spend, note, grants_find, grants_note_call,
};
