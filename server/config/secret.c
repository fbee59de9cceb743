#include "server/config/secret.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/utf8.h"
#include "sandbox/layers/rootfs.h"
#include "server/config/templates.h"

/* A shorter one would be found in answers by chance, and be blotted out of them. */
enum { LEAST_BYTES = 8, MOST_BYTES = 8000, ROOM_BYTES = 8192 };

static char *make_room(struct error *err)
{
    char *room = mmap(NULL, ROOM_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room != MAP_FAILED && madvise(room, ROOM_BYTES, MADV_WIPEONFORK) == 0 &&
        madvise(room, ROOM_BYTES, MADV_DONTDUMP) == 0)
        return room;
    error_set_errno(err, "cannot set memory aside for its secret");
    return NULL;
}

static const char *take_word(char *text, const char *source, struct error *err)
{
    static const char blanks[] = " \t\r\n";
    text += utf8_bom(slice_of(text));
    text += strspn(text, blanks);
    char *end = text;
    while (isgraph((unsigned char)*end))
        end++;
    if (end[strspn(end, blanks)] != '\0' || end - text < LEAST_BYTES || end - text > MOST_BYTES) {
        error_set(err, ERROR_INVALID_REQUEST,
                  "%s must hold one word of %d to %d ASCII characters; a word such as Bearer "
                  "belongs in `header`",
                  source, LEAST_BYTES, MOST_BYTES);
        return NULL;
    }
    *end = '\0';
    return text;
}

bool secret_check_hidden(const char *path, struct error *err)
{
    OWNED_STRING real = realpath(path, NULL);
    for (size_t i = 0; real != NULL && i < templates.count; i++)
        if (rootfs_exposes(real, &templates.of[i]))
            return fail(err, ERROR_INVALID_REQUEST,
                        "sessions could read %s, because /usr, their Python environment and their "
                        "data folders are shared with them. Keep it elsewhere",
                        path);
    return true;
}

const char *secret_from_file(const char *path, struct error *err)
{
    char *room = secret_check_hidden(path, err) ? make_room(err) : NULL;
    if (room == NULL)
        return NULL;
    if (file_read(AT_FDCWD, path, room, ROOM_BYTES))
        return take_word(room, path, err);
    error_set_errno(err, "cannot read %s", path);
    return NULL;
}

const char *secret_from_env(const char *name, struct error *err)
{
    const char *value = getenv(name);
    if (value == NULL) {
        /* Unnamed, in case the secret itself was written there. */
        error_set(err, ERROR_INVALID_REQUEST, "the variable that secret_env names is not set");
        return NULL;
    }
    char *room = make_room(err);
    if (room == NULL)
        return NULL;
    memcpy(room, value, strnlen(value, ROOM_BYTES - 1));
    return take_word(room, name, err);
}

void secret_erase_env(const char *name)
{
    char *value = getenv(name);
    if (value != NULL)
        explicit_bzero(value, strlen(value));
    unsetenv(name);
}
