#include "server/e2b/contexts.h"

#include <strings.h>

#include "sandbox/paths.h"
#include "server/http/reply.h"
#include "server/routing/later.h"
#include "server/session/kernels.h"

static bool parse_language(const char *name, enum language *language, struct error *err)
{
    *language = strcasecmp(name, "bash") == 0 ? LANGUAGE_BASH : LANGUAGE_PYTHON;
    return name[0] == '\0' || strcasecmp(name, kernels_language_name(*language)) == 0 ||
           fail(err, ERROR_UNSUPPORTED,
                "warmcell does not support the language \"%.64s\"; use \"python\" or \"bash\"",
                name);
}

static struct kernel *find(struct session *sandbox, const char *id, struct error *err)
{
    struct kernel *kernel =
        kernels_find(sandbox, strcmp(id, "default") == 0 ? KERNEL_MAIN : id, err);
    if (kernel == NULL)
        error_set(err, ERROR_KERNEL_NOT_FOUND, "Context %.100s not found", id);
    return kernel;
}

static struct kernel *find_default(struct session *sandbox, enum language language,
                                   struct error *err)
{
    kernels_for_each (kernel, sandbox)
        if (kernel->id[0] != '\0' && kernel->language == language && kernel->cwd == NULL)
            return kernel;
    return kernels_add(sandbox, language, NULL, err);
}

struct kernel *contexts_choose(struct session *sandbox, const struct fields *fields)
{
    const char *id = "";
    const char *name = "";
    enum language language;
    if (!fields_text(fields, "context_id", &id) || !fields_text(fields, "language", &name))
        return NULL;
    if (id[0] != '\0' && name[0] != '\0') {
        error_set(fields->err, ERROR_INVALID_REQUEST, "give `context_id` or `language`, not both");
        return NULL;
    }
    if (id[0] != '\0')
        return find(sandbox, id, fields->err);
    return parse_language(name, &language, fields->err)
               ? find_default(sandbox, language, fields->err)
               : NULL;
}

static json_t *describe(const struct kernel *kernel)
{
    return json_pack("{s:s, s:s, s:s}", "id", kernel->id, "language",
                     kernels_language_name(kernel->language), "cwd",
                     kernel->cwd != NULL ? kernel->cwd : ROOTFS_WORKSPACE);
}

static char *absolute_folder(const char *path)
{
    if (path[0] == '\0' || strcmp(path, "~") == 0)
        return xstrdup(ROOTFS_WORKSPACE);
    if (path[0] == '/')
        return xstrdup(path);
    return xasprintf(ROOTFS_WORKSPACE "/%s", strncmp(path, "~/", 2) == 0 ? path + 2 : path);
}

static struct kernel *add(struct session *sandbox, const struct fields *fields)
{
    const char *name = "";
    const char *cwd = "";
    enum language language;
    if (!fields_text(fields, "language", &name) || !fields_text(fields, "cwd", &cwd) ||
        !parse_language(name, &language, fields->err))
        return NULL;
    OWNED_STRING folder = absolute_folder(cwd);
    return kernels_add(sandbox, language, folder, fields->err);
}

void contexts_create(struct request *request, struct session *sandbox)
{
    struct error err;
    struct kernel *kernel = add(sandbox, &(struct fields){ request->json, "", &err });
    if (kernel == NULL)
        reply_error(request, &err);
    else
        reply_json(request, 200, describe(kernel));
}

void contexts_list(struct request *request, struct session *sandbox)
{
    json_t *list = json_array();
    kernels_for_each (kernel, sandbox)
        if (kernel->id[0] != '\0')
            json_array_append_new(list, describe(kernel));
    reply_json(request, 200, list);
}

void contexts_restart(struct request *request, struct session *sandbox)
{
    struct error err;
    struct kernel *kernel = find(sandbox, request->name, &err);
    if (kernel == NULL)
        reply_error(request, &err);
    else
        kernels_restart(kernel, later_reply(request, sandbox, json_object()));
}

void contexts_remove(struct request *request, struct session *sandbox)
{
    struct error err;
    struct kernel *kernel = find(sandbox, request->name, &err);
    if (kernel == NULL)
        reply_error(request, &err);
    else if (strcmp(kernel->id, KERNEL_MAIN) == 0)
        reply_failure(request, ERROR_CONFLICT,
                      "the default Python context cannot be removed; restart it instead");
    else
        kernels_remove(kernel, later_reply(request, sandbox, json_object()));
}
