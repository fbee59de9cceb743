#include "server/workspace/reader.h"

#include <archive.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

#include "base/fd.h"
#include "server/limits/limits.h"

enum {
    BLOCK_BYTES = 64 * KIB,
    TAR_RECORD_BYTES = 512,
    ZIP_MARK_BYTES = 4, /* Some zips have a mark before their first entry. */

    /* libarchive keeps a header in memory whatever its size, and a zip's whole directory too. */
    HEADER_BYTES = 2 * MIB,
    DIRECTORY_BYTES_PER_ENTRY = 256,
    STRAY_RECORDS = BLOCK_BYTES, /* What only looks like one, in the blocks around the directory. */
};

struct reader {
    struct archive *archive;
    int fd;

    /*
     * NULL for a zip; a plain tar passes through. libarchive's own filter ignores the checksum,
     * unwraps gzip within gzip, and would hide from us how much a header takes.
     */
    gzFile gzip;

    int64_t bytes_left;   /* For the call under way. */
    int64_t records_left; /* Of a zip's directory. */
    int64_t sought;
    bool in_directory, refused;
    struct error refusal;
    char block[BLOCK_BYTES];
};

bool reader_refuse_count(struct error *err)
{
    return fail(err, ERROR_TOO_LARGE,
                "the archive has more than %" PRId64 " entries (max_archive_entries); split it",
                limits.max_archive_entries);
}

static bool damaged(const char *cause, struct error *err)
{
    return fail(err, ERROR_INVALID_REQUEST,
                "the archive is damaged or cut short (%.100s); make it again",
                cause != NULL ? cause : "it cannot be read");
}

static bool explain(const struct reader *reader, struct error *err)
{
    if (!reader->refused)
        return damaged(archive_error_string(reader->archive), err);
    *err = reader->refusal;
    return false;
}

static int64_t count_records(const char *at, const char *end)
{
    int64_t count = 0;
    for (; (at = memmem(at, (size_t)(end - at), "PK\1\2", 4)) != NULL; at += 4)
        count++;
    return count;
}

static bool read_block(struct reader *reader, ssize_t *count, struct error *err)
{
    int status = Z_OK;
    if (reader->gzip != NULL) {
        *count = gzread(reader->gzip, reader->block, BLOCK_BYTES);
        gzerror(reader->gzip, &status);
    } else {
        *count = read(reader->fd, reader->block, BLOCK_BYTES);
    }
    if (*count <= 0 && status != Z_OK && status != Z_ERRNO)
        return damaged(status == Z_BUF_ERROR ? "its gzip stream ends early" : "bad gzip data", err);
    if (*count < 0)
        return fail_errno(err, "cannot read an uploaded archive");

    if (reader->in_directory)
        reader->records_left -= count_records(reader->block, reader->block + *count);
    if (reader->records_left < 0)
        return reader_refuse_count(err);
    reader->bytes_left -= *count;
    return reader->bytes_left >= 0 ||
           fail(err, ERROR_TOO_LARGE,
                reader->in_directory
                    ? "the zip's directory is too large (max_archive_entries); split it"
                    : "the archive has megabytes of headers or padding in a row; make it again");
}

static la_ssize_t on_read(struct archive *archive, void *context, const void **block)
{
    struct reader *reader = context;
    ssize_t count = 0;
    *block = reader->block;
    reader->refused = reader->refused || !read_block(reader, &count, &reader->refusal);
    return reader->refused ? ARCHIVE_FATAL : count;
}

static la_int64_t on_seek(struct archive *archive, void *context, la_int64_t offset, int whence)
{
    struct reader *reader = context;
    reader->sought = lseek(reader->fd, offset, whence);
    return reader->sought < 0 ? ARCHIVE_FATAL : reader->sought;
}

static la_int64_t on_skip(struct archive *archive, void *context, la_int64_t length)
{
    return on_seek(archive, context, length, SEEK_CUR) < 0 ? 0 : length;
}

/*
 * By its directory alone: only that has the modes, and its absence shows that the end is lost.
 * libarchive does not find the directory of an empty zip.
 */
static bool start_zip(struct reader *reader, bool empty, struct error *err)
{
    if (empty)
        archive_read_support_format_zip_streamable(reader->archive);
    else
        archive_read_support_format_zip_seekable(reader->archive);
    archive_read_set_seek_callback(reader->archive, on_seek);
    if (archive_read_open2(reader->archive, reader, NULL, on_read, on_skip, NULL) != ARCHIVE_OK)
        return damaged("the zip has no directory at its end", err);
    reader->in_directory = true;
    reader->records_left = limits.max_archive_entries + STRAY_RECORDS;
    return true;
}

