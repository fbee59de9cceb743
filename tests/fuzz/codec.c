/* A stored execution, perhaps damaged: it is refused, or it can be shown and stored again. */
#include "server/session/codec.h"
#include "server/api/render.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(struct slice input)
{
    struct execution *execution = codec_decode(input);
    if (execution == NULL)
        return;
    char base_url[] = "http://localhost";
    OWNED_BUFFER shown = { 0 };
    render_execution(execution, &(struct view){ { .base_url = base_url }, "id", 0, true }, &shown);
    render_notebook_cell(execution, &shown);

    OWNED_BUFFER once = { 0 };
    OWNED_BUFFER twice = { 0 };
    codec_encode(execution, false, &once);
    struct execution *copy = codec_decode(buffer_slice(&once));
    require(copy != NULL);
    codec_encode(copy, false, &twice);
    require(slice_equal(buffer_slice(&once), buffer_slice(&twice)));
    execution_unref(execution);
    execution_unref(copy);
}
