#include "server/cluster/names.h"

#include <nettle/sha2.h>
#include <sys/param.h>

#include "server/http/reply.h"

enum { MARK_COUNT = 1 << 20 };

struct marks {
    uint8_t bits[MARK_COUNT / 8];
};

static struct list claims = { &claims, &claims }; /* The first of each name is granted. */

uint64_t names_hash(const char *kind, const char *tenant, const char *name)
{
    struct sha256_ctx context;
    uint8_t digest[sizeof(uint64_t)];
    OWNED_STRING text = xasprintf("%s\n%s\n%s", kind, tenant, name);
    sha256_init(&context);
    sha256_update(&context, strlen(text), (const uint8_t *)text);
    sha256_digest(&context, sizeof digest, digest);
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof digest; i++)
        hash = hash << 8 | digest[i];
    return hash;
}

static uint64_t hash_of(const struct lookup *lookup)
{
    return names_hash(lookup->directory->kind, lookup->tenant, lookup->name);
}

/* Sessions' own names */

static int64_t find_session(const char *tenant, const char *name)
{
    const struct session *session = session_find_named(tenant, name);
    return session != NULL ? session->serial : 0;
}

static const char *name_of(const struct session *session)
{
    return session->settings.name;
}

const struct directory session_directory = { "session", find_session, name_of };

/* Marks */

static void set_mark(struct marks *marks, uint64_t hash)
{
    marks->bits[hash % MARK_COUNT / 8] |= (uint8_t)(1U << hash % 8);
}

static bool may_have(const struct node *node, const struct lookup *lookup)
{
    uint64_t hash = hash_of(lookup);
    return node->marks == NULL || lookup->directory->name_of == NULL ||
           (node->marks->bits[hash % MARK_COUNT / 8] & 1U << hash % 8) != 0;
}

void names_mark(struct node *node, const struct lookup *lookup)
{
    if (node->marks != NULL)
        set_mark(node->marks, hash_of(lookup));
}

static void add_marks(json_t *marks, const struct session *session)
{
    for (const struct directory *const *each = directories; *each != NULL; each++) {
        const char *name = (*each)->name_of != NULL ? (*each)->name_of(session) : NULL;
        if (name == NULL)
            continue;
        uint64_t hash = names_hash((*each)->kind, session->tenant, name);
        json_array_append_new(marks, json_integer((json_int_t)(hash % MARK_COUNT)));
    }
}

json_t *names_describe_marks(int64_t *serial)
{
    json_t *marks = json_array();
    const struct list *all = sessions_all();
    const int64_t known = *serial;
    for (struct list *link = all->previous; link != all; link = link->previous) {
        const struct session *session = CONTAINER_OF(link, struct session, node);
        if (session->serial <= known)
            break;
        *serial = MAX(*serial, session->serial);
        add_marks(marks, session);
    }
    return marks;
}

void names_adopt_marks(struct node *node, const json_t *marks, bool afresh)
{
    if (afresh || node->marks == NULL) {
        free(node->marks);
        node->marks = xcalloc(1, sizeof *node->marks);
    }
    for (size_t i = 0; i < json_array_size(marks); i++)
        set_mark(node->marks, (uint64_t)json_integer_value(json_array_get(marks, i)));
}

/* Claims */

/* A name that ends in an id, as an MCP connection's does, is at home where the id was made. */
struct node *names_home(const struct lookup *lookup)
{
    size_t length = strlen(lookup->name);
    struct node *named =
        length >= SESSION_ID_DIGITS ? nodes_owner(lookup->name + length - SESSION_ID_DIGITS) : NULL;
    return named != NULL ? named : nodes_choose_by_hash(hash_of(lookup), false);
}

static struct lookup *first_claim(const struct lookup *like)
{
    list_for_each (claim, &claims, struct lookup, claim)
        if (claim->directory == like->directory && strcmp(claim->name, like->name) == 0 &&
            strcmp(claim->tenant, like->tenant) == 0)
            return claim;
    return NULL;
}

void names_claim(struct lookup *lookup, void (*granted)(struct lookup *lookup))
{
    lookup->granted = granted;
    list_append(&claims, &lookup->claim);
    if (first_claim(lookup) == lookup)
        granted(lookup);
}

static void on_turn(struct timer *timer)
{
    struct lookup *lookup = CONTAINER_OF(timer, struct lookup, turn);
    lookup->granted(lookup);
}

void names_release(struct lookup *lookup)
{
    if (lookup->granted == NULL)
        return;
    list_remove(&lookup->claim);
    struct lookup *next = first_claim(lookup);
    if (next != NULL)
        timer_start(&next->turn, 0, on_turn);
}

