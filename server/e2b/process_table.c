#include "server/e2b/process_table.h"

#include "base/table.h"
#include "server/e2b/process_end.h"
#include "server/json/text.h"

enum { REMEMBERED_MS = 30000, MOST_REMEMBERED = 256 };

/* Exists only while it has a process. */
struct process_table {
    struct list running, ended; /* Oldest first. */
    size_t ended_count;
};

static struct table tables; /* By the sandbox's id. */

static struct process_table *table_for(const struct session *sandbox)
{
    struct process_table *table = table_find(&tables, sandbox->id);
    if (table != NULL)
        return table;
    table = table_get(&tables, sandbox->id, sizeof *table);
    list_init(&table->running);
    list_init(&table->ended);
    return table;
}

static void process_free(struct process *process)
{
    timer_stop(&process->expiry);
    budget_set(&process->charge, 0);
    buffer_drop(&process->config);
    json_decref(process->ending);
    free(process->tag);
    free(process);
}

static void forget(struct process *process)
{
    process->table->ended_count--;
    list_remove(&process->node);
    process_free(process);
}

static void on_expiry(struct timer *timer)
{
    struct process *process = CONTAINER_OF(timer, struct process, expiry);
    struct process_table *table = process->table;
    forget(process);
    if (list_empty(&table->running) && list_empty(&table->ended))
        table_remove(&tables, table);
}

static void on_done(struct execution *execution)
{
    struct process *process = execution->request.context;
    struct process_table *table = process->table;
    process->execution = NULL;
    process->pid = execution->pid;
    process->ending = process_end_event(execution);
    execution_unref(execution);
    buffer_drop(&process->config);
    budget_set(&process->charge, KIB);

    if (table->ended_count == MOST_REMEMBERED)
        forget(list_first(&table->ended, struct process, node));
    list_remove(&process->node);
    list_append(&table->ended, &process->node);
    table->ended_count++;
    timer_start(&process->expiry, REMEMBERED_MS, on_expiry);
}

struct process *process_table_start(struct session *sandbox, struct execution_request *order,
                                    const json_t *config, struct error *err)
{
    struct process *process = xcalloc(1, sizeof *process);
    OWNED_STRING text = json_dumps(config, JSON_COMPACT);
    buffer_puts(&process->config, text != NULL ? text : "{}");
    process->charge.account = order->account;
    order->done = on_done;
    order->context = process;
    if (!budget_hold(&process->charge, process->config.length, err) ||
        (process->execution = session_execute(sandbox, order, err)) == NULL) {
        process_free(process);
        return NULL;
    }
    process->tag = order->tag != NULL ? xstrdup(order->tag) : NULL;
    process->table = table_for(sandbox);
    list_append(&process->table->running, &process->node);
    return process;
}

/* 0 if it has not started. */
static int pid_of(const struct process *process)
{
    return process->execution != NULL ? process->execution->pid : process->pid;
}

static bool is_running(const struct process *process)
{
    return pid_of(process) != 0 && !process->killed && process->execution != NULL &&
           !process->execution->ended;
}

/* Tags may be repeated, and pids start again with each pause. */
static struct process *newest(const struct list *processes, int64_t pid, const char *tag)
{
    struct process *found = NULL;
    list_for_each (process, processes, struct process, node) {
        bool selected = tag != NULL ? process->tag != NULL && strcmp(process->tag, tag) == 0
                                    : pid_of(process) == pid;
        if (selected && pid_of(process) != 0)
            found = process;
    }
    return found;
}

static struct process *find(const struct session *sandbox, json_t *message, bool running_only,
                            struct error *err)
{
    struct fields selector = { NULL, "process.", err };
    int64_t pid = -1;
    const char *tag = NULL;
    if (!fields_object(&(struct fields){ message, "", err }, "process", &selector.object) ||
        !fields_whole(&selector, "pid", 0, UINT32_MAX, &pid) ||
        !fields_text(&selector, "tag", &tag))
        return NULL;
    if ((pid >= 0) == (tag != NULL)) {
        error_set(err, ERROR_INVALID_REQUEST, "`process` must have either a `pid` or a `tag`");
        return NULL;
    }

    const struct process_table *table = table_find(&tables, sandbox->id);
    struct process *process = table != NULL ? newest(&table->running, pid, tag) : NULL;
    if (process == NULL && table != NULL)
        process = newest(&table->ended, pid, tag);
    if (process != NULL && (!running_only || is_running(process)))
        return process;
    if (tag != NULL)
        error_set(err, ERROR_EXECUTION_NOT_FOUND, "process with tag %.256s not found", tag);
    else
        error_set(err, ERROR_EXECUTION_NOT_FOUND, "process with pid %u not found", (unsigned)pid);
    return NULL;
}

struct process *process_table_find(const struct session *sandbox, json_t *message,
                                   struct error *err)
{
    return find(sandbox, message, false, err);
}

struct process *process_table_find_running(const struct session *sandbox, json_t *message,
                                           struct error *err)
{
    return find(sandbox, message, true, err);
}

static void describe(const struct process *process, struct buffer *out)
{
    buffer_printf(out, "{\"pid\":%d,", pid_of(process));
    if (process->tag != NULL) {
        buffer_puts(out, "\"tag\":");
        jtext_quote(out, slice_of(process->tag));
        buffer_puts(out, ",");
    }
    buffer_printf(out, "\"config\":%s}", process->config.data);
}

bool process_table_list(const struct session *sandbox, struct charge *charge, struct buffer *out,
                        struct error *err)
{
    const struct process_table *table = table_find(&tables, sandbox->id);
    const char *separator = "";
    buffer_puts(out, "{\"processes\":[");
    if (table != NULL) {
        list_for_each (process, &table->running, struct process, node) {
            if (!is_running(process))
                continue;
            if (!budget_hold(charge, out->length + process->config.length, err))
                return false;
            buffer_puts(out, separator);
            describe(process, out);
            separator = ",";
        }
    }
    buffer_puts(out, "]}");
    return true;
}
