/* What a client may ask to have installed. The installer reads the requirements themselves. */
#include "base/shell.h"
#include "server/packages/index.h"
#include "server/session/packages.h"
#include "server/session/session.h"

enum { MAX_REQUIREMENTS = 256, REQUIREMENT_MAX_BYTES = 1024, LOCK_FILE_MAX_BYTES = 2 * MIB };

/* Both of these also write how it reads in the history. */

static bool read_requirements(const json_t *list, struct buffer *line, struct error *err)
{
    if (json_array_size(list) == 0 || json_array_size(list) > MAX_REQUIREMENTS)
        return fail(err, ERROR_INVALID_REQUEST,
                    "`requirements` must be a list of 1 to %d strings, such as [\"networkx>=3\"]",
                    MAX_REQUIREMENTS);
    buffer_puts(line, "pip install");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        size_t length = json_string_length(item);
        if (length == 0 || length > REQUIREMENT_MAX_BYTES || !fields_is_text(item))
            return fail(err, ERROR_INVALID_REQUEST,
                        "`requirements[%zu]` must be a string of 1 to %d bytes, with no NUL", i,
                        REQUIREMENT_MAX_BYTES);
        shell_add_word(line, json_string_value(item));
    }
    return true;
}

static bool read_lock_file(const char *text, struct buffer *line, struct error *err)
{
    if (strlen(text) > LOCK_FILE_MAX_BYTES)
        return fail(err, ERROR_TOO_LARGE, "`lock_file` is over %d bytes", LOCK_FILE_MAX_BYTES);
    buffer_puts(line, "pip install --require-hashes -r /dev/stdin <<<");
    shell_add_word(line, text);
    return true;
}

struct execution *packages_install(struct session *session, const struct fields *fields,
                                   struct execution_request request)
{
    struct error *err = fields->err;
    const char *lock_file = NULL;
    json_t *list = fields_given(fields->object, "requirements");
    if (!fields_text(fields, "lock_file", &lock_file))
        return NULL;
    if ((lock_file != NULL) == (list != NULL)) {
        error_set(err, ERROR_INVALID_REQUEST,
                  "give either `requirements`, a list, or `lock_file`, the text of one");
        return NULL;
    }
    OWNED_BUFFER line = { 0 };
    if (!index_check_install(lock_file != NULL, err) ||
        !(lock_file != NULL ? read_lock_file(lock_file, &line, err)
                            : read_requirements(list, &line, err)))
        return NULL;

    OWNED_JSON chore = json_pack("{s:s, s:O, s:O?, s:s?}", "task", "install", "index",
                                 index_terms(), "requirements", list, "lock_file", lock_file);
    OWNED_STRING text = json_dumps(chore, JSON_COMPACT);
    request.kind = EXECUTION_PACKAGES;
    request.code = buffer_slice(&line);
    request.input = slice_of(text);
    return session_execute(session, &request, err);
}
