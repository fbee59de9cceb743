/*
 * What the server, a sandbox's init and its kernels say to each other.
 *
 *     server <-- link (link.h) --> init <-- channel --> kernel
 *
 * The server opens a stream of the link for each kernel and for each execution. Fields are as in
 * wire.h; "env" is one bytes field that holds pairs of bytes fields. The parts are built together,
 * so nothing here is versioned.
 */
#pragma once

#include <stdint.h>

#include "base/alloc.h"

enum message_type {
    MESSAGE_CREDIT, /* The link's own. */

    /* Server to init, on a kernel's stream. */
    MESSAGE_CONFIGURE,     /* (cpus, file_size_bytes, env): passed to the kernel */
    MESSAGE_KERNEL_REAPED, /* (wait status): its parent, outside the sandbox, saw it end */
    MESSAGE_TWIN, /* (wanted): whether it should have a twin of itself as it is now. The kernel gets
                     () and the twin's channel, on which the twin's maker says (pid) */
    MESSAGE_END_KERNEL, /* (): with its twin, and no other process */
    MESSAGE_WAKE_TWIN, /* (kernel that has gone): its twin is to be the kernel of this new stream */

    /* Init to server, on a kernel's stream. */
    MESSAGE_KERNEL_READY, /* (): it has come to the door. Nothing is sent to it before this */
    MESSAGE_KERNEL_GONE,  /* (enum left_behind): closes the stream, after its execution's END */

    /* Server to init, on an execution's stream. */
    MESSAGE_EXECUTE, /* (kernel, timeout_ms, grace_ms, memory_bytes, keep_bytes, count, env, code).
                        The kernel gets (tag, keep_bytes, count, env, code). A count of 0 makes it a
                        chore */
    MESSAGE_STOP,    /* (): SIGINT, and SIGKILL after the grace, as at the timeout */

    /* Server to init, on the sandbox's own stream. */
    MESSAGE_KILL_BACKGROUND, /* (): every process but the kernels */

    /* Init to server, on an execution's stream. Those marked * come from the kernel. */
    MESSAGE_TEXT,     /* (enum text_stream, characters skipped before these, bytes) */
    MESSAGE_DISPLAY,  /* * (enum display_kind, display id, metadata, parts...), where a part is
                           (MIME type, is JSON, clipped body) */
    MESSAGE_DROPPED,  /* * (): a display was too large to send */
    MESSAGE_CLEAR,    /* * (wait) */
    MESSAGE_FAILURE,  /* * (enum failure_cause, clipped name, message and traceback) */
    MESSAGE_ARTIFACT, /* (enum change, size, path) */
    MESSAGE_END, /* (enum end_flags, wait status, bytes that the kernel holds): closes the stream */

    /* Kernel to init only. */
    MESSAGE_BEGUN,   /* (): SIGINT would now interrupt the cell */
    MESSAGE_BARRIER, /* (): answered on HELLO_BARRIER once all earlier output is collected */
    MESSAGE_DONE,    /* () */

    /* Server to init, on an execution's stream, in place of an EXECUTE. */
    MESSAGE_COMMAND, /* (timeout_ms, grace_ms, keep_bytes, cpus, file_size_bytes, session's env,
                        env, cwd, stdin, arguments), the last being a field that holds fields */

    MESSAGE_TYPE_COUNT,
};

enum { STREAM_SANDBOX = 0 };

enum text_stream { TEXT_STDOUT, TEXT_STDERR, TEXT_STREAM_COUNT };
enum display_kind { DISPLAY_DATA, DISPLAY_UPDATE, DISPLAY_RESULT, DISPLAY_KIND_COUNT };
enum failure_cause { CAUSE_ORDINARY, CAUSE_MEMORY, CAUSE_DISK, CAUSE_COUNT };
enum change { CHANGE_CREATED, CHANGE_MODIFIED, CHANGE_DELETED, CHANGE_COUNT };
enum left_behind { LEFT_NOTHING, LEFT_TWIN, LEFT_FORMER_TWIN /* From before the last cell. */ };
enum end_flags {
    END_TIMED_OUT = 1,
    END_STOPPED = 2, /* A STOP came while the cell still ran. */
    END_KERNEL_DIED = 4,
    END_ARTIFACTS_INCOMPLETE = 8,
    END_OVER_MEMORY = 16, /* The kernel had grown into the room that was made for its twin. */
};

/* The most that any message may hold. The limits that operators set lie below these. */
#define MESSAGE_MAX_BYTES (128 * MIB)
#define DISPLAY_MAX_BYTES (16 * MIB)
enum { ARTIFACTS_MAX = 1000, PATH_MAX_BYTES = 4095, PATH_MAX_DEPTH = 128 };

/* A kernel saves its variables in its /tmp, and finds those that the server kept by their number.
 */
#define SAVE_OUTGOING_NAME ".warmcell-variables"
#define SAVES_FOLDER "/opt/warmcell/saves"

/* On a channel, each message follows one of these. */
struct channel_header {
    uint32_t type, length;
};

/* A new kernel sends this to init's door, with the descriptors below. */
struct kernel_hello {
    uint32_t stream;
    int32_t pid;
};

enum hello_fd {
    HELLO_STDOUT, /* The reading ends of its descriptors 1 and 2. */
    HELLO_STDERR,
    HELLO_CHANNEL,
    HELLO_BARRIER, /* An eventfd. */
    HELLO_FD_COUNT,
};
