/* Templates, as Jupyter's kernel specifications. All that is returned as JSON is new. */
#pragma once

#include "server/session/session.h"

/* The default template goes by "python3", which is what clients ask for. */
const char *specs_name(const char *template_name);

/* NULL if there is none. No name means the default. */
const struct template *specs_find(const char *name, struct error *err);

json_t *specs_describe(const struct template *template);
json_t *specs_list(void);

/* The content of a kernel_info_reply. It needs no kernel, so it neither waits nor resumes one. */
json_t *specs_kernel_info(const struct session *session);
