#include "server/session/advice.h"

#include "server/egress/policy.h"
#include "server/session/session.h"

void advice_put_network(const struct execution *execution, struct buffer *out)
{
    OWNED_BUFFER within = { 0 };
    OWNED_BUFFER beyond = { 0 };
    for (struct slice rest = buffer_slice(&execution->denied); rest.length > 0;) {
        struct slice text = slice_split(&rest, ' ');
        struct rule rule;
        struct error unused;
        struct buffer *list =
            rule_parse(&rule, text, &unused) && policy_covers(&rule) ? &within : &beyond;
        buffer_puts(list, list->length > 0 ? ", " : "");
        buffer_add(list, text);
    }
    if (within.length > 0)
        buffer_printf(out,
                      "This session was not allowed to reach %s. A person can press Allow under "
                      "the cell in warmcell's notebook (session %s), or add to the session's "
                      "network.allow. Then try again.%s",
                      within.data, execution->session->id, beyond.length > 0 ? " " : "");
    if (beyond.length > 0)
        buffer_printf(out,
                      "No session on this server may reach %s. Only its operator can change that "
                      "(allow_network), but a person can upload files instead.",
                      beyond.data);
}

const char *advice_on_variables(const struct execution *cell)
{
    static const char *const sentences[FATE_COUNT] = {
        [FATE_ROLLED_BACK] = ("the kernel died before this cell, and its variables were rolled "
                              "back, which undid any cell that it was running"),
        [FATE_RESET] = ("the kernel was reset before this cell: its variables and imports are "
                        "gone, and files remain"),
    };
    bool has_our_error = cell->status != STATUS_OK && cell->status != STATUS_ERROR;
    bool is_told = has_our_error && (cell->fate == FATE_RESET || execution_died(cell));
    return is_told ? NULL : sentences[cell->fate];
}
