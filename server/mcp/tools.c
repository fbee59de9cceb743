#include "server/mcp/tools.h"

#include "server/routing/permit.h"

enum { SHORT_TEXT_BYTES = 4 * KIB };

static const struct tool tools[] = {
    { "run_python", "code timeout_s session", run_python, true, MAY_CELLS },
    { "run_command", "command timeout_s session", run_command, true, MAY_COMMANDS },
    { "install_packages", "requirements timeout_s session", run_install, true, MAY_PACKAGES },
    { "read_file", "path start_line max_lines session", file_read_tool, false, MAY_DOWNLOAD },
    { "write_file", "path content session", file_write_tool, false, MAY_FILES },
    { "list_files", "path glob recursive session", file_list_tool, false, MAY_DOWNLOAD },
    { "search_files", "pattern path glob session", run_search, false, MAY_DOWNLOAD },
};

const struct tool *tools_find(const char *name)
{
    for (size_t i = 0; i < LENGTH(tools); i++)
        if (strcmp(tools[i].name, name) == 0)
            return &tools[i];
    return NULL;
}

bool tools_need_text(const struct fields *arguments, const char *name, const char **out)
{
    *out = NULL;
    return fields_text(arguments, name, out) &&
           (*out != NULL || fail(arguments->err, ERROR_INVALID_REQUEST,
                                 "`%s` is missing; call again with it", name));
}

bool tools_short_text(const struct fields *arguments, const char *name, const char **out)
{
    return fields_text(arguments, name, out) &&
           (*out == NULL || strlen(*out) <= SHORT_TEXT_BYTES ||
            fail(arguments->err, ERROR_TOO_LARGE, "`%s` is over %d bytes; give a shorter one", name,
                 SHORT_TEXT_BYTES));
}
