#include "server/session/twin.h"

#include <inttypes.h>
#include <sys/param.h>

#include "server/limits.h"
#include "server/session/session.h"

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
    int64_t bytes = session->kernel.bytes;

    /* Init cannot see how much of a template's data the kernel has changed, and so holds itself. */
    if (templates_find(session->settings.template)->warm_up != NULL)
        bytes = MAX(bytes, guest_backend->usage(session->guest->sandbox).memory_bytes);
    int64_t mb = MIN(bytes / (int64_t)MIB, cap_mb(&session->settings));
    return roundup(mb + mb / PAGE_TABLE_SHARE + PROCESS_MB, STEP_MB);
}

/* Room first: the fork itself could otherwise get a kernel at its limit killed. */
static void order(struct session *session, bool wanted)
{
    struct guest *guest = session->guest;
    if (!wanted && guest->twin_mb == 0)
        return;
    guest->twin_mb = guest_backend->make_room(guest->sandbox, wanted ? room_mb(session) : 0);
    link_send_number(&guest->link, session->kernel.stream, MESSAGE_TWIN, wanted);
}

void twin_renew(struct session *session, struct execution *execution)
{
    struct recovery *recovery = &session->recovery;
    bool too_large = session->kernel.bytes > mb_to_bytes(limits.max_rollback_mb);
    if (execution->count > 0) {
        if (too_large && !recovery->too_large && twin_most_mb(&session->settings) > 0) {
            OWNED_STRING notice = xasprintf("the kernel holds more than %" PRId64
                                            " MiB (max_rollback_mb), so the variables cannot be "
                                            "rolled back if a cell crashes it",
                                            limits.max_rollback_mb);
            transcript_notice(&execution->transcript, notice);
        }
        recovery->too_large = too_large;
    }

    /* Before its first cell a kernel can be made again, from the template and the save. */
    order(session, twin_most_mb(&session->settings) > 0 && recovery->used && !too_large);
}

void twin_insist(struct session *session)
{
    order(session, true);
}
