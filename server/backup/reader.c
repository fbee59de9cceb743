#include "server/backup/reader.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/backup/format.h"
#include "server/json/fields.h"
#include "server/store/records.h"
#include "server/store/state.h"
#include "server/workspace/beneath.h"
#include "server/workspace/path.h"

enum { BLOCK_BYTES = 256 * KIB };

struct reader {
    int fd, folder_fd;
    struct archive *archive;
    struct sha256_ctx hash;
    struct buffer held; /* What libarchive was last given, and then what may be the seal. */
    size_t given;
    struct error *err;
};

/* The stream */

static la_ssize_t on_read(struct archive *archive, void *context, const void **data)
{
    struct reader *reader = context;
    struct buffer *held = &reader->held;
    buffer_consume(held, reader->given);
    reader->given = 0;
    while (held->length <= SEAL_BYTES) {
        ssize_t count = read(reader->fd, buffer_reserve(held, BLOCK_BYTES), BLOCK_BYTES);
        if (count < 0)
            archive_set_error(archive, errno, "%s", strerror(errno));
        if (count <= 0)
            return count;
        buffer_commit(held, (size_t)count);
    }
    *data = held->data;
    reader->given = held->length - SEAL_BYTES;
    sha256_update(&reader->hash, reader->given, *data);
    return (la_ssize_t)reader->given;
}

static bool fail_damaged(const struct reader *reader)
{
    const char *cause = archive_error_string(reader->archive);
    return fail(reader->err, ERROR_INVALID_REQUEST, "the backup is damaged or cut short: %s",
                cause != NULL ? cause : "its checksum is wrong");
}

static bool check_seal(struct reader *reader)
{
    const void *unused;
    char expected[SEAL_BYTES];
    archive_clear_error(reader->archive);
    while (on_read(reader->archive, reader, &unused) > 0)
        continue;
    format_seal(&reader->hash, expected);
    return slice_equal(buffer_slice(&reader->held), (struct slice){ expected, SEAL_BYTES }) ||
           fail_damaged(reader);
}

static bool check_manifest(struct reader *reader)
{
    struct archive_entry *entry;
    char text[4 * KIB];
    la_ssize_t length = -1;
    if (archive_read_next_header(reader->archive, &entry) == ARCHIVE_OK &&
        archive_entry_pathname(entry) != NULL &&
        strcmp(archive_entry_pathname(entry), BACKUP_MANIFEST) == 0)
        length = archive_read_data(reader->archive, text, sizeof text);
    OWNED_JSON manifest = length > 0 ? json_loadb(text, (size_t)length, 0, NULL) : NULL;
    json_int_t format = json_integer_value(json_object_get(manifest, "format"));
    if (format > BACKUP_FORMAT)
        return fail(reader->err, ERROR_INVALID_REQUEST,
                    "the backup has format %jd, but this warmcell knows only up to %d. Run the "
                    "newer version that wrote it",
                    (intmax_t)format, BACKUP_FORMAT);
    return format > 0 || fail(reader->err, ERROR_INVALID_REQUEST,
                              "that is not a backup of warmcell's. If it has been compressed or "
                              "encrypted, undo that first");
}

/* What an entry may be */

/* A hard link must not give a sandbox a way to write to another's file, or to the server's. */
static bool may_link(const char *path, const char *original)
{
    enum place place = format_place(path);
    const size_t session_bytes = strlen(STATE_SESSIONS "/") + RECORD_ID_DIGITS;
    if (strcmp(original, BACKUP_HOLES) == 0)
        return place != PLACE_NONE && place != PLACE_FOLDER;
    return place == format_place(original) &&
           (place == PLACE_SHARED ||
            (place == PLACE_WORKSPACE && strncmp(path, original, session_bytes) == 0));
}

static bool is_allowed(const char *path, struct archive_entry *entry)
{
    enum place place = format_place(path);
    if (archive_entry_hardlink(entry) != NULL)
        return may_link(path, archive_entry_hardlink(entry));
    switch (archive_entry_filetype(entry)) {
    case AE_IFREG:
        return (place != PLACE_NONE && place != PLACE_FOLDER) || strcmp(path, BACKUP_HOLES) == 0;
    case AE_IFDIR:
        return place != PLACE_NONE && place != PLACE_FILE;
    case AE_IFLNK:
        return place == PLACE_WORKSPACE && archive_entry_symlink(entry) != NULL;
    case AE_IFIFO:
        return place == PLACE_WORKSPACE;
    default:
        return false;
    }
}

/* Making it. These leave errno set. */

