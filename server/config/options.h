/* The command line and the config file, which take the same settings. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "server/egress/policy.h"

/* The strings last as long as the process. NULL means not given. */
struct options {
    const char *config, *listen, *state_dir, *python_env, *public_url, *allow_hosts, *user;
    const char *log_format, *access_log;
    const char *cluster, *node;
    struct policy_options network;
    const char *ca_file, *isolation, *runsc;
    const char *package_index, *package_hosts, *package_policy, *allow_packages;
    const char *words[4]; /* What is not a flag. */
    size_t word_count;
    bool help, version;
};

/*
 * Also sets `limits` and `templates`. Flags override the file that --config names. *err has the
 * first mistake, but it reads on, so that `log_format` can say how to tell of that.
 */
bool options_parse(struct options *options, int count, char **arguments, struct error *err);
