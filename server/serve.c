#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "sandbox/layers/landlock.h"
#include "server/api/metrics.h"
#include "server/api/rest.h"
#include "server/audit/audit.h"
#include "server/cluster/cluster.h"
#include "server/commands.h"
#include "server/http/access_log.h"
#include "server/http/listen.h"
#include "server/http/origin.h"
#include "server/http/server.h"
#include "server/runtime.h"
#include "server/session/drain.h"
#include "server/session/shutdown.h"
#include "server/store/keys.h"
#include "server/supervisor.h"
#include "server/web/assets.h"
#include "server/web/sign_in.h"
#include "server/workspace/notify.h"

enum { CLEAN_UP_MS = 10000 }; /* After the pause: the last replies, the store and the cgroups. */

static void report_layers(void)
{
    OWNED_BUFFER names = { 0 };
    for (const char *const *layer = templates_backend(templates.of)->layers(); *layer != NULL;
         layer++)
        buffer_printf(&names, " %s", *layer);
    log_line("sandbox layers:%s", names.data);
    if (templates.of->isolation == ISOLATION_NAMESPACES &&
        !slice_has_word(buffer_slice(&names), ' ', slice_of("landlock")))
        log_line("Landlock is missing: " LANDLOCK_REMEDY);

    struct error err;
    for (size_t i = 0; i < templates.count; i++)
        if (!templates_check_usable(&templates.of[i], &err))
            log_line("%s", err.message);
}

/* In one step, so that a client never reads half of it. */
static void publish_url(const char *url)
{
    static const char draft[] = STATE_INCOMING "/" STATE_URL;
    OWNED_FD fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || dprintf(fd, "%s\n", url) < 0 || rename(draft, STATE_URL) < 0)
        log_line("cannot write the state folder's `" STATE_URL
                 "`, so clients need WARMCELL_URL: %m");
}

/* Anything but a terminal may be a log, where no way to sign in belongs. */
static void invite(const char *url)
{
    struct error err;
    OWNED_STRING link = isatty(STDOUT_FILENO) ? sign_in_make_link(url, &err) : NULL;
    if (link == NULL) {
        log_line("`warmcell link`, or `./run link`, prints a link that opens the notebook");
        return;
    }
    audit_record(&(struct deed){ "sign_in.invite", .by = BY_SERVER });
    printf("\n  Open the notebook: %s\n"
           "  The link works once, within %d minutes. `./run link` prints another.\n\n",
           link, SIGN_IN_MINUTES);
    fflush(stdout);
}

static void serve(const char *url, const char *public_url, const struct state *state,
                  const char *token)
{
    if (!runtime_prove())
        return;
    while (!cluster_has_caught_up())
        if (!runtime_turn())
            return;
    status_set_ready(true);
    report_layers();
    if (token == NULL)
        log_line("the admin key is in %s/" STATE_ADMIN_KEY, state->path);
    if (drain_is_on())
        log_line("draining: no session is made until `warmcell drain off`");
    publish_url(url);
    log_line("ready at %s", url);
    supervisor_ready();
    invite(public_url != NULL ? public_url : url);
    while (runtime_turn())
        continue;
    unlink(STATE_URL);
    log_line("stopping: pausing the sessions, once their cells have ended");
}

/* NULL if it is empty too. */
static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

static bool configure_log(const struct options *options, struct error *err)
{
    const char *format = options->log_format != NULL ? options->log_format : "text";
    const char *requests = options->access_log != NULL ? options->access_log : "on";
    if (strcmp(format, "json") == 0)
        log_use_json();
    else if (strcmp(format, "text") != 0)
        return fail(err, ERROR_INVALID_REQUEST, "log_format must be text or json");
    if (strcmp(requests, "off") == 0)
        access_log_turn_off();
    else if (strcmp(requests, "on") != 0)
        return fail(err, ERROR_INVALID_REQUEST, "access_log must be on or off");
    return true;
}

bool command_serve(const struct options *options, struct error *err)
{
    const char *token = from_environment("WARMCELL_TOKEN");
    if (!configure_log(options, err) ||
        !origin_configure(options->public_url, options->allow_hosts, err) || !assets_load(err))
        return false;

    /* First, since it is the likeliest to fail, and a low port needs the root that we give up. */
    OWNED_STRING url = NULL;
    int listen_fd = listen_open(options->listen, &url, err);
    if (listen_fd < 0 || !cluster_configure(options, url, err))
        return false;

    supervisor_connect();
    static struct state state;
    bool ok = runtime_open(options, &state, err) && keys_start(token, err) && runtime_start(err) &&
              cluster_start(token != NULL, err) && http_start(listen_fd, router_handle, err);
    if (ok) {
        audit_start();
        reply_observe_errors(request_audit_refusal);
        metrics_start(from_environment("WARMCELL_METRICS_TOKEN"));
        notify_start();
        sign_in_start(token);
        serve(url, options->public_url, &state, token);
        ok = runtime_check(err);
    }
    status_set_ready(false);
    supervisor_stopping(shutdown_patience_ms() + CLEAN_UP_MS);
    http_quiesce();
    runtime_stop(http_idle);
    return ok;
}
