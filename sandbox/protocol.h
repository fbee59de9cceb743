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
    MESSAGE_CONFIGURE, /* (cpus, file_size_bytes, env, folder or nothing): passed to the kernel */
    MESSAGE_KERNEL_REAPED, /* (wait status): its parent, outside the sandbox, saw it end */
    MESSAGE_TWIN, /* (wanted): whether it should have a twin of itself as it is now. The kernel gets
                     () and the twin's channel, on which the twin's maker says (pid) */
    MESSAGE_END_KERNEL, /* (): with its twin, and no other process */
    MESSAGE_WAKE_TWIN, /* (kernel that has gone): its twin is to be the kernel of this new stream */

    /* Init to server, on a kernel's stream. */
    MESSAGE_KERNEL_READY, /* (): it has come to the door. Nothing is sent to it before this */
    MESSAGE_KERNEL_GONE,  /* (enum left_behind): closes the stream, after its execution's END */

    /* Server to init, on an execution's stream. */
    MESSAGE_EXECUTE, /* (kernel, timeout_ms, grace_ms, memory_bytes, keep_bytes, count, manner, env,
                        code). The kernel gets (tag, keep_bytes, ...). A count of 0 makes it a chore
                      */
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
    MESSAGE_COMMAND, /* (timeout_ms, grace_ms, keep_bytes, manner, columns, rows, cpus,
                        file_size_bytes, session's env, env, cwd, stdin, arguments), the last being
                        a field that holds fields. With no columns it has no terminal */

    /* Server to init, on the stream of an execution that is running. */
    MESSAGE_FLOW,   /* (enum flow) */
    MESSAGE_SIGNAL, /* (number): to a command's process group */
    MESSAGE_RESIZE, /* (columns, rows) */

    /* Server to init, on the sandbox's own stream, so that much of it holds up no STOP. */
    MESSAGE_INPUT, /* (execution's stream, whether it is the end, bytes). A kernel gets the last two
                    */

    /* Init to server, on an execution's stream. */
    MESSAGE_SPAWNED, /* (pid): of a command */
    MESSAGE_TAKEN,   /* (bytes): of a command's input, which init no longer holds */
    MESSAGE_PROMPT,  /* * (enum prompt, text) */

    /* On a relay's stream, which init opens with the first. The rest go both ways: see relay.h. */
    MESSAGE_RELAY_OPEN,  /* () */
    MESSAGE_RELAY_DATA,  /* Bytes, with no length before them. */
    MESSAGE_RELAY_TAKEN, /* (bytes): so many more may be sent */
    MESSAGE_RELAY_SHUT,  /* (): no more DATA */
    MESSAGE_RELAY_CLOSE, /* (): nothing more at all */

    /* On the new stream of a cold kernel, which init starts from its program. */
    MESSAGE_START_KERNEL,  /* (timeout_ms, is awaited, modules to preload): to init. The kernel says
                              READY */
    MESSAGE_KERNEL_FAILED, /* (timed out, wait status, the end of its output): to the server, in
                              place of READY. Closes the stream */

    /* On the sandbox's own stream, if the back end needs a warden. */
    MESSAGE_LIMITS,      /* (memory_bytes, processes): to init */
    MESSAGE_MEMORY_KILL, /* (): to the server, before the END of whatever it ends */

    /* On the sandbox's own stream, if the back end caches open files. */
    MESSAGE_LET_GO, /* (): to init, which empties that cache and says the same */

    MESSAGE_TYPE_COUNT,
};

enum { STREAM_SANDBOX = 0 };

/* A twin, its maker, and the twin before it, which may still be dying. */
enum { TWIN_PROCESSES = 3 };

/* Init numbers its relays from here on, and has at most so many at once. */
#define STREAM_FIRST_RELAY (UINT32_C(1) << 31)
enum { RELAYS_MAX = 128 };

/* Where init listens, on the sandbox's loopback. Above the ports that Linux hands out. */
#define PROXY_PORT 61080
#define PROXY_URL "http://127.0.0.1:61080"

enum text_stream { TEXT_STDOUT, TEXT_STDERR, TEXT_STREAM_COUNT };
enum display_kind { DISPLAY_DATA, DISPLAY_UPDATE, DISPLAY_RESULT, DISPLAY_KIND_COUNT };
enum failure_cause { CAUSE_ORDINARY, CAUSE_MEMORY, CAUSE_DISK, CAUSE_COUNT };
enum change { CHANGE_CREATED, CHANGE_MODIFIED, CHANGE_DELETED, CHANGE_COUNT };
enum left_behind { LEFT_NOTHING, LEFT_TWIN, LEFT_FORMER_TWIN /* From before the last cell. */ };
enum language { LANGUAGE_PYTHON, LANGUAGE_BASH, LANGUAGE_COUNT };
enum prompt { PROMPT_NONE, PROMPT_PLAIN, PROMPT_HIDDEN, PROMPT_COUNT };

/* How an execution is to be run. manner.py has the same. */
enum manner {
    MANNER_LISTENS = 1, /* A cell may ask for input. A command's stdin stays open. */
    MANNER_WHOLE = 2,   /* Its output starts out as FLOW_WHOLE, and its results are not clipped. */
    MANNER_DESCRIBES = 4, /* Displays also have their tables and charts as data. */
    MANNER_BASH = 8,      /* From its kernel's language. */
    MANNER_ECHOES = 16, /* A prompt and its answer are printed, which some clients do themselves. */
};

/* What init does with an execution's text. */
enum flow {
    FLOW_CLIPPED, /* See capture.h. */
    FLOW_WHOLE,   /* All is sent as it was written, and the writer waits for the link. */
    FLOW_HELD,    /* The same, and the writer waits now. */
};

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
enum {
    PROMPT_MAX_BYTES = 16384,
    LAST_WORDS_MAX_BYTES = 4096,
    ARTIFACTS_MAX = 1000,
    PATH_MAX_BYTES = 4095,
    PATH_MAX_DEPTH = 128
};

/* A kernel saves its variables in its /tmp, and finds those that the server kept by their number.
 */
#define SAVE_OUTGOING_NAME ".warmcell-variables"
#define SAVES_FOLDER "/opt/warmcell/saves"
#define PACKAGES_FOLDER "/opt/warmcell/packages"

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

/* A cold kernel's arguments are one of these and the modules to preload. Until it is ready,
 * descriptor 1 is the same as 2. */
#define COLD_FLAG "--cold"
#define COLD_AWAITED_FLAG "--cold-awaited"
enum { COLD_FD_STDOUT = 3, COLD_FD_CHANNEL, COLD_FD_BARRIER };
