#include "tests/unit/belief.h"

#include <inttypes.h>
#include <sys/param.h>

static bool allows(const struct belief *belief, uint64_t found)
{
    return (!belief->gone && found == belief->variables) || (belief->perhaps_empty && found == 0) ||
           (belief->perhaps_saved && found >= belief->least_save);
}

/* A reply that tells of a loss does not say whether that came before its cell or after. */
static void check_finding(struct belief before, uint64_t mark, const struct cell *cell)
{
    uint64_t found = fake_findings[mark].variables;
    before.perhaps_saved |= cell->fate >= FATE_RESTORED_EARLIER;
    before.perhaps_empty |= cell->fate == FATE_RESET;
    ck_assert_msg(found < mark && allows(&before, found),
                  "cell %" PRIu64 " says %s, but found %" PRIu64 " and not %" PRIu64, mark,
                  verdict_fate_name(cell->fate), found, before.variables);
    ck_assert_msg(found == 0 || found > before.given_up || mark <= before.given_up,
                  "cell %" PRIu64 " found %" PRIu64 ", which had been given up", mark, found);
    if (cell->fate == FATE_RESTORED && found != 0)
        assert_mentions(cell->lost, "socket");
}

void belief_hear_reply(struct belief *belief, uint64_t mark, const struct cell *cell)
{
    const struct fake_finding *finding = &fake_findings[mark];
    ck_assert_msg(cell->fate != FATE_KEPT || cell->lost[0] == '\0', "kept, but not %s", cell->lost);
    ck_assert_msg(!cell->died || cell->fate >= FATE_ROLLED_BACK, "a death changed nothing");
    ck_assert(finding->begun || cell->died);
    if (finding->begun)
        check_finding(*belief, mark, cell);
    else if (cell->fate == FATE_ROLLED_BACK)
        return;

    /* After a reset, a cell may also find the work of one that was saved but never answered. */
    bool reset = cell->fate == FATE_RESET;
    bool found_any = finding->variables != 0;
    bool all_gone = reset && !(found_any && belief->perhaps_saved);
    *belief = (struct belief){
        .variables = cell->died ? finding->variables : mark,
        .gone = (cell->died && cell->fate > FATE_ROLLED_BACK) || (all_gone && found_any),
        .perhaps_saved = cell->fate == FATE_RESTORED_EARLIER,
        .perhaps_empty = reset,
        .least_save = reset ? 0 : belief->least_save,
        .given_up = MAX(belief->given_up, all_gone ? mark - 1 : 0),
    };
}

void belief_hear_pause(struct belief *belief)
{
    if (!belief->perhaps_saved && !belief->perhaps_empty)
        belief->least_save = belief->variables;
}