/* Asking */

static json_t *question(const struct directory *directory, const char *tenant, const char *name)
{
    return json_pack("{s:s, s:s, s:o}", "kind", directory->kind, "tenant", tenant, "name",
                     fields_repaired_text(name));
}

static void weigh_answer(struct lookup *lookup, struct node *node, int64_t serial, int64_t *newest)
{
    if (serial < 0)
        lookup->in_doubt = !fail(&lookup->doubt, ERROR_UNAVAILABLE,
                                 "node %s is too busy to look; try again shortly", node->id);
    if (serial > *newest) {
        *newest = serial;
        lookup->holder = node;
    }
}

/* Returns what that node's `find` did, or 0. */
static int64_t read_answer(struct lookup *lookup, const struct call *call)
{
    OWNED_JSON answer = call_parse(call);
    json_int_t serial;
    const char *home;
    if (json_unpack(answer, "{s:I, s:s}", "serial", &serial, "home", &home) < 0) {
        if (may_have(call->node, lookup))
            lookup->in_doubt = !nodes_fail_down(call->node, &lookup->doubt);
        return 0;
    }
    if (lookup->granted != NULL && strcmp(home, this_node->id) != 0)
        lookup->in_doubt = !fail(&lookup->doubt, ERROR_UNAVAILABLE,
                                 "nodes %s and %s do not have the same list of members yet; try "
                                 "again shortly",
                                 this_node->id, call->node->id);
    return serial;
}

static void on_answers(struct round *round)
{
    struct lookup *lookup = CONTAINER_OF(round, struct lookup, round);
    int64_t newest = 0;
    lookup->holder = NULL;
    lookup->in_doubt = !round_check_whole(round, &lookup->doubt);
    weigh_answer(lookup, this_node, lookup->directory->find(lookup->tenant, lookup->name), &newest);
    calls_for_each (call, round)
        weigh_answer(lookup, call->node, round->withheld ? 0 : read_answer(lookup, call), &newest);
    round_drop(round);
    lookup->done(lookup);
}

void names_look_up(struct lookup *lookup)
{
    OWNED_JSON body = question(lookup->directory, lookup->tenant, lookup->name);
    round_begin(&lookup->round, budget_account(lookup->tenant),
                lookup->tenant[0] != '\0' ? ROOM_FOR_TENANTS : ROOM_FOR_ANYONE, on_answers);
    round_ask_others(&lookup->round, "/cluster/v1/find", body);
}

void cluster_retire(const struct directory *directory, const char *tenant, const char *name,
                    int64_t serial)
{
    if (!cluster_is_on())
        return;
    OWNED_JSON body = question(directory, tenant, name);
    json_object_set_new(body, "serial", json_integer(serial));
    struct round *round = xcalloc(1, sizeof *round);
    round_begin(round, NULL, ROOM_FOR_OURSELVES, round_free);
    round_ask_others(round, "/cluster/v1/retire", body);
}

/* Answering */

/* It has replied if it returns false. */
static bool read_question(struct request *request, struct lookup *lookup)
{
    const char *kind;
    *lookup = (struct lookup){ 0 };
    if (json_unpack(request->json, "{s:s, s:s, s:s}", "kind", &kind, "tenant", &lookup->tenant,
                    "name", &lookup->name) == 0)
        for (const struct directory *const *each = directories; *each != NULL; each++)
            if (strcmp((*each)->kind, kind) == 0)
                lookup->directory = *each;
    if (lookup->directory == NULL)
        reply_failure(request, ERROR_INVALID_REQUEST,
                      "expected a known `kind`, `tenant` and `name`");
    return lookup->directory != NULL;
}

/* A node that has stopped being the home still is until its claims have ended. */
void names_answer_find(struct request *request, struct session *session)
{
    struct lookup asked;
    if (!read_question(request, &asked))
        return;
    const struct node *home = first_claim(&asked) != NULL ? this_node : names_home(&asked);
    reply_json(request, 200,
               json_pack("{s:I, s:s}", "serial",
                         (json_int_t)asked.directory->find(asked.tenant, asked.name), "home",
                         home->id));
}

void names_answer_retire(struct request *request, struct session *session)
{
    struct lookup asked;
    if (!read_question(request, &asked))
        return;
    if (asked.directory->retire != NULL)
        asked.directory->retire(
            asked.tenant, asked.name,
            (int64_t)json_number_value(json_object_get(request->json, "serial")));
    reply_empty(request, 204);
}
