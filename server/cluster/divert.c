/* Taking a request to where it belongs, when only its body or other nodes can say where that is. */
#include <stdio.h>
#include <sys/param.h>

#include "server/cluster/forward.h"
#include "server/cluster/names.h"
#include "server/http/reply.h"
#include "server/limits/limits.h"
#include "server/store/receipts.h"

enum { MOST_NAME_BYTES = 16 * KIB };

struct errand {
    struct request *request;
    json_t *json;
    struct buffer body;
    struct charge charge;
    error_wording *refuse;

    char *name; /* Or NULL. */
    struct lookup lookup;
    struct node *owner; /* The one that it must end at, or NULL. */
    struct node *tried;
    bool is_placing; /* If so, a 503 means that nothing was made. */
};

/* An Idempotency-Key's home remembers where its create went, for the repeats. */

static const char *idempotency_key(const struct request *request)
{
    const char *key = request_header(request, "Idempotency-Key");
    return key != NULL && key[0] != '\0' ? key : NULL;
}

static struct receipt placement_of(const struct errand *errand)
{
    struct receipt receipt = { 0 };
    OWNED_STRING text =
        xasprintf("placement\n%s\n%s", errand->request->tenant, idempotency_key(errand->request));
    keys_sign(slice_of(text), receipt.key);
    return receipt;
}

/* With no `node`, forgets. */
static void note_placement(const struct errand *errand, const struct node *node)
{
    struct error unused;
    if (errand->name != NULL || !receipts_check_room(&unused))
        return;
    struct receipt receipt = placement_of(errand);
    snprintf(receipt.session, sizeof receipt.session, "%s", node != NULL ? node->id : "");
    receipts_keep(&receipt);
}

static struct node *recall_placement(const struct errand *errand)
{
    struct receipt receipt = placement_of(errand);
    return receipts_find(&receipt) ? nodes_find(slice_of(receipt.session)) : NULL;
}

/* Ending */

static void finish(struct errand *errand)
{
    if (errand->is_placing && errand->request->status == 503)
        note_placement(errand, NULL); /* So that a repeat may be made on another node. */
    names_release(&errand->lookup);
    json_decref(errand->json);
    buffer_drop(&errand->body);
    budget_set(&errand->charge, 0);
    free(errand->name);
    free(errand);
}

static void swap_body(struct errand *errand)
{
    struct request *request = errand->request;
    json_t *json = request->json;
    struct buffer body = request->body;
    request->json = errand->json;
    request->body = errand->body;
    errand->json = json;
    errand->body = body;
}

static void refuse(struct errand *errand, const struct error *err)
{
    if (errand->refuse != NULL)
        errand->request->refuse = errand->refuse;
    swap_body(errand);
    if (errand->request->hung_up)
        request_abandon(errand->request);
    else
        reply_error(errand->request, err);
    swap_body(errand);
    finish(errand);
}

static void refuse_as_down(struct errand *errand)
{
    struct error err;
    nodes_fail_down(errand->tried, &err);
    refuse(errand, &err);
}

static void handle_here(struct errand *errand)
{
    struct request *request = errand->request;
    swap_body(errand);
    router_resume(request);
    swap_body(errand);
    finish(errand);

    /* It may have gone while there was nobody to tell. */
    request_handler *client_gone = request->client_gone;
    if (request->hung_up && client_gone != NULL) {
        request->client_gone = NULL;
        client_gone(request);
    }
}

static void pass_on(struct errand *errand, struct forward_terms terms)
{
    errand->tried = terms.node;
    terms.body = buffer_slice(&errand->body);
    terms.context = errand;
    forward_start(errand->request, &terms);
}

static void on_delivered(void *errand, enum forward_outcome outcome)
{
    if (outcome == FORWARD_RELAYED)
        finish(errand);
    else
        refuse_as_down(errand);
}

static void deliver(struct errand *errand, struct node *node)
{
    if (node == this_node)
        handle_here(errand);
    else
        pass_on(errand, (struct forward_terms){ node, LEG_LAST, .ended = on_delivered });
}

/* Creates. Each is made on the node where it landed, after a visit to its home if it has one. */

static void on_placed(void *context, enum forward_outcome outcome)
{
    struct errand *errand = context;
    if (errand->name != NULL && outcome != FORWARD_UNSENT)
        names_mark(errand->tried, &errand->lookup);
    errand->is_placing = outcome != FORWARD_IN_DOUBT;
    on_delivered(errand, outcome);
}

static void place(struct errand *errand)
{
    struct node *node = errand->owner != NULL ? errand->owner : peer_chosen_node(errand->request);
    if (node == NULL)
        node = this_node;
    note_placement(errand, node);
    errand->is_placing = true;
    if (node == this_node)
        handle_here(errand);
    else
        pass_on(errand,
                (struct forward_terms){ node, LEG_LAST, .outlasts_client = errand->name != NULL,
                                        .ended = on_placed });
}

