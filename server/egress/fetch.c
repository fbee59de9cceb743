#include "server/egress/fetch.h"

#include "base/fd.h"
#include "base/log.h"

enum { HANDSHAKE_MS = 20000, KEPT_CONNECTIONS = 128 };

static struct {
    CURLM *multi;
    const char *authorities;
    struct curl_slist *no_lookup;
    struct timer timer;
} client;

void fetch_require(CURLcode result)
{
    if (result != CURLE_OK)
        die("libcurl: %s", curl_easy_strerror(result));
}

/* The loop */

static void act(curl_socket_t fd, int events)
{
    int count;
    curl_multi_socket_action(client.multi, fd, events, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(client.multi, &count)) != NULL;) {
        struct fetch *fetch;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &fetch);
        fetch->done(fetch, message->data.result);
    }
}

static void on_socket(struct watch *watch, uint32_t events)
{
    /* libcurl finds an error for itself, after any answer that came before it. */
    act(watch->fd,
        (events != EPOLLOUT ? CURL_CSELECT_IN : 0) | (events != EPOLLIN ? CURL_CSELECT_OUT : 0));
}

static int set_timer(CURLM *multi, long delay_ms, void *unused);

/* libcurl rounds a delay down, and does not ask again for a timer that has come too early. */
static void on_timer(struct timer *timer)
{
    long delay_ms = -1;
    act(CURL_SOCKET_TIMEOUT, 0);
    curl_multi_timeout(client.multi, &delay_ms);
    set_timer(client.multi, delay_ms, NULL);
}

static int set_watch(CURL *easy, curl_socket_t fd, int wanted, void *unused, void *assigned)
{
    struct watch *watch = assigned != NULL ? assigned : xcalloc(1, sizeof *watch);
    if (wanted == CURL_POLL_REMOVE) {
        watch_stop(watch);
        free(watch);
        return 0;
    }
    curl_multi_assign(client.multi, fd, watch);
    watch_start(watch, fd,
                (wanted & CURL_POLL_IN ? EPOLLIN : 0) | (wanted & CURL_POLL_OUT ? EPOLLOUT : 0),
                on_socket);
    return 0;
}

static int set_timer(CURLM *multi, long delay_ms, void *unused)
{
    if (delay_ms < 0)
        timer_stop(&client.timer);
    else
        timer_start(&client.timer, delay_ms, on_timer);
    return 0;
}

bool fetch_configure(const char *authorities, struct error *err)
{
    client.authorities = authorities;
    if (client.multi != NULL)
        return true;
    unsetenv("SSLKEYLOGFILE"); /* libcurl would write the keys of every connection there. */
    client.no_lookup = curl_slist_append(NULL, "::127.0.0.1:");
    if (client.no_lookup == NULL || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK ||
        (client.multi = curl_multi_init()) == NULL)
        return fail(err, ERROR_INTERNAL, "cannot start libcurl");
    curl_multi_setopt(client.multi, CURLMOPT_SOCKETFUNCTION, set_watch);
    curl_multi_setopt(client.multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(client.multi, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
    return true;
}

/* A request */

static curl_socket_t give_socket(void *owner, curlsocktype purpose, struct curl_sockaddr *address)
{
    return fd_take(&((struct fetch *)owner)->fd);
}

static int say_connected(void *unused, curl_socket_t fd, curlsocktype purpose)
{
    return CURL_SOCKOPT_ALREADY_CONNECTED;
}

static void use_own_socket(struct fetch *fetch)
{
    fetch_set(fetch, CURLOPT_CONNECT_TO, client.no_lookup);
    fetch_set(fetch, CURLOPT_OPENSOCKETFUNCTION, give_socket);
    fetch_set(fetch, CURLOPT_OPENSOCKETDATA, fetch);
    fetch_set(fetch, CURLOPT_SOCKOPTFUNCTION, say_connected);
    fetch_set(fetch, CURLOPT_FRESH_CONNECT, 1L);
    fetch_set(fetch, CURLOPT_FORBID_REUSE, 1L);
}

static void verify_tls(struct fetch *fetch)
{
    fetch_set(fetch, CURLOPT_PROTOCOLS_STR, "https");
    fetch_set(fetch, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    fetch_set(fetch, CURLOPT_SSL_VERIFYPEER, 1L);
    fetch_set(fetch, CURLOPT_SSL_VERIFYHOST, 2L);
    fetch_set(fetch, CURLOPT_CONNECTTIMEOUT_MS, (long)HANDSHAKE_MS);
    if (client.authorities != NULL)
        fetch_set(fetch, CURLOPT_CAINFO, client.authorities);

    /* With a folder too, libcurl would parse the whole file anew for each connection. */
    (void)curl_easy_setopt(fetch->easy, CURLOPT_CAPATH, NULL);
}

static void init(struct fetch *fetch, int fd, fetch_handler *done)
{
    *fetch = (struct fetch){ curl_easy_init(), fd, done };
    fetch_set(fetch, CURLOPT_PROXY, "");
    fetch_set(fetch, CURLOPT_TCP_KEEPALIVE, 1L);
    fetch_set(fetch, CURLOPT_PRIVATE, fetch);
    fetch_set(fetch, CURLOPT_NOSIGNAL, 1L);
    fetch_set(fetch, CURLOPT_PATH_AS_IS, 1L);

    /* A paused HTTP/2 stream goes on filling memory. */
    fetch_set(fetch, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
}

void fetch_init(struct fetch *fetch, int fd, fetch_handler *done)
{
    init(fetch, fd, done);
    use_own_socket(fetch);
    verify_tls(fetch);
}

void fetch_init_direct(struct fetch *fetch, fetch_handler *done)
{
    init(fetch, -1, done);
    fetch_set(fetch, CURLOPT_PROTOCOLS_STR, "http");
    fetch_set(fetch, CURLOPT_QUICK_EXIT, 1L); /* Or dropping it would wait for a slow lookup. */
}

void fetch_start(struct fetch *fetch)
{
    if (curl_multi_add_handle(client.multi, fetch->easy) != CURLM_OK)
        fetch_require(CURLE_OUT_OF_MEMORY);
}

void fetch_drop(struct fetch *fetch)
{
    if (fetch->easy == NULL)
        return;
    curl_multi_remove_handle(client.multi, fetch->easy);
    curl_easy_cleanup(fetch->easy);
    fetch->easy = NULL;
    fd_drop(&fetch->fd);
}
