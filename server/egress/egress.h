/*
 * A sandbox's way out: the far end of its proxy port. Init passes on bytes, and all reading and
 * deciding is done here. This knows nothing of sessions, and asks its owner what is allowed.
 */
#pragma once

#include "sandbox/link.h"
#include "server/egress/destination.h"
#include "server/egress/services.h"
#include "server/limits/budget.h"

struct egress;

/* A call to a service as the sandbox wrote it, cut short and without its query. */
struct call_note {
    char service[SERVICE_NAME_MAX + 1], method[16], path[256];
    unsigned status; /* The service's, or 0 if it gave none. */
};

struct egress_owner {
    struct account *(*account)(const struct egress *egress);

    bool (*permits)(const struct egress *egress, const struct destination *destination,
                    struct error *err);

    /* Counts traffic, either way. False once there has been too much. */
    bool (*spend)(struct egress *egress, size_t bytes, struct error *err);

    /* A connection has been made, or with `err` refused, which one that was made can still be. The
     * sandbox has yet to hear. */
    void (*note)(struct egress *egress, const struct destination *destination,
                 const struct error *err);

    /* In place of `permits` and `note`, for a call to a service. */
    const struct service *(*find_service)(const struct egress *egress, const char *name,
                                          struct error *err);
    void (*note_call)(struct egress *egress, const struct call_note *note, const struct error *err);
};

struct egress {
    struct link *link;
    const struct egress_owner *owner;
    struct list tunnels;
    size_t count;
    uint32_t last_stream;
    struct dial_queue *dials;
};

void egress_start(struct egress *egress, struct link *link, const struct egress_owner *owner);

/* Cuts every connection, and sends nothing more. Harmless to repeat. */
void egress_stop(struct egress *egress);

/* Cuts those that are no longer permitted. */
void egress_review(struct egress *egress);

/* As in link_events, for streams from STREAM_FIRST_RELAY on. */
int64_t egress_admit(const struct egress *egress, uint32_t stream, unsigned type);
bool egress_take(struct egress *egress, uint32_t stream, unsigned type, struct wire *fields);
