#include "server/session/hoarding.h"

#include <sys/eventfd.h>

#include "base/log.h"
#include "server/session/session.h"

enum { CHECK_MS = 250, RELEASE_MS = 2000, HEADROOM = 16 };

static struct timer check;

/* Not the loop's epoll: watches are charged to whoever created one, and that may have been root. */
static int probe_fd;
static int spare_fds[HEADROOM];

static bool watches_are_short(void)
{
    int added = 0;
    while (added < HEADROOM &&
           epoll_ctl(probe_fd, EPOLL_CTL_ADD, spare_fds[added], &(struct epoll_event){ 0 }) == 0)
        added++;
    for (int i = 0; i < added; i++)
        epoll_ctl(probe_fd, EPOLL_CTL_DEL, spare_fds[i], NULL);
    return added < HEADROOM;
}

static struct session *find_hoarder(void)
{
    struct session *hoarder = NULL;
    int64_t most_bytes = 8 * MIB; /* Below this, some other program of our user's has them. */
    list_for_each (session, sessions_all(), struct session, node) {
        int64_t bytes = guest_usage(session).kernel_bytes;
        if (bytes > most_bytes) {
            hoarder = session;
            most_bytes = bytes;
        }
    }
    return hoarder;
}

static void on_check(struct timer *timer)
{
    struct session *hoarder = watches_are_short() ? find_hoarder() : NULL;
    if (hoarder != NULL) {
        log_line("session %s: killed for using up fs.epoll.max_user_watches", hoarder->id);
        const char *fate = "it used up the host's epoll watches";
        trail_stopped(hoarder, "quota_exceeded", fate);
        kernel_guest_lost(hoarder, fate);
    }
    timer_start(timer, hoarder != NULL ? RELEASE_MS : CHECK_MS, on_check);
}

void hoarding_start(void)
{
    probe_fd = epoll_create1(EPOLL_CLOEXEC);
    for (int i = 0; i < HEADROOM; i++)
        if (probe_fd < 0 || (spare_fds[i] = eventfd(0, EFD_CLOEXEC)) < 0)
            die("cannot create a descriptor: %m");
    on_check(&check);
}
