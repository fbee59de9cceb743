/*
 * A hostile init's messages, each a byte that picks the stream and the type, a length, and a body.
 * A type beyond the relays' is a deed of the origin's. Dialling is replaced by a pair of sockets.
 */
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/protocol.h"
#include "server/egress/tunnel.h"
#include "tests/fuzz/fuzz.h"

enum { STREAMS = 4 };
enum deed { ANSWER_DIAL = MESSAGE_RELAY_CLOSE - MESSAGE_RELAY_OPEN + 1, SPEAK, GO, NARROW, DEEDS };

static struct dial {
    dial_handler *done; /* NULL unless it is under way. */
    void *owner;
    int origin;
} dials[STREAMS];
static bool narrowed;

struct dial *__wrap_dial_start(struct dial_queue *queue, struct share *share,
                               const struct destination *destination, bool tunnels,
                               dial_handler *done, void *owner);
void __wrap_dial_cancel(struct dial *dial);

struct dial *__wrap_dial_start(struct dial_queue *queue, struct share *share,
                               const struct destination *destination, bool tunnels,
                               dial_handler *done, void *owner)
{
    struct dial *dial = &dials[((struct tunnel *)owner)->relay.stream - STREAM_FIRST_RELAY];
    require(!narrowed && strcmp(destination->host, "a.test") == 0 && dial->owner == NULL);
    *dial = (struct dial){ done, owner, -1 };
    return dial;
}

void __wrap_dial_cancel(struct dial *dial)
{
    require(dial->done != NULL);
    dial->done = NULL;
}

static struct account *account(const struct egress *egress)
{
    return NULL;
}

static bool permits(const struct egress *egress, const struct destination *destination,
                    struct error *err)
{
    return (!narrowed && strcmp(destination->host, "a.test") == 0) ||
           fail(err, ERROR_HOST_NOT_ALLOWED, "not allowed");
}

static bool spend(struct egress *egress, size_t bytes, struct error *err)
{
    require(!narrowed);
    return true;
}

static void note(struct egress *egress, const struct destination *destination,
                 const struct error *err)
{
}

static const struct service *find_service(const struct egress *egress, const char *name,
                                          struct error *err)
{
    error_set(err, ERROR_FORBIDDEN, "not granted");
    return NULL;
}

static void note_call(struct egress *egress, const struct call_note *call, const struct error *err)
{
}

static void answer(struct dial *dial, bool connects)
{
    struct error err = { ERROR_UNAVAILABLE, "nobody is there" };
    dial_handler *done = dial->done;
    int ends[2] = { -1, -1 };
    require(!connects || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    dial->done = NULL;
    dial->origin = ends[1];
    done(dial->owner, ends[0], connects ? NULL : &err);
}

/* False if that would have broken the link. */
static bool act(struct egress *egress, unsigned choice, struct slice body)
{
    struct dial *dial = &dials[choice % STREAMS];
    uint32_t stream = STREAM_FIRST_RELAY + choice % STREAMS;
    unsigned deed = choice / STREAMS % DEEDS;
    if (deed < ANSWER_DIAL)
        return egress_admit(egress, stream, MESSAGE_RELAY_OPEN + deed) >= (int64_t)body.length &&
               egress_take(egress, stream, MESSAGE_RELAY_OPEN + deed,
                           &(struct wire){ .rest = body });
    if (deed == ANSWER_DIAL && dial->done != NULL)
        answer(dial, body.length == 0);
    if (deed == SPEAK && dial->origin >= 0)
        (void)send(dial->origin, body.data, body.length, MSG_NOSIGNAL);
    if (deed == GO)
        fd_drop(&dial->origin);
    narrowed |= deed == NARROW;
    egress_review(egress);
    return true;
}

static void fuzz(struct slice input)
{
    static const struct egress_owner owner = {
        .account = account,
        .permits = permits,
        .spend = spend,
        .note = note,
        .find_service = find_service,
        .note_call = note_call,
    };
    struct link link = { .fd = -1 }; /* Which sends nothing. */
    struct egress egress;
    egress_start(&egress, &link, &owner);
    narrowed = false;
    for (size_t i = 0; i < STREAMS; i++)
        dials[i] = (struct dial){ .origin = -1 };

    for (bool whole = true; whole && input.length >= 2; turn_without_sleeping()) {
        struct slice body = { input.data + 2, MIN((unsigned char)input.data[1], input.length - 2) };
        whole = act(&egress, (unsigned char)input.data[0], body);
        input = slice_from(input, 2 + body.length);
    }

    egress_stop(&egress);
    require(egress.count == 0);
    for (size_t i = 0; i < STREAMS; i++) {
        require(dials[i].done == NULL);
        fd_drop(&dials[i].origin);
    }
}
