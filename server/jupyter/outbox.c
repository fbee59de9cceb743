#include "server/jupyter/outbox.h"

static const char gap_notice[] = "output is missing here, because this client was away or too far "
                                 "behind (max_event_bytes); the session's history has more";

struct letter {
    struct list node;
    struct message *message;
    bool paced, is_notice;
};

static void insert(struct outbox *outbox, struct list *before, struct letter content)
{
    struct letter *letter = xcalloc(1, sizeof *letter);
    size_t bytes = content.message->text.length;
    *letter = content;
    list_append(before, &letter->node);
    budget_set(&outbox->charge, outbox->charge.bytes + bytes);
    outbox->loose_bytes += letter->paced ? 0 : bytes;
}

static void discard(struct outbox *outbox, struct letter *letter)
{
    size_t bytes = letter->message->text.length;
    budget_set(&outbox->charge, outbox->charge.bytes - bytes);
    outbox->loose_bytes -= letter->paced ? 0 : bytes;
    list_remove(&letter->node);
    message_unref(letter->message);
    free(letter);
}

void outbox_init(struct outbox *outbox, struct account *account)
{
    *outbox = (struct outbox){ .charge.account = account };
    list_init(&outbox->letters);
}

void outbox_drop(struct outbox *outbox)
{
    list_for_each (letter, &outbox->letters, struct letter, node)
        discard(outbox, letter);
    outbox->sending = false;
}

void outbox_add(struct outbox *outbox, struct message *message, bool paced)
{
    insert(outbox, &outbox->letters,
           (struct letter){ .message = message_ref(message), .paced = paced });
}

struct slice outbox_start_sending(struct outbox *outbox)
{
    const struct letter *first = list_first(&outbox->letters, struct letter, node);
    outbox->sending = first != NULL;
    return first != NULL ? buffer_slice(&first->message->text) : slice_of("");
}

void outbox_finish_sending(struct outbox *outbox)
{
    outbox->sending = false;
    discard(outbox, list_first(&outbox->letters, struct letter, node));
}

void outbox_loosen(struct outbox *outbox)
{
    list_for_each (letter, &outbox->letters, struct letter, node)
        letter->paced = false;
    outbox->loose_bytes = outbox->charge.bytes;
    outbox->sending = false;
}

static void replace_with_notice(struct outbox *outbox, struct letter *letter)
{
    struct list *previous = letter->node.previous;
    if (previous == &outbox->letters || !CONTAINER_OF(previous, struct letter, node)->is_notice)
        insert(outbox, &letter->node,
               (struct letter){ .message = message_in_place_of(letter->message, gap_notice),
                                .is_notice = true });
    discard(outbox, letter);
}

/* It goes well below the bound, so that the walk is seldom needed. */
bool outbox_trim(struct outbox *outbox, size_t most_bytes)
{
    if (outbox->loose_bytes <= most_bytes)
        return true;
    list_for_each (letter, &outbox->letters, struct letter, node) {
        bool on_its_way = outbox->sending && letter->node.previous == &outbox->letters;
        if (letter->message->is_output && !letter->paced && !on_its_way)
            replace_with_notice(outbox, letter);
        if (outbox->loose_bytes <= most_bytes / 4 * 3)
            return true;
    }
    return false;
}
