#include "server/cluster/peer.h"

#include <nettle/memops.h>
#include <strings.h>

#include "server/http/access_log.h"
#include "server/http/headers.h"

/* "LEG PROOF". The proof is for one node, so an address that has changed hands is noticed. */
#define PEER_HEADER "Warmcell-Peer"

enum { CONNECT_MS = 2000, KEEPALIVE_S = 5 };

static void prove(const struct node *to, char proof[SIGNATURE_DIGITS + 1])
{
    OWNED_STRING subject = xasprintf("node\n%s", to->id);
    keys_sign_as_admin(slice_of(subject), proof);
}

bool peer_read_leg(struct request *request, struct error *err)
{
    const char *header = request_header(request, PEER_HEADER);
    if (header == NULL)
        return true;
    char proof[SIGNATURE_DIGITS + 1];
    prove(this_node, proof);
    if (strlen(header) != 2 + SIGNATURE_DIGITS || header[0] < '0' + LEG_OWNER ||
        header[0] > '0' + LEG_COPY || !memeql_sec(header + 2, proof, SIGNATURE_DIGITS))
        return fail(err, ERROR_UNAVAILABLE,
                    "node %s got a request that was meant for another node, or came from one with "
                    "another admin key",
                    this_node->id);
    request->leg = (unsigned)(header[0] - '0');
    request->counted = request->leg > LEG_OWNER;
    return true;
}

struct node *peer_chosen_node(const struct request *request)
{
    const char *id = request_header(request, NODE_HEADER);
    return id != NULL ? nodes_find(slice_of(id)) : NULL;
}

bool peer_is_worth_trying(const struct node *node)
{
    return node->url != NULL && node->silences == 0;
}

bool peer_is_hop_header(const char *name)
{
    static const char *const names[] = {
        "Connection", "Content-Length",    "Expect",  "Keep-Alive", "TE",
        "Trailer",    "Transfer-Encoding", "Upgrade", PEER_HEADER,
    };
    for (size_t i = 0; i < LENGTH(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return true;
    return false;
}

static void add_line(struct peer_request *peer, const char *line)
{
    peer->headers = curl_slist_append(peer->headers, line);
    fetch_require(peer->headers != NULL ? CURLE_OK : CURLE_OUT_OF_MEMORY);
}

/*
 * To libcurl, "Name;" is an empty header, and "Name:" is none. libmicrohttpd 0.9.75 adds a folded
 * line to the name, which the next node would then read as another.
 */
static void copy_header(const char *name, const char *value, void *peer)
{
    OWNED_STRING line = xasprintf("%s%s%s", name, value[0] != '\0' ? ": " : ";", value);
    if (!peer_is_hop_header(name) && strcasecmp(name, TRACE_HEADER) != 0 &&
        strpbrk(name, ":; \t") == NULL && strpbrk(line, "\r\n") == NULL)
        add_line(peer, line);
}

static void set_headers(struct peer_request *peer, enum leg leg, const struct request *origin)
{
    char proof[SIGNATURE_DIGITS + 1];
    prove(peer->node, proof);
    OWNED_STRING own = xasprintf(PEER_HEADER ": %d %s", leg, proof);
    add_line(peer, own);
    if (origin != NULL) {
        OWNED_STRING trace = xasprintf(TRACE_HEADER ": %s", origin->trace_id);
        add_line(peer, trace);
        headers_with_prefix(origin, "", copy_header, peer);
        if (leg == LEG_HOME && request_header(origin, NODE_HEADER) == NULL) {
            OWNED_STRING chosen = xasprintf(NODE_HEADER ": %s", this_node->id);
            add_line(peer, chosen);
        }
        add_line(peer, "Accept:");
        add_line(peer, "Content-Type:");
    } else {
        add_line(peer, "Host: localhost"); /* It may not answer to the name that we have for it. */
        add_line(peer, "Content-Type: application/json");
    }
    fetch_set(&peer->fetch, CURLOPT_HTTPHEADER, peer->headers);
}

void peer_prepare(struct peer_request *peer, struct node *node, enum leg leg, const char *method,
                  const char *target, const struct request *origin, fetch_handler *done)
{
    struct fetch *fetch = &peer->fetch;
    *peer = (struct peer_request){ .node = node };
    fetch_init_direct(fetch, done);
    fetch_set(fetch, CURLOPT_URL, node->url);
    fetch_set(fetch, CURLOPT_REQUEST_TARGET, target);
    fetch_set(fetch, CURLOPT_CUSTOMREQUEST, method);
    fetch_set(fetch, CURLOPT_NOBODY, (long)(strcmp(method, "HEAD") == 0));
    fetch_set(fetch, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    fetch_set(fetch, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_S);
    fetch_set(fetch, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_S);
    set_headers(peer, leg, origin);
}

void peer_set_body(struct peer_request *peer, struct slice body)
{
    if (body.length == 0)
        return;
    fetch_set(&peer->fetch, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.length);
    fetch_set(&peer->fetch, CURLOPT_COPYPOSTFIELDS, body.data);
}

void peer_drop(struct peer_request *peer)
{
    fetch_drop(&peer->fetch);
    curl_slist_free_all(peer->headers);
    peer->headers = NULL;
}
