#include "server/backup/writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "server/workspace/attributes.h"
#include "server/workspace/beneath.h"
#include "server/workspace/path.h"

enum { BLOCK_BYTES = 256 * KIB, MOST_EXTENTS = 65536 };

/* Holes and long paths take no disk, but they take time and memory here. */
enum { HOLE_BYTES_PER_BYTE = 1024, PATH_BYTES_PER_ENTRY = 512 };

static const char zeros[BLOCK_BYTES];

static void entry_drop(struct archive_entry **entry)
{
    archive_entry_free(*entry);
}

#define OWNED_ENTRY __attribute__((cleanup(entry_drop))) struct archive_entry *

/* The archive */

static la_ssize_t on_write(struct archive *archive, void *context, const void *data, size_t length)
{
    struct writer *writer = context;
    sha256_update(&writer->hash, length, data);
    if (fd_write_all(writer->fd, data, length))
        return (la_ssize_t)length;
    archive_set_error(archive, errno, "%s", strerror(errno));
    return ARCHIVE_FATAL;
}

static bool explain(const struct writer *writer)
{
    const char *cause = archive_error_string(writer->archive);
    return fail(writer->err, ERROR_INTERNAL, "cannot write the backup: %s",
                cause != NULL ? cause : strerror(errno));
}

static bool explain_reading(const struct writer *writer, const char *path)
{
    return fail_errno(writer->err, "cannot read %.300s", path);
}

bool writer_start(struct writer *writer, int fd, struct error *err)
{
    struct archive *archive = archive_write_new();
    *writer = (struct writer){ err, .fd = fd, .archive = archive, .shared = json_object(),
                               .in_workspace = json_object() };
    sha256_init(&writer->hash);
    if (archive == NULL)
        return fail_errno(err, "cannot start an archive");
    return (archive_write_set_format_pax(archive) == ARCHIVE_OK &&
            archive_write_set_options(archive, BACKUP_TAR_OPTIONS ",xattrheader=LIBARCHIVE") ==
                ARCHIVE_OK &&
            archive_write_set_bytes_per_block(archive, BLOCK_BYTES) == ARCHIVE_OK &&
            archive_write_set_bytes_in_last_block(archive, 1) == ARCHIVE_OK &&
            archive_write_open(archive, writer, NULL, on_write, NULL) == ARCHIVE_OK) ||
           explain(writer);
}

bool writer_finish(struct writer *writer)
{
    char seal[SEAL_BYTES];
    if (archive_write_close(writer->archive) != ARCHIVE_OK)
        return explain(writer);
    format_seal(&writer->hash, seal);
    return fd_write_all(writer->fd, seal, sizeof seal) ||
           fail_errno(writer->err, "cannot write the backup");
}

void writer_drop(struct writer *writer)
{
    if (writer->archive != NULL)
        archive_write_fail(writer->archive); /* Or it would pad its last file to full size. */
    archive_write_free(writer->archive);
    json_decref(writer->shared);
    json_decref(writer->in_workspace);
}

void writer_begin_session(struct writer *writer, struct tree_size room)
{
    writer->room = room;
    writer->cut_short = false;
    json_object_clear(writer->in_workspace);
}

static bool spend(struct writer *writer, int64_t *room, int64_t cost)
{
    bool fits = cost <= *room;
    *room -= fits ? cost : 0;
    writer->cut_short |= !fits;
    return fits;
}

/* Entries */

static struct archive_entry *describe(const char *path, mode_t mode, struct timespec modified)
{
    struct archive_entry *entry = archive_entry_new();
    if (entry == NULL)
        die("out of memory");
    archive_entry_copy_pathname(entry, path);
    archive_entry_set_mode(entry, mode & (S_IFMT | S_ISVTX | ACCESSPERMS));
    archive_entry_set_size(entry, 0);
    archive_entry_set_mtime(entry, MIN(MAX(modified.tv_sec, 0), UINT32_MAX), modified.tv_nsec);
    return entry;
}

static bool write_header(struct writer *writer, struct archive_entry *entry)
{
    return archive_write_header(writer->archive, entry) >= ARCHIVE_WARN || explain(writer);
}

static bool write_data(struct writer *writer, const char *data, size_t length)
{
    return archive_write_data(writer->archive, data, length) == (la_ssize_t)length ||
           explain(writer);
}

