#include "server/http/access_log.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hex.h"
#include "base/log.h"

#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:"

enum { ID_DIGITS = 16, MOST_PATH_BYTES = 300 };

uint64_t access_log_counts[HTTP_STATUS_END];

static bool is_off;

void access_log_turn_off(void)
{
    is_off = true;
}

void access_log_begin(struct request *request)
{
    const char *given = request_header(request, TRACE_HEADER);
    size_t length = given != NULL ? strlen(given) : 0;
    if (length > 0 && length < sizeof request->trace_id && strspn(given, ID_CHARACTERS) == length)
        memcpy(request->trace_id, given, length + 1);
    else
        random_hex(request->trace_id, ID_DIGITS);
}

/* Such as one that was sent to be revoked in place of its id. */
static void blot_out_keys(char *path)
{
    for (char *at = path; (at = strstr(at, SECRET_PREFIX)) != NULL;) {
        at += strlen(SECRET_PREFIX);
        size_t digits = strspn(at, "0123456789abcdef");
        if (digits >= SECRET_DIGITS / 2) /* The path may have been cut short. */
            memset(at, '*', digits);
    }
}

/* Without the query, which may hold a key or a link's signature. */
static void write_line(const struct request *request, bool completed)
{
    char path[MOST_PATH_BYTES + 1], status[16], duration_ms[32];
    snprintf(path, sizeof path, "%.*s", (int)MIN(request->path.length, MOST_PATH_BYTES),
             request->path.data);
    blot_out_keys(path);
    snprintf(status, sizeof status, "%u", request->status);
    snprintf(duration_ms, sizeof duration_ms, "%.1f",
             (double)(clock_now_us() - request->started_us) / 1000);
    const struct log_field fields[] = {
        { "request_id", request->trace_id },
        { "method", request->method },
        { "path", path },
        { "status", .literal = status },
        { "duration_ms", .literal = duration_ms },
        { "tenant", request->tenant },
        { "key_id", request->key_id[0] != '\0' ? request->key_id : NULL },
        { "broken_off", .literal = completed ? NULL : "true" },
        { 0 },
    };
    const char *tenant = request->tenant;
    if (log_is_json())
        log_with(fields, "request");
    else
        log_line("%.16s %s %s %s ms request=%s%s%s%s", request->method, path, status, duration_ms,
                 request->trace_id, tenant != NULL ? " tenant=" : "", tenant != NULL ? tenant : "",
                 completed ? "" : " (broken off)");
}

void access_log_end(const struct request *request, bool completed)
{
    if (request->quiet && (request->status / 100 == 2 || request->status == 503))
        return;
    access_log_counts[request->status < HTTP_STATUS_END ? request->status : 0]++;
    if (!is_off)
        write_line(request, completed);
}
