/* Looking at a kernel's variables. */
#include "server/api/rest.h"

enum { PATIENCE_MS = 2000 };

static void inspect(struct request *request, struct session *session, const char *name)
{
    struct error err;
    int64_t most = 100;
    int64_t start = 0;
    const char *id = query_get(&request->query, "kernel");
    struct kernel *kernel = kernels_find(session, id != NULL ? id : KERNEL_MAIN, &err);
    if (kernel == NULL || !parameter_whole(request, "limit", 1, 1000, &most, &err) ||
        !parameter_whole(request, "cursor", 0, INT64_C(1) << 53, &start, &err)) {
        reply_error(request, &err);
        return;
    }
    kernels_ask(request, kernel, PATIENCE_MS,
                json_pack("{s:s, s:o?, s:I, s:I}", "task", "inspect", "name",
                          name != NULL ? fields_repaired_text(name) : NULL, "start",
                          (json_int_t)start, "limit", (json_int_t)most));
}

void variables_list(struct request *request, struct session *session)
{
    inspect(request, session, NULL);
}

void variables_get(struct request *request, struct session *session)
{
    inspect(request, session, request->name);
}
