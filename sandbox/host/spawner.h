/* The server's side of a template: asks for kernels, and follows each until it is reaped. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/fd.h"

struct spawner_events {
    /* Fills in a spawn request's descriptors, which the spawner closes. Unused slots stay -1. */
    bool (*open_fds)(void *owner, int fds[PACKET_MAX_FDS], struct error *err);
    void (*failed)(void *owner, const struct error *err);
    void (*reaped)(void *owner, uint32_t stream, int wait_status);

    /* The anchor has gone, or the first template did not start. */
    void (*lost)(void);
};

/* It lasts as long as the process. For an anchor that has no template, it only reports `lost`. */
struct spawner *spawner_start(int reports_fd, bool has_template,
                              const struct spawner_events *events);

bool spawner_is_up(const struct spawner *spawner);

/* Waits as long as there is no template, and is repeated if one dies before answering. */
void spawner_request(struct spawner *spawner, void *owner, uint32_t stream);

/* No more events come for this owner. */
void spawner_forget(struct spawner *spawner, const void *owner);
