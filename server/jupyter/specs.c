#include "server/jupyter/specs.h"

#include "server/jupyter/message.h"
#include "server/jupyter/python_version.h"

#define USUAL_NAME "python3"

const char *specs_name(const char *template_name)
{
    bool is_default = strcmp(template_name, TEMPLATE_DEFAULT) == 0;
    return is_default && templates_find(USUAL_NAME) == NULL ? USUAL_NAME : template_name;
}

const struct template *specs_find(const char *name, struct error *err)
{
    OWNED_BUFFER names = { 0 };
    for (size_t i = 0; i < templates.count; i++) {
        const char *known = specs_name(templates.of[i].name);
        if (name == NULL || name[0] == '\0' || strcmp(name, known) == 0)
            return &templates.of[i];
        buffer_printf(&names, " %s", known);
    }
    error_set(err, ERROR_KERNEL_NOT_FOUND, "there is no kernelspec \"%.100s\"; there are:%s", name,
              names.data);
    return NULL;
}

json_t *specs_describe(const struct template *template)
{
    OWNED_STRING title = templates_index(template) == 0
                             ? xstrdup("Python 3 (warmcell)")
                             : xasprintf("Python 3 (warmcell: %s)", template->name);
    // clang-format off
    return json_pack("{s:s, s:{}, s:{s:s, s:s, s:[], s:{}, s:s, s:{s:b}}}",
        "name", specs_name(template->name),
        "resources",
        "spec",
            "display_name", title,
            "language", "python",
            "argv",
            "env",
            "interrupt_mode", "message",
            "metadata", "debugger", false);
    // clang-format on
}

json_t *specs_list(void)
{
    json_t *specs = json_object();
    for (size_t i = 0; i < templates.count; i++)
        json_object_set_new(specs, specs_name(templates.of[i].name),
                            specs_describe(&templates.of[i]));
    return json_pack("{s:s, s:o}", "default", specs_name(TEMPLATE_DEFAULT), "kernelspecs", specs);
}

json_t *specs_kernel_info(const struct session *session)
{
    // clang-format off
    json_t *language = json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:{s:s, s:i}}",
        "name", "python",
        "version", PYTHON_VERSION,
        "mimetype", "text/x-python",
        "file_extension", ".py",
        "pygments_lexer", "ipython3",
        "nbconvert_exporter", "python",
        "codemirror_mode", "name", "ipython", "version", 3);
    return json_pack("{s:s, s:s, s:s, s:s, s:o, s:o, s:b, s:[], s:[]}",
        "status", "ok",
        "protocol_version", PROTOCOL_VERSION,
        "implementation", "warmcell",
        "implementation_version", WARMCELL_VERSION,
        "language_info", language,
        "banner", json_sprintf("Python %s on warmcell %s, in the session %s\n", PYTHON_VERSION,
                               WARMCELL_VERSION, session->id),
        "debugger", false,
        "supported_features",
        "help_links");
    // clang-format on
}
