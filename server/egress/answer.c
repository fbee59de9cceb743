#include "server/egress/answer.h"

/* Whether that was the status line of the final answer. */
static bool end_line(struct answer *answer)
{
    static const char version[] = "HTTP/1.";
    size_t length = answer->column;
    answer->column = 0;
    if (answer->is_interim) {
        answer->is_interim = length > strlen("\r");
        return false;
    }
    bool is_http =
        length >= sizeof answer->line && memcmp(answer->line, version, strlen(version)) == 0;
    answer->is_interim = is_http && answer->line[sizeof answer->line - 1] == '1';
    answer->is_past = !answer->is_interim;
    return is_http && answer->is_past;
}

size_t answer_scan(struct answer *answer, struct slice bytes)
{
    for (size_t i = 0; i < bytes.length && !answer->is_past; i++) {
        if (bytes.data[i] == '\n') {
            if (end_line(answer))
                return i + 1;
        } else if (answer->column < sizeof answer->line) {
            answer->line[answer->column++] = bytes.data[i];
        }
    }
    return 0;
}

/* Of a failed CONNECT most clients show only the first line, so the reason stands there too. */
void answer_refusal(struct buffer *out, unsigned status, const char *message)
{
    OWNED_STRING reason = xasprintf("warmcell: %s", message);
    buffer_printf(
        out,
        "HTTP/1.1 %u %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n" ANSWER_CLOSING
        "\r\n%s\n",
        status, reason, strlen(reason) + 1, reason);
}