bool writer_add_text(struct writer *writer, const char *path, const char *text)
{
    OWNED_ENTRY entry = describe(path, S_IFREG | 0600, (struct timespec){ time(NULL), 0 });
    archive_entry_set_size(entry, (la_int64_t)strlen(text));
    return write_header(writer, entry) && write_data(writer, text, strlen(text));
}

bool writer_add_folder(struct writer *writer, const char *path)
{
    OWNED_ENTRY entry = describe(path, S_IFDIR | 0700, (struct timespec){ time(NULL), 0 });
    return write_header(writer, entry);
}

/* Files */

static void note_attributes(struct archive_entry *entry, int fd)
{
    OWNED_BUFFER pairs = { 0 };
    attributes_read(fd, &pairs);
    for (struct slice rest = buffer_slice(&pairs); rest.length > 0;) {
        const char *name = slice_split(&rest, '\0').data;
        struct slice value = slice_split(&rest, '\0');
        archive_entry_xattr_add_entry(entry, name, value.data, value.length);
    }
}

/* Tells the entry which parts of the file are not holes, and returns their total. */
static int64_t note_extents(struct archive_entry *entry, int fd, off_t size)
{
    int64_t total = 0;
    off_t end = 0;
    for (int count = 1; end < size; count++) {
        off_t start = lseek(fd, end, SEEK_DATA);
        if (start < 0 ? errno == ENXIO : start >= size)
            break;
        start = MAX(start, end);
        off_t hole = count < MOST_EXTENTS ? lseek(fd, start, SEEK_HOLE) : -1;
        end = hole > start ? MIN(hole, size) : size;
        archive_entry_sparse_add_entry(entry, start, end - start);
        total += end - start;
    }
    if (total == size)
        archive_entry_sparse_clear(entry);
    else if (end < size) /* A file with no extent at all would be taken to have no hole. */
        archive_entry_sparse_add_entry(entry, size, 0);
    return total;
}

/* With `fd` -1, or past the end of a file that has shrunk, it writes zeros. */
static bool write_range(struct writer *writer, const char *path, int fd, off_t offset, off_t end)
{
    static char block[BLOCK_BYTES];
    while (offset < end) {
        size_t wanted = (size_t)MIN(end - offset, BLOCK_BYTES);
        ssize_t count = fd >= 0 ? pread(fd, block, wanted, offset) : 0;
        if (count < 0)
            return explain_reading(writer, path);
        size_t length = count > 0 ? (size_t)count : wanted;
        if (!write_data(writer, count > 0 ? block : zeros, length))
            return false;
        offset += (off_t)length;
    }
    return true;
}

/* libarchive wants to be given the holes too, and drops them. */
static bool write_extents(struct writer *writer, const char *path, struct archive_entry *entry,
                          int fd)
{
    la_int64_t done = 0, start, length;
    archive_entry_sparse_reset(entry);
    for (; archive_entry_sparse_next(entry, &start, &length) == ARCHIVE_OK; done = start + length)
        if (!write_range(writer, path, -1, done, start) ||
            !write_range(writer, path, fd, start, start + length))
            return false;
    return true;
}

/* A deleted file's number soon goes to another, but no cell can choose a file's time of birth. */
static char *identify(int fd, const struct stat *status)
{
    struct statx more;
    struct timespec born = status->st_ctim;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &more) == 0 && (more.stx_mask & STATX_BTIME))
        born = (struct timespec){ more.stx_btime.tv_sec, more.stx_btime.tv_nsec };
    return xasprintf("%ju %jd.%ld", (uintmax_t)status->st_ino, (intmax_t)born.tv_sec, born.tv_nsec);
}

static bool add_hard_link(struct writer *writer, const char *path, const struct stat *status,
                          const char *original)
{
    OWNED_ENTRY entry = describe(path, status->st_mode, status->st_mtim);
    archive_entry_copy_hardlink(entry, original);
    return write_header(writer, entry);
}

