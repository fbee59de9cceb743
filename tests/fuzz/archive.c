/* An uploaded tar, tar.gz or zip, read to its end. Nothing is unpacked. */
#include <sys/mman.h>

#include "base/fd.h"
#include "server/workspace/reader.h"
#include "tests/fuzz/fuzz.h"

static bool read_entry(struct reader *reader, struct archive_entry *entry, struct error *err)
{
    require(archive_entry_pathname(entry) != NULL);
    struct slice piece;
    int64_t offset;
    do {
        if (!reader_data(reader, &piece, &offset, err))
            return false;
    } while (piece.data != NULL);
    return true;
}

static bool read_all(struct reader *reader, struct error *err)
{
    for (struct archive_entry *entry; reader_next(reader, &entry, err);) {
        if (entry == NULL)
            return true;
        if (!read_entry(reader, entry, err))
            break;
    }
    return false;
}

static void fuzz(struct slice input)
{
    struct error err = { .kind = ERROR_INTERNAL };
    OWNED_FD fd = memfd_create("archive", 0);
    require(fd >= 0 && fd_write_all(fd, input.data, input.length));
    struct reader *reader = reader_open(fd, &err);

    /* A refusal blames the archive, never the server. */
    if (reader == NULL || !read_all(reader, &err))
        require(err.kind != ERROR_INTERNAL && err.message[0] != '\0');
    reader_close(reader);
}
