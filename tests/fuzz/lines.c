/* A file for MCP's read_file. The same bytes are also offered as an image. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/utf8.h"
#include "server/mcp/image.h"
#include "server/mcp/lines.h"
#include "tests/fuzz/fuzz.h"

static bool read_from(int fd, int64_t first, int64_t most, struct buffer *out)
{
    struct error err;
    require(lseek(fd, 0, SEEK_SET) == 0);
    bool ok = lines_read(fd, first, most, out, &err);
    require(utf8_valid(buffer_slice(out)) && !slice_has(buffer_slice(out), '\r'));
    return ok;
}

/* A line is the same whether it is read alone or with the others. */
static void check_lines(int fd)
{
    OWNED_BUFFER all = { 0 };
    if (!read_from(fd, 1, INT32_MAX, &all))
        return;
    struct slice rest = buffer_slice(&all);
    for (int64_t number = 1; number <= 3; number++) {
        OWNED_BUFFER one = { 0 };
        if (!read_from(fd, number, 1, &one))
            return;
        struct slice alone = buffer_slice(&one);
        require(slice_equal(slice_split(&alone, '\n'), slice_split(&rest, '\n')));
    }
}

static void fuzz(struct slice input)
{
    OWNED_FD fd = memfd_create("lines", MFD_CLOEXEC);
    require(fd_write_all(fd, input.data, input.length));
    check_lines(fd);

    OWNED_BUFFER image = { 0 };
    if (image_check(input, &image) != NULL)
        require(strlen(image.data) == image.length && utf8_valid(buffer_slice(&image)));
}