static bool add_file(struct writer *writer, const char *path, int fd, const struct stat *status)
{
    enum place place = format_place(path);
    json_t *firsts = place == PLACE_WORKSPACE ? writer->in_workspace : writer->shared;
    OWNED_STRING identity =
        status->st_nlink > 1 && place != PLACE_FILE ? identify(fd, status) : NULL;
    const json_t *first = identity != NULL ? json_object_get(firsts, identity) : NULL;
    if (first != NULL)
        return add_hard_link(writer, path, status, json_string_value(first));

    OWNED_ENTRY entry = describe(path, status->st_mode, status->st_mtim);
    archive_entry_set_size(entry, status->st_size);
    note_attributes(entry, fd);
    bool may_have_holes = status->st_blocks * S_BLKSIZE < status->st_size;
    int64_t bytes = may_have_holes ? note_extents(entry, fd, status->st_size) : status->st_size;
    int64_t cost = bytes + (status->st_size - bytes) / HOLE_BYTES_PER_BYTE;
    if (place == PLACE_WORKSPACE && !spend(writer, &writer->room.bytes, cost))
        return true;
    if (identity != NULL)
        json_object_set_new(firsts, identity, json_string_nocheck(path));
    if (bytes == status->st_size)
        return write_header(writer, entry) && write_range(writer, path, fd, 0, bytes);
    archive_entry_copy_pathname(entry, BACKUP_HOLES);
    return write_header(writer, entry) && write_extents(writer, path, entry, fd) &&
           add_hard_link(writer, path, status, BACKUP_HOLES);
}

static bool add_without_contents(struct writer *writer, const char *path, const struct stat *status,
                                 const char *target)
{
    OWNED_ENTRY entry = describe(path, status->st_mode, status->st_mtim);
    if (target != NULL)
        archive_entry_copy_symlink(entry, target);
    return write_header(writer, entry);
}

bool writer_add_open(struct writer *writer, const char *path, int fd)
{
    struct stat status;
    return fstat(fd, &status) < 0 ? explain_reading(writer, path)
                                  : add_file(writer, path, fd, &status);
}

/* Trees */

static bool add_entry(struct writer *writer, int folder_fd, const char *path, int depth);

/* A folder that is changing can give a name twice, so they are gathered in a set. */
static json_t *list_names(struct writer *writer, const char *path, int fd)
{
    int64_t cost = 1 + (int64_t)strlen(path) / PATH_BYTES_PER_ENTRY;
    OWNED_DIR dir = dir_open(fd, ".");
    OWNED_JSON names = json_object();
    for (struct dirent *found; dir != NULL && (errno = 0, found = dir_next(dir)) != NULL;) {
        if (!spend(writer, &writer->room.entries, cost))
            break;
        json_object_set_new_nocheck(names, found->d_name, json_true());
    }
    return dir != NULL && errno == 0 ? json_incref(names) : NULL;
}

static bool add_folder(struct writer *writer, const char *path, int fd, const struct stat *status,
                       int depth)
{
    if (depth > TREE_MAX_DEPTH) {
        writer->cut_short = true;
        return true;
    }
    OWNED_JSON names = list_names(writer, path, fd);
    if (names == NULL)
        return beneath_vanished() || explain_reading(writer, path);
    bool ok = add_without_contents(writer, path, status, NULL);
    for (void *at = json_object_iter(names); ok && at != NULL;
         at = json_object_iter_next(names, at)) {
        OWNED_STRING inner = xasprintf("%s/%s", path, json_object_iter_key(at));
        ok = add_entry(writer, fd, inner, depth + 1);
    }
    return ok;
}

/* What has gone or changed its kind since it was listed is left out, and so is a socket. */
static bool add_entry(struct writer *writer, int folder_fd, const char *path, int depth)
{
    struct stat status;
    OWNED_FD fd = -1;
    if (!beneath_inspect(folder_fd, path_name(path), &status, &fd))
        return beneath_vanished() || explain_reading(writer, path);
    if (S_ISDIR(status.st_mode))
        return add_folder(writer, path, fd, &status, depth);
    if (S_ISREG(status.st_mode))
        return add_file(writer, path, fd, &status);
    if (format_place(path) != PLACE_WORKSPACE)
        return true;
    if (!S_ISLNK(status.st_mode))
        return !S_ISFIFO(status.st_mode) || add_without_contents(writer, path, &status, NULL);
    OWNED_STRING target = beneath_read_link(folder_fd, path_name(path));
    return target != NULL ? add_without_contents(writer, path, &status, target)
                          : errno == EINVAL || beneath_vanished() || explain_reading(writer, path);
}

bool writer_add_tree(struct writer *writer, int folder_fd, const char *path)
{
    return add_entry(writer, folder_fd, path, 0);
}
