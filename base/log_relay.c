#include "base/log_relay.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/utf8.h"

enum { LINE_BYTES = 1000, READ_BYTES = 4096 };

static struct {
    int write_fd;
    struct watch pipe;
    struct buffer unfinished;
} relay = { .write_fd = STDERR_FILENO };

/* Our own programs begin a line with the time, which it is about to get again. */
static struct slice without_time(struct slice line)
{
    struct slice rest = line;
    struct slice first = slice_split(&rest, ' ');
    OWNED_STRING word = xstrndup(first.data, first.length);
    int64_t unused;
    return clock_parse(word, &unused) ? rest : line;
}

static void pass_on(struct slice line)
{
    static const struct log_field fields[] = { { "source", "helper" }, { 0 } };
    line = without_time(line);
    log_with(fields, "%.*s", (int)line.length, line.data);
}

/* A long line becomes several. */
static void pass_on_whole_lines(void)
{
    for (;;) {
        struct slice held = buffer_slice(&relay.unfinished);
        const char *end = memchr(held.data, '\n', MIN(held.length, LINE_BYTES + 1));
        if (end == NULL && held.length <= LINE_BYTES)
            return;
        size_t length = end != NULL ? (size_t)(end - held.data) : utf8_boundary(held, LINE_BYTES);
        pass_on((struct slice){ held.data, length });
        buffer_consume(&relay.unfinished, MAX(length + (end != NULL), 1));
    }
}

static bool read_some(void)
{
    ssize_t count = read(relay.pipe.fd, buffer_reserve(&relay.unfinished, READ_BYTES), READ_BYTES);
    buffer_commit(&relay.unfinished, (size_t)MAX(count, 0));
    pass_on_whole_lines();
    return count > 0;
}

static void on_readable(struct watch *watch, uint32_t events)
{
    read_some();
}

bool log_relay_start(struct error *err)
{
    int ends[2];
    if (!log_is_json())
        return true;
    if (pipe2(ends, O_CLOEXEC) < 0 || !fd_set_nonblocking(ends[0]))
        return fail_errno(err, "cannot create a pipe for the log");
    relay.write_fd = ends[1];
    watch_start(&relay.pipe, ends[0], EPOLLIN, on_readable);
    return true;
}

int log_relay_fd(void)
{
    return relay.write_fd;
}

void log_relay_flush(void)
{
    while (relay.pipe.ready != NULL && read_some())
        continue;
    if (relay.unfinished.length > 0)
        pass_on(buffer_slice(&relay.unfinished));
    buffer_drop(&relay.unfinished);
}
