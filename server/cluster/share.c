#include "server/cluster/share.h"

#include <nettle/memops.h>

#include "server/cluster/cluster.h"
#include "server/cluster/round.h"
#include "server/http/reply.h"
#include "server/store/key_changes.h"

/* Seals */

static void sign(const json_t *changes, char seal[SIGNATURE_DIGITS + 1])
{
    OWNED_STRING text = json_dumps(changes, JSON_COMPACT | JSON_SORT_KEYS);
    OWNED_STRING subject = xasprintf("keys\n%s", text != NULL ? text : "");
    keys_sign_as_admin(slice_of(subject), seal);
}

json_t *share_seal(json_t *changes)
{
    char seal[SIGNATURE_DIGITS + 1];
    sign(changes, seal);
    return json_pack("{s:O, s:s}", "changes", changes, "seal", seal);
}

json_t *share_unseal(const json_t *sealed)
{
    char expected[SIGNATURE_DIGITS + 1];
    json_t *changes = json_object_get(sealed, "changes");
    const json_t *seal = json_object_get(sealed, "seal");
    if (!json_is_array(changes) || json_string_length(seal) != SIGNATURE_DIGITS)
        return NULL;
    sign(changes, expected);
    return memeql_sec(json_string_value(seal), expected, SIGNATURE_DIGITS) ? changes : NULL;
}

/* Sending */

struct sending {
    struct round round;
    struct waiter *waiter;
};

static void on_sent(struct round *round)
{
    struct sending *sending = CONTAINER_OF(round, struct sending, round);
    round_drop(round);
    sending->waiter->done(sending->waiter, NULL);
    free(sending);
}

void cluster_share_key(const char *id, struct waiter *waiter)
{
    struct error unused;
    OWNED_JSON changes = cluster_is_on() ? key_changes_of(id, &unused) : NULL;
    if (changes == NULL) {
        waiter->done(waiter, NULL);
        return;
    }
    OWNED_JSON body = share_seal(changes);
    struct sending *sending = xcalloc(1, sizeof *sending);
    sending->waiter = waiter;
    round_begin(&sending->round, NULL, ROOM_FOR_OURSELVES, on_sent);
    round_ask_others(&sending->round, "/cluster/v1/keys", body);
}

/* Receiving */

struct delivery {
    struct job job;
    struct request *request;
    json_t *body;
    bool merged;
    struct error error;
};

static void merge(struct job *job)
{
    struct delivery *delivery = CONTAINER_OF(job, struct delivery, job);
    json_t *changes = share_unseal(delivery->body);
    delivery->merged = changes != NULL ? key_changes_merge(changes, &delivery->error)
                                       : fail(&delivery->error, ERROR_FORBIDDEN,
                                              "those changes were not sealed with the admin key");
}

static void on_merged(struct job *job)
{
    struct delivery *delivery = CONTAINER_OF(job, struct delivery, job);
    permit_sweep();
    if (delivery->merged)
        reply_empty(delivery->request, 204);
    else
        reply_error(delivery->request, &delivery->error);
    json_decref(delivery->body);
    free(delivery);
}

/* Parsed again, because request->json has every number as a real. */
void share_answer(struct request *request, struct session *session)
{
    struct slice text = buffer_slice(&request->body);
    struct delivery *delivery = xcalloc(1, sizeof *delivery);
    delivery->request = request;
    delivery->body = json_loadb(text.data, text.length, 0, NULL);
    work_submit(LANE_STORE, &delivery->job, merge, on_merged);
}
