#include "server/api/metrics.h"

#include <fcntl.h>
#include <inttypes.h>
#include <nettle/memops.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "server/api/rest.h"
#include "server/http/access_log.h"
#include "server/limits/limits.h"
#include "server/session/admission.h"
#include "server/session/drain.h"
#include "server/session/pool.h"
#include "server/session/statistics.h"
#include "server/session/verdict.h"
#include "server/store/state.h"

static const char *scrapers_token;
static int64_t started_ms;

void metrics_start(const char *token)
{
    scrapers_token = token;
    started_ms = clock_wall_ms();
}

bool metrics_admit(struct request *request, struct error *err)
{
    OWNED_STRING secret = router_credentials(request, "Bearer");
    if (scrapers_token != NULL && secret != NULL && strlen(secret) == strlen(scrapers_token) &&
        memeql_sec(secret, scrapers_token, strlen(secret)))
        return true;
    return router_admit_bearer(request, err) &&
           (request_by_admin(request) ||
            fail(err, ERROR_FORBIDDEN, "metrics need the admin key or WARMCELL_METRICS_TOKEN"));
}

/* The format. Every label's value is one of our own words or a template's name, so none is escaped.
 */

struct page {
    struct buffer text;
    const char *name; /* Of the family that is being written. */
};

static void family(struct page *page, const char *type, const char *name, const char *help)
{
    page->name = name;
    buffer_printf(&page->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void single(struct page *page, const char *type, const char *name, const char *help,
                   double value)
{
    family(page, type, name, help);
    buffer_printf(&page->text, "%s %.15g\n", name, value);
}

static void sample(struct page *page, const char *label, const char *which, uint64_t value)
{
    buffer_printf(&page->text, "%s{%s=\"%s\"} %" PRIu64 "\n", page->name, label, which, value);
}

/* `label` is like kind="cell", or empty. */
static void distribution(struct page *page, const char *label, const struct histogram *histogram)
{
    struct buffer *text = &page->text;
    const char *name = page->name;
    bool labelled = label[0] != '\0';
    uint64_t count = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        OWNED_STRING bound = i < HISTOGRAM_BOUNDS
                                 ? xasprintf("%g", (double)histogram_bounds_us[i] / 1e6)
                                 : xstrdup("+Inf");
        count += histogram->counts[i];
        buffer_printf(text, "%s_bucket{%s%sle=\"%s\"} %" PRIu64 "\n", name, label,
                      labelled ? "," : "", bound, count);
    }
    OWNED_STRING labels = labelled ? xasprintf("{%s}", label) : xstrdup("");
    buffer_printf(text, "%s_sum%s %.6f\n", name, labels, (double)histogram->sum_us / 1e6);
    buffer_printf(text, "%s_count%s %" PRIu64 "\n", name, labels, count);
}

/* The metrics */

static void write_server(struct page *page)
{
    struct error unused;
    family(page, "gauge", "warmcell_build_info", "Always 1, with the server's version.");
    sample(page, "version", WARMCELL_VERSION, 1);
    single(page, "gauge", "warmcell_ready", "Whether a new session would be admitted.",
           status_is_serving() && admission_check_server(&unused));
    single(page, "gauge", "warmcell_draining", "Whether the server is draining.", drain_is_on());
}

static void write_sessions(struct page *page)
{
    static const char *const states[] = { "idle", "busy", "paused" };
    uint64_t counts[LENGTH(states)] = { 0 };
    list_for_each (session, sessions_all(), struct session, node) {
        const char *state = sessions_state(session);
        for (size_t i = 0; i < LENGTH(states); i++)
            counts[i] += strcmp(state, states[i]) == 0;
    }
    family(page, "gauge", "warmcell_sessions", "Sessions, by state.");
    for (size_t i = 0; i < LENGTH(states); i++)
        sample(page, "state", states[i], counts[i]);
    single(page, "gauge", "warmcell_max_sessions", "The limit on live sessions.",
           (double)limits.max_sessions);
}

static void write_creates(struct page *page)
{
    family(page, "gauge", "warmcell_pool_sandboxes", "Sandboxes that are ready to be claimed.");
    for (size_t i = 0; i < templates.count; i++)
        sample(page, "template", templates.of[i].name, pool_ready(&templates.of[i]));
    family(page, "counter", "warmcell_pool_hits_total", "Creates that found a sandbox ready.");
    for (size_t i = 0; i < templates.count; i++)
        sample(page, "template", templates.of[i].name, statistics.pool_hits[i]);
    family(page, "counter", "warmcell_pool_misses_total", "Creates that had to make one.");
    for (size_t i = 0; i < templates.count; i++)
        sample(page, "template", templates.of[i].name, statistics.pool_misses[i]);
    family(page, "histogram", "warmcell_create_latency_seconds",
           "From when a create is admitted until its session is ready.");
    distribution(page, "", &statistics.creates);
}

static void write_executions(struct page *page)
{
    family(page, "histogram", "warmcell_execution_latency_seconds",
           "From when an execution is accepted until it ends, with any wait for its kernel.");
    for (enum execution_kind kind = 0; kind < EXECUTION_KIND_COUNT; kind++) {
        OWNED_STRING label = xasprintf("kind=\"%s\"", execution_kind_name(kind));
        distribution(page, label, &statistics.executions[kind]);
    }
    family(page, "counter", "warmcell_executions_total", "Executions that have ended, by status.");
    for (enum execution_kind kind = 0; kind < EXECUTION_KIND_COUNT; kind++)
        for (enum execution_status status = 0; status < STATUS_QUEUED; status++)
            buffer_printf(&page->text, "%s{kind=\"%s\",status=\"%s\"} %" PRIu64 "\n", page->name,
                          execution_kind_name(kind), verdict_status_name(status),
                          statistics.ends[kind][status]);

    const uint64_t *fates = statistics.fates;
    family(page, "counter", "warmcell_recoveries_total",
           "Cells whose reply said that the kernel had been replaced, by its kernel_state.");
    sample(page, "kernel_state", "rolled_back", fates[FATE_ROLLED_BACK]);
    sample(page, "kernel_state", "restored", fates[FATE_RESTORED] + fates[FATE_RESTORED_EARLIER]);
    sample(page, "kernel_state", "reset", fates[FATE_RESET]);
    single(page, "counter", "warmcell_sandbox_stops_total",
           "Times that a session's processes were lost, or stopped for what they did.",
           (double)statistics.sandbox_stops);
}

static void write_requests(struct page *page)
{
    family(page, "counter", "warmcell_http_requests_total",
           "Requests, by status; 0 if the client went first. Probes and scrapes are left out.");
    for (unsigned status = 0; status < HTTP_STATUS_END; status++)
        if (access_log_counts[status] > 0)
            buffer_printf(&page->text, "%s{status=\"%u\"} %" PRIu64 "\n", page->name, status,
                          access_log_counts[status]);
    family(page, "counter", "warmcell_refusals_total",
           "Requests that got an error at any door, by the native API's code.");
    for (enum error_kind kind = 0; kind < ERROR_KIND_COUNT; kind++)
        sample(page, "code", error_code(kind), audit_refusal_counts[kind]);
    single(page, "gauge", "warmcell_buffered_bytes",
           "Memory held for large requests and replies, which max_buffered_bytes bounds.",
           (double)budget_total());
}

static double resident_bytes(void)
{
    char sizes[128];
    const char *second =
        file_read(AT_FDCWD, "/proc/self/statm", sizes, sizeof sizes) ? strchr(sizes, ' ') : NULL;
    return second != NULL ? strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) : 0;
}

