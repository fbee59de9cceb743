/* `warmcell link`: prints a link that signs a browser in to the server that is running. */
#include <fcntl.h>
#include <sys/file.h>

#include "base/fd.h"
#include "server/audit/audit.h"
#include "server/commands.h"
#include "server/store/state.h"
#include "server/store/store.h"
#include "server/web/sign_in.h"

bool command_link(const struct options *options, struct error *err)
{
    static struct state state;
    if (!state_visit(&state, options->state_dir, options->user, err))
        return false;

    /* A server holds the lock. Without one, the address may be anybody's by now. */
    char url[KIB];
    if (flock(state.fd, LOCK_SH | LOCK_NB) == 0 || !file_read(AT_FDCWD, STATE_URL, url, sizeof url))
        return fail(err, ERROR_UNAVAILABLE,
                    "no server is using %s. Start one, or give the --state-dir or --config of the "
                    "one that is running",
                    state.path);
    url[strcspn(url, "\n")] = '\0';

    OWNED_STRING link =
        sign_in_make_link(options->public_url != NULL ? options->public_url : url, err);
    if (link == NULL || !store_open(err))
        return false;
    audit_record_now(&(struct deed){ "sign_in.invite", .by = BY_OPERATOR });
    store_close();
    fprintf(stderr, "This link works once, within %d minutes.\n", SIGN_IN_MINUTES);
    puts(link);
    return true;
}
