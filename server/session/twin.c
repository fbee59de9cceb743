#include "server/session/twin.h"

#include <inttypes.h>
#include <sys/param.h>

#include "server/limits/limits.h"
#include "server/session/session.h"

enum { SOON_MS = 1 }; /* Time for the reply to leave, and for a client nearby to read it. */

static int64_t cap_mb(const struct settings *settings)
{
    return MIN(settings->limits.memory_mb, limits.max_rollback_mb);
}

int64_t twin_most_mb(const struct settings *settings)
{
    return settings->recovers ? cap_mb(settings) : 0;
}

/* A cell may write to every page that the twin shares. In steps, so that the limit seldom changes.
 */
static int64_t room_mb(const struct session *session)
{
    enum { PAGE_TABLE_SHARE = 128, PROCESS_MB = 4, STEP_MB = 8 };
    int64_t bytes = 0;
    int64_t twins = 0;
    kernels_for_each (kernel, session) {
        bytes += kernel->twinned ? MIN(kernel->bytes, INT64_MAX / KERNELS_MAX) : 0;
        twins += kernel->twinned;
    }
    if (twins == 0)
        return 0;

    /* Init cannot see how much of a template's data the kernel has changed, and so holds itself. */
    if (templates_find(session->settings.template)->warm_up != NULL) {
        int64_t used_bytes = session->guest->backend->usage(session->guest->sandbox).memory_bytes;
        bytes = MAX(bytes, used_bytes);
    }
    int64_t mb = MIN(bytes / (int64_t)MIB, cap_mb(&session->settings));
    return roundup(mb + mb / PAGE_TABLE_SHARE + twins * PROCESS_MB, STEP_MB);
}

void twin_forget(struct kernel *kernel)
{
    kernel->owed_twin = false;
    timer_stop(&kernel->twin_order);
}

/* Room first: the fork itself could otherwise get a kernel at its limit killed. */
static void order(struct kernel *kernel, bool wanted)
{
    struct guest *guest = kernel->session->guest;
    twin_forget(kernel);
    if (!wanted && guest->twin_mb == 0)
        return;
    kernel->twinned = wanted;
    guest_make_room(guest, room_mb(kernel->session));
    link_send_number(&guest->link, kernel->stream, MESSAGE_TWIN, wanted);
}

static bool is_too_large(const struct kernel *kernel)
{
    return kernel->bytes > mb_to_bytes(limits.max_rollback_mb);
}

void twin_renew(struct kernel *kernel, struct execution *execution)
{
    struct recovery *recovery = &kernel->recovery;
    bool too_large = is_too_large(kernel);
    if (execution->count > 0) {
        if (too_large && !recovery->too_large && twin_most_mb(&kernel->session->settings) > 0) {
            OWNED_STRING notice = xasprintf("the kernel holds more than %" PRId64
                                            " MiB (max_rollback_mb), so the variables cannot be "
                                            "rolled back if a cell crashes it",
                                            limits.max_rollback_mb);
            transcript_notice(&execution->transcript, notice);
        }
        recovery->too_large = too_large;
    }
    kernel->owed_twin = true;
}

void twin_settle(struct kernel *kernel)
{
    /* Before its first cell a kernel can be made again, from the template and the save. */
    if (kernel->owed_twin && kernel->state != KERNEL_ENDING)
        order(kernel, twin_most_mb(&kernel->session->settings) > 0 && kernel->recovery.used &&
                          !is_too_large(kernel));
}

static void on_soon(struct timer *timer)
{
    twin_settle(CONTAINER_OF(timer, struct kernel, twin_order));
}

void twin_settle_soon(struct kernel *kernel)
{
    if (kernel->owed_twin)
        timer_start(&kernel->twin_order, SOON_MS, on_soon);
}

void twin_insist(struct kernel *kernel)
{
    order(kernel, true);
}