static void on_sent_to_key_home(void *errand, enum forward_outcome outcome)
{
    if (outcome == FORWARD_UNSENT)
        handle_here(errand);
    else
        on_delivered(errand, outcome);
}

static void create_unnamed(struct errand *errand)
{
    const struct request *request = errand->request;
    uint64_t hash = names_hash("key", request->tenant, idempotency_key(request));
    struct node *home = request->leg < LEG_HOME ? nodes_choose_by_hash(hash, true) : this_node;
    struct node *earlier = home == this_node ? recall_placement(errand) : NULL;
    if (home != this_node)
        pass_on(errand, (struct forward_terms){ home, LEG_HOME, .ended = on_sent_to_key_home });
    else if (earlier != NULL)
        deliver(errand, earlier);
    else
        place(errand);
}

/* Names */

static void on_looked_up(struct lookup *lookup)
{
    static const struct error taken = {
        ERROR_CONFLICT, "you have a session with that `name`; delete it, or choose another"
    };
    struct errand *errand = CONTAINER_OF(lookup, struct errand, lookup);
    struct node *holder = lookup->holder;
    bool may_be_newer = lookup->directory->retire != NULL;
    if (lookup->in_doubt && (holder == NULL || may_be_newer))
        refuse(errand, &lookup->doubt);
    else if (holder != NULL && errand->owner != NULL && holder != errand->owner)
        refuse(errand, &taken);
    else if (holder != NULL)
        deliver(errand, holder);
    else if (lookup->granted != NULL)
        place(errand);
    else if (errand->tried != NULL)
        refuse_as_down(errand);
    else
        handle_here(errand);
}

/* Without its home a name cannot be made, but it can still be found. */
static void on_sent_to_name_home(void *context, enum forward_outcome outcome)
{
    struct errand *errand = context;
    if (outcome == FORWARD_UNSENT)
        names_look_up(&errand->lookup);
    else
        on_delivered(errand, outcome);
}

static void create_named(struct errand *errand)
{
    struct node *home = names_home(&errand->lookup);
    if (home == this_node)
        names_claim(&errand->lookup, names_look_up);
    else if (errand->request->leg < LEG_HOME)
        pass_on(errand, (struct forward_terms){ home, LEG_HOME, .ended = on_sent_to_name_home });
    else
        refuse(errand, &(struct error){ ERROR_UNAVAILABLE, "the nodes do not have the same list of "
                                                           "members yet; try again shortly" });
}

/* Beginning */

static const char *tenant_of(const struct request *request)
{
    return request->tenant != NULL ? request->tenant : "";
}

static bool belongs_here(const struct request *request, const struct whereabouts *to,
                         const struct node *owner)
{
    /* A key for one session has been brought to that session's node, and reaches no other. */
    if (request->leg >= LEG_LAST || request->permit.session[0] != '\0' ||
        (to->id != NULL && owner == NULL))
        return true;
    bool may_be_here = owner == NULL || owner == this_node;
    if (to->name == NULL && to->creates)
        return idempotency_key(request) == NULL ||
               (request->leg < LEG_HOME && cluster_node_is_chosen(request));
    if (to->name == NULL)
        return may_be_here;
    if (strlen(to->name) > MOST_NAME_BYTES)
        return true;
    return may_be_here && to->directory->retire == NULL &&
           to->directory->find(tenant_of(request), to->name) > 0;
}

/* At most, for a body and its tree. */
static size_t bytes_held(size_t body_bytes)
{
    enum { PER_VALUE_BYTES = 128 };
    return 2 * body_bytes + PER_VALUE_BYTES * MIN(body_bytes / 2, (size_t)limits.max_json_values);
}

bool cluster_divert(struct request *request, const struct whereabouts *to)
{
    struct node *owner = nodes_owner(to->id);
    if (belongs_here(request, to, owner))
        return false;

    struct errand *errand = xcalloc(1, sizeof *errand);
    *errand = (struct errand){ request, .charge.account = request->charge.account,
                               .refuse = to->refuse, .owner = owner };
    if (to->name != NULL) {
        errand->name = xstrdup(to->name);
        errand->lookup =
            (struct lookup){ to->directory, tenant_of(request), errand->name, on_looked_up };
    }
    swap_body(errand);
    budget_set(&errand->charge, bytes_held(errand->body.length));

    if (to->creates && errand->name != NULL)
        create_named(errand);
    else if (to->creates)
        create_unnamed(errand);
    else if (errand->name != NULL)
        names_look_up(&errand->lookup);
    else
        deliver(errand, owner);
    return true;
}
