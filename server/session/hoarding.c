#include "server/session/hoarding.h"

#include <sys/eventfd.h>

#include "base/log.h"
#include "server/session/session.h"

enum { CHECK_MS = 100, RELEASE_MS = 2000 };

static struct timer check;
static int spare_fd;

static int64_t kernel_bytes(const struct sandbox_usage *usage)
{
    return usage->kernel_bytes;
}

static void on_check(struct timer *timer)
{
    /* Below this, it is some other program of our user's that has them. */
    const int64_t suspicious_bytes = 8 * MIB;
    struct session *hoarder =
        loop_out_of_watches(spare_fd) ? guest_heaviest(kernel_bytes, suspicious_bytes) : NULL;
    if (hoarder != NULL) {
        log_line("session %s: killed for using up fs.epoll.max_user_watches", hoarder->id);
        kernel_guest_lost(&hoarder->kernel, "it used up the host's epoll watches");
    }
    timer_start(timer, hoarder != NULL ? RELEASE_MS : CHECK_MS, on_check);
}

void hoarding_start(void)
{
    spare_fd = eventfd(0, EFD_CLOEXEC);
    if (spare_fd < 0)
        die("cannot create an eventfd: %m");
    on_check(&check);
}