/* Blocks: Linux adds up every sandbox's cgroup. */
static void write_sandboxes(struct page *page)
{
    const struct backend *backend = templates_backend(templates.of);
    if (backend->total_usage == NULL)
        return;
    struct sandbox_usage usage = backend->total_usage();
    single(page, "gauge", "warmcell_sandbox_memory_bytes",
           "Memory of all sandboxes, without the page cache.", (double)usage.memory_bytes);
    single(page, "counter", "warmcell_sandbox_cpu_seconds_total",
           "Processor time of all sandboxes.", (double)usage.cpu_us / 1e6);
    single(page, "gauge", "warmcell_sandbox_processes", "Processes and threads in all sandboxes.",
           (double)usage.processes);
}

static void write_host(struct page *page)
{
    struct statvfs disk;
    if (statvfs(STATE_SESSIONS, &disk) == 0)
        single(page, "gauge", "warmcell_disk_free_bytes", "Free space for the state folder.",
               (double)disk.f_bavail * (double)disk.f_frsize);

    single(page, "counter", "process_cpu_seconds_total", "Processor time of the server itself.",
           (double)clock() / CLOCKS_PER_SEC);
    single(page, "gauge", "process_resident_memory_bytes", "Memory of the server itself.",
           resident_bytes());
    single(page, "gauge", "process_start_time_seconds", "When the server started, in Unix time.",
           (double)started_ms / 1000);
}

struct scrape {
    struct job job;
    struct request *request;
    struct page page;
};

static void run_scrape(struct job *job)
{
    struct page *page = &CONTAINER_OF(job, struct scrape, job)->page;
    write_sandboxes(page);
    write_host(page);
}

static void on_scraped(struct job *job)
{
    struct scrape *scrape = CONTAINER_OF(job, struct scrape, job);
    write_server(&scrape->page);
    write_sessions(&scrape->page);
    write_creates(&scrape->page);
    write_executions(&scrape->page);
    write_requests(&scrape->page);
    reply_text(scrape->request, 200, "text/plain; version=0.0.4; charset=utf-8",
               &scrape->page.text);
    free(scrape);
}

void metrics_get(struct request *request, struct session *session)
{
    struct scrape *scrape = xcalloc(1, sizeof *scrape);
    scrape->request = request;
    request->quiet = true;
    work_submit(LANE_SETUP, &scrape->job, run_scrape, on_scraped);
}
