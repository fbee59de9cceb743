/* The tools, which are in run.c and files.c, and the reading of their arguments. */
#pragma once

#include "server/json/fields.h"

struct call;

/* Must lead to one call_finish or call_fail, at once or later. */
typedef void tool_handler(struct call *call, const struct fields *arguments);

struct tool {
    const char *name;
    const char *arguments; /* With spaces between, as in tools.json. */
    tool_handler *handle;
    bool has_progress;
    unsigned needs; /* As a route's. */
};

tool_handler run_python, run_command, run_install, run_search;
tool_handler file_read_tool, file_write_tool, file_list_tool;

const struct tool *tools_find(const char *name);

/* Like fields_text, for one that must be given. */
bool tools_need_text(const struct fields *arguments, const char *name, const char **out);

/* Like fields_text, for a pattern or a path. */
bool tools_short_text(const struct fields *arguments, const char *name, const char **out);