static bool start_tar(struct reader *reader, struct error *err)
{
    OWNED_FD copy = fcntl(reader->fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0 || (reader->gzip = gzdopen(copy, "r")) == NULL)
        return fail_errno(err, "cannot read an uploaded archive");
    fd_take(&copy);
    archive_read_support_format_tar(reader->archive);
    if (archive_read_open2(reader->archive, reader, NULL, on_read, NULL, NULL) == ARCHIVE_OK)
        return true;
    return reader->refused ? explain(reader, err)
                           : fail(err, ERROR_MEDIA_TYPE,
                                  "the body is not a tar, tar.gz or zip; to store it as it is, PUT "
                                  "it under /files");
}

static bool start(struct reader *reader, struct error *err)
{
    char magic[4] = { 0 };
    if (reader->archive == NULL || pread(reader->fd, magic, sizeof magic, 0) < 0 ||
        lseek(reader->fd, 0, SEEK_SET) < 0)
        return fail_errno(err, "cannot read an uploaded archive");
    bool zip = memcmp(magic, "PK", 2) == 0 && magic[2] >= 3 && magic[2] <= 7;
    return zip ? start_zip(reader, memcmp(magic, "PK\5\6", 4) == 0, err) : start_tar(reader, err);
}

struct reader *reader_open(int fd, struct error *err)
{
    struct reader *reader = xcalloc(1, sizeof *reader);
    reader->archive = archive_read_new();
    reader->fd = fd;
    reader->bytes_left = HEADER_BYTES;
    if (start(reader, err))
        return reader;
    reader_close(reader);
    return NULL;
}

void reader_close(struct reader *reader)
{
    if (reader == NULL)
        return;
    archive_read_free(reader->archive);
    if (reader->gzip != NULL)
        gzclose(reader->gzip);
    free(reader);
}

bool reader_is_zip(const struct reader *reader)
{
    return reader->gzip == NULL;
}

static int64_t directory_bytes(void)
{
    return DIRECTORY_BYTES_PER_ENTRY * limits.max_archive_entries;
}

size_t reader_memory(int64_t file_bytes)
{
    return 8 * (size_t)BLOCK_BYTES + (size_t)MIN(4 * file_bytes, directory_bytes());
}

/* libarchive takes a tar that stops between entries for whole, and gzip's checksum comes last. */
static bool check_tar_end(struct reader *reader, struct error *err)
{
    struct archive *archive = reader->archive;
    if (archive_filter_bytes(archive, 0) - archive_read_header_position(archive) < TAR_RECORD_BYTES)
        return damaged("the tar has no end mark", err);
    for (ssize_t count = 1; count > 0;)
        if (!read_block(reader, &count, err))
            return false;
    return true;
}

bool reader_next(struct reader *reader, struct archive_entry **entry, struct error *err)
{
    reader->bytes_left = HEADER_BYTES + (reader->in_directory ? directory_bytes() : 0);
    int status = archive_read_next_header(reader->archive, entry);

    /* A zip that is cut soon after another one inside it, such as an .xlsx, reads as that one. */
    if (status == ARCHIVE_OK && reader->in_directory && reader->sought > ZIP_MARK_BYTES)
        return damaged("the zip's directory does not list its first entry", err);
    reader->in_directory = false;
    if (status == ARCHIVE_EOF && !reader->refused) {
        *entry = NULL;
        return reader_is_zip(reader) || check_tar_end(reader, err);
    }

    /*
     * A tar warns of a name that is not UTF-8. A zip warns of headers that contradict each other,
     * as those of a sound encrypted entry may.
     */
    bool read =
        status == ARCHIVE_OK ||
        (status == ARCHIVE_WARN && (!reader_is_zip(reader) || archive_entry_is_encrypted(*entry)));
    return (read && archive_entry_pathname(*entry) != NULL) || explain(reader, err);
}

/* The other methods let the archive choose how much memory they take. */
static bool check_method(const struct reader *reader, struct error *err)
{
    const char *method = strchr(archive_format_name(reader->archive), '(');
    return method == NULL || strcmp(method, "(deflation)") == 0 ||
           strcmp(method, "(uncompressed)") == 0 ||
           fail(err, ERROR_INVALID_REQUEST,
                "its compression %.40s is not supported; use Deflate, or a tar.gz", method);
}

bool reader_data(struct reader *reader, struct slice *piece, int64_t *offset, struct error *err)
{
    if (reader_is_zip(reader) && !check_method(reader, err))
        return false;
    const void *data = NULL;
    size_t length = 0;
    reader->bytes_left = HEADER_BYTES;
    int status = archive_read_data_block(reader->archive, &data, &length, offset);
    *piece = status == ARCHIVE_EOF ? (struct slice){ 0 }
                                   : (struct slice){ length > 0 ? data : "", length };
    return status == ARCHIVE_OK || status == ARCHIVE_EOF || explain(reader, err);
}
