#include "server/session/hoarding.h"

#include <sys/eventfd.h>

#include "base/log.h"
#include "server/session/session.h"

enum { CHECK_MS = 100, RELEASE_MS = 2000 };

static struct timer check;
static int spare_fd;

static struct session *find_hoarder(void)
{
    struct session *hoarder = NULL;
    int64_t most_bytes = 8 * MIB; /* Below this, some other program of our user's has them. */
    list_for_each (session, sessions_all(), struct session, node) {
        const struct guest *guest = guest_running(session);
        int64_t bytes = guest != NULL ? guest_backend->usage(guest->sandbox).kernel_bytes : 0;
        if (bytes > most_bytes) {
            hoarder = session;
            most_bytes = bytes;
        }
    }
    return hoarder;
}

static void on_check(struct timer *timer)
{
    struct session *hoarder = loop_out_of_watches(spare_fd) ? find_hoarder() : NULL;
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
