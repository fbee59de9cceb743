/* `warmcell drain`. It works on the state folder, so with or without a running server. */
#include "server/commands.h"
#include "server/session/drain.h"
#include "server/store/state.h"
#include "server/store/store.h"

static bool turn(bool on, struct error *err)
{
    const struct deed deed = drain_deed(on, BY_OPERATOR);
    bool ok = store_open(err) && drain_set(on, err);
    if (ok)
        audit_record_now(&deed);
    store_close();
    return ok;
}

bool command_drain(const struct options *options, struct error *err)
{
    const char *word = options->word_count == 2 ? options->words[1] : "";
    if (!slice_has_word(slice_of("on off status"), ' ', slice_of(word)))
        return fail(err, ERROR_INVALID_REQUEST,
                    "expected `drain on`, `drain off` or `drain status`");

    static struct state state;
    if (!state_visit(&state, options->state_dir, options->user, err) ||
        (strcmp(word, "status") != 0 && !turn(strcmp(word, "on") == 0, err)))
        return false;
    puts(drain_is_on() ? "draining" : "not draining");
    return true;
}
