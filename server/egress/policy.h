/* What the operator lets any session reach, and by which way. Constant once it is configured. */
#pragma once

#include "server/egress/address.h"
#include "server/egress/destination.h"

/* The settings of these names, as they were written. They must last. NULL means not given. */
struct policy_options {
    const char *allow_network, *allow_addresses, *pin_hosts, *upstream_proxy, *no_proxy;
};

bool policy_configure(const struct policy_options *options, struct error *err);

/* As they were written, with commas between. Empty if no session may have a network. */
const char *policy_rules(void);
bool policy_covers(const struct rule *rule);

/* What to ask for, to free. It has a usual port too, if the operator allows only that one. */
char *policy_rule_for(const struct destination *destination);

/* The address that the operator has given for that name, which needs no vetting. Or NULL. */
const struct in6_addr *policy_pin(const char *host);

/* `is_own` says whether it is one of this machine's. */
bool policy_allows_address(const struct in6_addr *address, bool is_own);

struct upstream {
    struct destination where;
    char *authorization; /* A whole header line, or empty. */
};

/* The proxy through which that is reached, or NULL. */
const struct upstream *policy_upstream(const struct destination *destination);
