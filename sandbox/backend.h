/*
 * What the session core needs from a way of isolating code. Main thread only.
 *
 * A back end gives each sandbox an init that speaks protocol.h, the folder's `home` and `tmp`
 * as its workspace and /tmp, and its `saves` and `packages`, read-only, as SAVES_FOLDER and
 * PACKAGES_FOLDER. No event is delivered from within the call that causes it.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct sandbox_limits {
    int64_t memory_mb;
    double cpus;
    int64_t processes;
};

/* As the host counts it: nothing here is the sandbox's own word. */
struct sandbox_usage {
    int64_t memory_bytes;
    int64_t kernel_bytes; /* What Linux itself holds for it. */
    int64_t cpu_us;
    int64_t processes;
};

/* How often it has run into its limits. */
struct sandbox_refusals {
    int64_t memory_kills, forks;
    int64_t memory_limit_hits; /* A kill without one of these was for the sum of all sandboxes. */
};

/* The back end's own. */
struct sandbox;

struct sandbox_events {
    /*
     * Unlike the events below, it may come on any thread, within `create` or after `destroy`. It
     * comes once, before `started` or `gone`.
     */
    bool (*make_folders)(void *owner, struct error *err);

    /* The owner takes `link_fd`. */
    void (*started)(void *owner, int link_fd);

    /* The sandbox, or a kernel for it, could not be made. The owner must destroy it. */
    void (*failed)(void *owner, const struct error *err);

    /* Only for a kernel that is not init's child, whose end init cannot see for itself. */
    void (*kernel_reaped)(void *owner, uint32_t kernel, int wait_status);
};

struct backend {
    const char *name;

    /*
     * Whether init must be told the limits on memory and processes (init/warden.h), and how much
     * memory a kernel then needs that is not its cells'.
     */
    bool needs_warden;
    int64_t allowance_mb;

    /* Whether a deleted file that no cell holds may stay open until init is told to LET_GO. */
    bool caches_open_files;

    /* `folder` is the name of the session's folder. `template` counts along those it was given. */
    struct sandbox *(*create)(const char *folder, size_t template,
                              const struct sandbox_limits *limits,
                              const struct sandbox_events *events, void *owner);

    /* These need a sandbox that has started. `kernel` is the kernel's stream on the link. */
    void (*spawn_kernel)(struct sandbox *sandbox, uint32_t kernel);
    bool (*set_limits)(struct sandbox *sandbox, const struct sandbox_limits *limits,
                       struct error *err);

    /* Adds to its limits, for a twin. Room that is in use is not taken back. Returns what it has.
     */
    int64_t (*make_room)(struct sandbox *sandbox, int64_t twin_mb);

    /* Optional. One that gives way gets a small share of a processor that others want too. */
    void (*give_way)(struct sandbox *sandbox, bool gives_way);

    struct sandbox_usage (*usage)(struct sandbox *sandbox);

    /* Optional. Of all sandboxes, with the time of those that have gone. Blocks; any thread. */
    struct sandbox_usage (*total_usage)(void);

    struct sandbox_refusals (*refusals)(struct sandbox *sandbox);
    int64_t (*cpu_us)(struct sandbox *sandbox);

    /*
     * The disk that deleted files on `device` take up while a process keeps them open. It blocks,
     * and is safe on any thread: `token` is a copy of what `identify` gave, and may be stale.
     * With `evasive`, it also looks for files that are held in a way that hides their size.
     */
    const char *(*identify)(struct sandbox *sandbox);
    int64_t (*deleted_bytes)(const char *token, dev_t device, bool *evasive);

    /* Kills every process. No event follows; `gone` is called once none is left. */
    void (*destroy)(struct sandbox *sandbox, void (*gone)(void *context), void *context);

    /* Optional. False while a kernel of that template would have to wait for it to start. */
    bool (*template_is_up)(size_t template);

    /* Whether memory is too short for another sandbox. */
    bool (*exhausted)(void);

    /* The names of the layers in force, ending in NULL. */
    const char *const *(*layers)(void);
};

/* The refusal of a limit below what is in use. Returns false. */
static inline bool sandbox_fail_to_shrink(int64_t used_mb, struct error *err)
{
    return fail(err, ERROR_CONFLICT,
                "the session is using %jd MiB, which is more than that `memory_mb`; free some "
                "memory or restart the session first",
                (intmax_t)used_mb);
}
