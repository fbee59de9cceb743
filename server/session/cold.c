#include "server/session/cold.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/wait.h>

#include "server/packages/site.h"
#include "server/session/session.h"

bool cold_start_if_needed(struct kernel *kernel, int64_t timeout_ms)
{
    struct session *session = kernel->session;
    OWNED_STRING originals = site_replaced(session->id);
    if (originals == NULL && session->guest->backend->spawn_kernel != NULL)
        return false;

    const char *preload = templates_find(session->settings.template)->preload;
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, (uint64_t)timeout_ms);
    wire_put_number(&fields, session->phase != SESSION_POOLED);
    wire_put_bytes(&fields, slice_of(preload != NULL ? preload : ""));
    link_send(&session->guest->link, kernel->stream, MESSAGE_START_KERNEL, buffer_slice(&fields));
    kernel->refusals_before = guest_refusals(session->guest);
    return true;
}

/* Of a traceback, that is the exception. */
static struct slice last_line(struct slice text)
{
    while (text.length > 0 && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    size_t start = text.length;
    while (start > 0 && text.data[start - 1] != '\n')
        start--;
    return slice_from(text, start);
}

static void put_cause(const struct kernel *kernel, struct wire *fields, struct buffer *out)
{
    enum { MOST_BYTES = 180 };
    const struct session *session = kernel->session;
    bool timed_out = wire_number(fields) != 0;
    int status = (int)wire_number(fields);
    struct slice words = last_line(wire_bytes(fields));
    if (words.length > MOST_BYTES)
        words.length = utf8_boundary(words, MOST_BYTES);

    if (timed_out)
        buffer_puts(out, "its imports did not finish");
    else if (guest_refusals_since(session->guest, kernel->refusals_before).memory_kills > 0)
        buffer_printf(out, "it ran out of memory, with a `limits.memory_mb` of %" PRId64,
                      session->settings.limits.memory_mb);
    else if (WIFSIGNALED(status))
        buffer_printf(out, "it was killed by signal %d, %s", WTERMSIG(status),
                      strsignal(WTERMSIG(status)));
    else if (words.length > 0)
        utf8_repair(out, words, NULL);
    else
        buffer_printf(out, "it exited with status %d", WEXITSTATUS(status));
}

bool cold_explain_failure(const struct kernel *kernel, struct wire *fields, struct error *err)
{
    OWNED_BUFFER cause = { 0 };
    put_cause(kernel, fields, &cause);
    OWNED_STRING originals = site_replaced(kernel->session->id);
    OWNED_BUFFER message = { 0 };
    buffer_printf(&message, "no kernel could be started%s (%s)",
                  originals != NULL ? " with the session's own packages" : "",
                  buffer_slice(&cause).data);
    if (originals != NULL)
        buffer_printf(&message, ". Install other versions, or go back to the template's: %s",
                      originals);
    error_set(err, originals != NULL ? ERROR_CONFLICT : ERROR_UNAVAILABLE, "%s", message.data);
    return wire_finished(fields);
}
