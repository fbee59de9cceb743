#include "server/config/runsc.h"

#include <sys/stat.h>

#include "base/buffer.h"
#include "server/config/templates.h"

static char *program_at(const char *path)
{
    struct stat status;
    bool runs = stat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & 0111);
    return runs ? realpath(path, NULL) : NULL;
}

static char *search_path(void)
{
    const char *folders = getenv("PATH");
    char *found = NULL;
    for (struct slice rest = slice_of(folders != NULL ? folders : "/usr/local/bin:/usr/bin");
         found == NULL && rest.length > 0;) {
        struct slice folder = slice_split(&rest, ':');
        OWNED_STRING path = xasprintf("%.*s/runsc", (int)folder.length, folder.data);
        found = path[0] == '/' ? program_at(path) : NULL;
    }
    return found;
}

char *runsc_locate(const char *given)
{
    char *found = given != NULL ? program_at(given) : search_path();
    for (size_t i = 0; found == NULL && i < templates.count; i++)
        if (templates.of[i].isolation == ISOLATION_GVISOR)
            templates.details[i].problem =
                given != NULL ? "it needs gVisor, and the server's `runsc` setting names no program"
                              : "it needs gVisor, and `runsc` is not on the server's PATH. Install "
                                "it (`apt-get install runsc`), and start the server again";
    return found;
}