/* A step at a time, since a cell can make a path that is too long to be opened in one. */
static int open_parent(const struct reader *reader, const char *path)
{
    OWNED_FD folder = beneath_open(reader->folder_fd, "", O_DIRECTORY);
    for (struct slice rest = { path, (size_t)(path_name(path) - path) };
         folder >= 0 && rest.length > 0;) {
        struct slice part = slice_split(&rest, '/');
        OWNED_STRING name = xstrndup(part.data, part.length);
        OWNED_FD above = fd_take(&folder);
        folder = beneath_open(above, name, O_DIRECTORY);
    }
    return fd_take(&folder);
}

/* The disk may be of a kind that has none. */
static void set_attributes(int fd, struct archive_entry *entry)
{
    const char *name;
    const void *value;
    size_t length;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &length) == ARCHIVE_OK)
        if (strncmp(name, "user.", strlen("user.")) == 0)
            (void)fsetxattr(fd, name, value, length, 0);
}

/* With errno 0 if the archive is at fault. */
static bool make_file(const struct reader *reader, struct archive_entry *entry, int parent,
                      const char *name)
{
    OWNED_FD fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    const void *data;
    size_t length;
    la_int64_t offset;
    int status;
    while ((status = archive_read_data_block(reader->archive, &data, &length, &offset)) ==
           ARCHIVE_OK)
        if (lseek(fd, offset, SEEK_SET) < 0 || !fd_write_all(fd, data, length))
            return false;
    set_attributes(fd, entry);
    errno = 0;
    return status == ARCHIVE_EOF && ftruncate(fd, archive_entry_size(entry)) == 0;
}

static bool make(const struct reader *reader, struct archive_entry *entry, int parent,
                 const char *name)
{
    const char *original = archive_entry_hardlink(entry);
    if (original != NULL) {
        OWNED_FD from = open_parent(reader, original);
        return from >= 0 && linkat(from, path_name(original), parent, name, 0) == 0 &&
               (strcmp(original, BACKUP_HOLES) != 0 || unlinkat(from, original, 0) == 0);
    }
    mode_t type = archive_entry_filetype(entry);
    const struct timespec times[] = {
        { .tv_nsec = UTIME_OMIT },
        { archive_entry_mtime(entry), archive_entry_mtime_nsec(entry) },
    };
    bool made = type == AE_IFREG   ? make_file(reader, entry, parent, name)
                : type == AE_IFDIR ? mkdirat(parent, name, 0700) == 0
                : type == AE_IFIFO ? mkfifoat(parent, name, 0600) == 0
                                   : symlinkat(archive_entry_symlink(entry), parent, name) == 0;
    return made && utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) == 0 &&
           (type == AE_IFLNK ||
            fchmodat(parent, name, archive_entry_perm(entry) & (S_ISVTX | ACCESSPERMS), 0) == 0);
}

static bool unpack_entry(struct reader *reader, struct archive_entry *entry)
{
    const char *given = archive_entry_pathname(entry);
    OWNED_STRING path = xstrdup(given != NULL ? given : "");
    if (archive_entry_filetype(entry) == AE_IFDIR && path[0] != '\0' && path_name(path)[0] == '\0')
        path[strlen(path) - 1] = '\0';
    if (!is_allowed(path, entry))
        return fail(reader->err, ERROR_INVALID_REQUEST,
                    "the backup is damaged or forged: warmcell never writes such an entry as "
                    "\"%.300s\"",
                    path);

    /* The folder keeps its own time. */
    struct stat before;
    OWNED_FD parent = open_parent(reader, path);
    if (parent >= 0 && fstat(parent, &before) == 0 &&
        make(reader, entry, parent, path_name(path)) &&
        futimens(parent, (struct timespec[]){ before.st_atim, before.st_mtim }) == 0)
        return true;
    return errno == 0 ? fail_damaged(reader) : fail_errno(reader->err, "cannot make %.300s", path);
}

static bool unpack_all(struct reader *reader)
{
    struct archive_entry *entry;
    int status;
    while ((status = archive_read_next_header(reader->archive, &entry)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN)
        if (!unpack_entry(reader, entry))
            return false;
    return status == ARCHIVE_EOF || fail_damaged(reader);
}

bool reader_unpack(int fd, int folder_fd, struct error *err)
{
    struct reader reader = { fd, folder_fd, archive_read_new(), .err = err };
    if (reader.archive == NULL)
        return fail_errno(err, "cannot start reading an archive");
    sha256_init(&reader.hash);

    /* If these fail, so does reading the manifest. */
    (void)archive_read_support_format_tar(reader.archive);
    (void)archive_read_open(reader.archive, &reader, NULL, on_read, NULL);
    bool ok = check_manifest(&reader) && unpack_all(&reader) && check_seal(&reader);
    archive_read_free(reader.archive);
    buffer_drop(&reader.held);
    return ok;
}
