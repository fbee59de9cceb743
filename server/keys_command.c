/* `warmcell keys`. It works on the store itself, so with or without a running server. */
#include <unistd.h>

#include "base/clock.h"
#include "sandbox/layers/identity.h"
#include "server/audit/audit.h"
#include "server/commands.h"
#include "server/routing/permit.h"
#include "server/store/keys.h"
#include "server/store/state.h"
#include "server/store/store.h"

static struct state state;

static void print_key(const struct key *key, void *context)
{
    char created[CLOCK_TEXT_BYTES];
    clock_format(key->created_ms, created);
    printf("%s  %s  %s", key->id, created, key->tenant);
    if (key->permit.narrow) {
        OWNED_JSON permit = permit_describe(&key->permit);
        OWNED_STRING text = json_dumps(permit, 0);
        printf("  (made by %s: %s)", key->parent, text);
    }
    putchar('\n');
}

static void audit(const struct key *key, const char *action)
{
    audit_record_now(&(struct deed){ action, BY_OPERATOR, key->tenant, key->permit.session,
                                     .detail = json_pack("{s:s}", "key", key->id) });
}

/* Only the key goes to standard output, so that a script can capture it. */
static bool create(const char *tenant, struct error *err)
{
    struct key key = { 0 };
    if (!keys_create(tenant, &key, err))
        return false;
    audit(&key, "key.create");
    fprintf(stderr, "Key %s for the tenant %s, of the server in %s. It cannot be shown again.\n",
            key.id, key.tenant, state.path);
    puts(key.secret);
    return true;
}

static bool list(const char *unused, struct error *err)
{
    return keys_list(NULL, "", INT64_MAX, print_key, NULL, err);
}

static bool revoke_any(const char *id, struct error *err)
{
    struct key key;
    if (!keys_revoke(id, NULL, &key, err))
        return false;
    audit(&key, "key.revoke");
    return true;
}

static const struct action {
    const char *name;
    size_t words;
    bool (*run)(const char *argument, struct error *err);
} actions[] = { { "create", 3, create }, { "list", 2, list }, { "revoke", 3, revoke_any } };

/*
 * As the folder's owner: root must neither leave files there nor trust what it finds. A key may be
 * made before the first start, but a mistyped folder must not look like one with no keys.
 */
static bool enter(const struct options *options, bool may_be_new, struct error *err)
{
    if (!may_be_new)
        return state_visit(&state, options->state_dir, options->user, err);
    return state_enter(&state, options->state_dir, options->user, err) &&
           (geteuid() != 0 || identity_leave_root(state.uid, state.gid, err));
}

bool command_keys(const struct options *options, struct error *err)
{
    const struct action *action = NULL;
    for (size_t i = 0; i < LENGTH(actions); i++)
        if (options->word_count == actions[i].words &&
            strcmp(options->words[1], actions[i].name) == 0)
            action = &actions[i];
    if (action == NULL)
        return fail(err, ERROR_INVALID_REQUEST,
                    "expected `keys create TENANT`, `keys list` or `keys revoke ID`");

    bool ok = enter(options, action->run == create, err) && store_open(err) &&
              action->run(options->words[2], err);
    store_close();
    return ok;
}
