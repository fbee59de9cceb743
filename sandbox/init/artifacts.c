#include "sandbox/init/artifacts.h"

#include "sandbox/init/survey.h"

struct artifact {
    char *path;
    size_t path_length;
    uint64_t size;
    bool existed, exists;
};

static struct list collecting = { &collecting, &collecting };

static struct artifact *find_or_add(struct artifacts *artifacts, struct slice path, bool existed)
{
    /* Past the limit, a search for each of a great many more files would only waste time. */
    if (artifacts->count == ARTIFACTS_MAX && artifacts->incomplete)
        return NULL;
    for (size_t i = 0; i < artifacts->count; i++)
        if (slice_equal(
                path, (struct slice){ artifacts->items[i].path, artifacts->items[i].path_length }))
            return &artifacts->items[i];
    if (artifacts->count == ARTIFACTS_MAX || path.length > PATH_MAX_BYTES) {
        artifacts->incomplete = true;
        return NULL;
    }
    artifacts->items =
        xreallocarray(artifacts->items, artifacts->count + 1, sizeof *artifacts->items);
    struct artifact *added = &artifacts->items[artifacts->count++];
    *added = (struct artifact){ xstrndup(path.data, path.length), path.length, .existed = existed };
    return added;
}

static void on_change(enum change change, struct slice path, uint64_t size)
{
    list_for_each (artifacts, &collecting, struct artifacts, node) {
        struct artifact *artifact = find_or_add(artifacts, path, change != CHANGE_CREATED);
        if (artifact != NULL) {
            artifact->exists = change != CHANGE_DELETED;
            artifact->size = size;
        }
    }
}

void artifacts_begin(struct artifacts *artifacts)
{
    /* What has changed so far belongs to the executions that are already running, if any. */
    *artifacts = (struct artifacts){ .incomplete = !survey_update(on_change) };
    list_append(&collecting, &artifacts->node);
    survey_arm();
}

bool artifacts_end(struct artifacts *artifacts, struct link *link, uint32_t stream)
{
    bool surveyed = survey_update(on_change);
    list_remove(&artifacts->node);
    for (size_t i = 0; i < artifacts->count; i++) {
        const struct artifact *artifact = &artifacts->items[i];
        OWNED_STRING path = artifact->path;
        OWNED_BUFFER fields = { 0 };
        if (!artifact->existed && !artifact->exists)
            continue;
        wire_put_number(&fields, !artifact->existed ? CHANGE_CREATED
                                 : artifact->exists ? CHANGE_MODIFIED
                                                    : CHANGE_DELETED);
        wire_put_number(&fields, artifact->size);
        wire_put_bytes(&fields, slice_of(path));
        link_send(link, stream, MESSAGE_ARTIFACT, buffer_slice(&fields));
    }
    free(artifacts->items);
    return surveyed && !artifacts->incomplete;
}
