#include "server/workspace/unpack.h"

#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "server/limits/limits.h"
#include "server/workspace/beneath.h"
#include "server/workspace/charset.h"
#include "server/workspace/path.h"
#include "server/workspace/reader.h"
#include "server/workspace/sync.h"

enum {
    DISK_BLOCK_BYTES = 4096,
    STEP_BYTES = 2 * MIB,
    ENTRY_COST_BYTES = 8 * KIB, /* As much work as an entry is. */
};

/* More than any quota, and too little to overflow a sum. */
#define HUGE_BYTES ((int64_t)1 << 60)

void unpack_init(struct unpack *unpack, int archive_fd, const char *session, const char *folder)
{
    *unpack = (struct unpack){ archive_fd, session, folder, .stage.fd = -1, .file.fd = -1 };
}

bool unpack_blame(const struct unpack *unpack, struct error *err)
{
    if (unpack->name != NULL)
        error_prefix(err, "entry \"%.200s\"", unpack->name);
    return false;
}

static char *decode_name(const struct unpack *unpack, const char *stored)
{
    bool zip = reader_is_zip(unpack->reader);
    char *name = charset_decode(stored, zip);
    for (char *at = name; zip && (at = strchr(at, '\\')) != NULL;)
        *at = '/';
    return name;
}

/* Where a name of the archive's belongs in the workspace. */
static bool place(const struct unpack *unpack, const char *name, char **path, struct error *err)
{
    if (name[0] == '/' || slice_has_word(slice_of(name), '/', slice_of("..")))
        return fail(err, ERROR_INVALID_PATH,
                    "a path in an archive cannot start with \"/\" or have \"..\" in it; make the "
                    "archive from inside its folder");
    OWNED_STRING joined = xasprintf("./%s/%s", unpack->folder, name);
    return path_normalize(slice_of(joined), path, err);
}

/* What macOS adds to carry extended attributes. */
static bool is_litter(const char *name)
{
    return strncmp(path_name(name), "._", 2) == 0 ||
           slice_has_word(slice_of(name), '/', slice_of("__MACOSX"));
}

static bool add_symlink(struct unpack *unpack, const char *path, const char *stored,
                        struct error *err)
{
    OWNED_STRING target = charset_decode(stored != NULL ? stored : "", false);
    if (!path_link_stays_inside(unpack->folder, path, target))
        return fail(err, ERROR_INVALID_PATH,
                    "it is a link to \"%.100s\", which may lead outside the folder; leave it out",
                    target);
    return stage_add_symlink(&unpack->stage, path, target, err);
}

static bool add_hard_link(struct unpack *unpack, const char *path, const char *stored,
                          struct error *err)
{
    OWNED_STRING name = decode_name(unpack, stored);
    OWNED_STRING original = NULL;
    return place(unpack, name, &original, err) &&
           stage_add_hard_link(&unpack->stage, path, original, err);
}

/* One that is left out is still read and paid for, or it could be a bomb for free. */
static bool begin_file(struct unpack *unpack, struct archive_entry *entry, const char *path,
                       struct error *err)
{
    int64_t size = MIN(MAX(archive_entry_size(entry), 0), HUGE_BYTES);
    unpack->in_file = true;
    unpack->file.size = size;
    unpack->file.position = 0;
    unpack->file.modified_s = archive_entry_mtime(entry);
    unpack->block_bytes += MAX(roundup(size, DISK_BLOCK_BYTES) - DISK_BLOCK_BYTES, 0);
    if (path == NULL)
        return true;
    unpack->file_bytes += size;
    unpack->file.fd =
        stage_add_file(&unpack->stage, path, (archive_entry_perm(entry) & 0111) != 0, err);
    return unpack->file.fd >= 0;
}

static bool add_entry(struct unpack *unpack, struct archive_entry *entry, struct error *err)
{
    const char *name = unpack->name;
    mode_t type = archive_entry_filetype(entry);
    OWNED_STRING path = NULL;
    if (archive_entry_is_encrypted(entry))
        return fail(err, ERROR_INVALID_REQUEST,
                    "it is encrypted; make the archive without a password, or upload it as a file "
                    "and open it in a cell");
    if (!place(unpack, name, &path, err))
        return false;
    if (is_litter(name))
        return type != AE_IFREG || begin_file(unpack, entry, NULL, err);
    if (type == AE_IFDIR || (type == AE_IFREG && name[0] != '\0' && path_name(name)[0] == '\0'))
        return stage_add_folder(&unpack->stage, path, err);
    if (strcmp(path, unpack->folder) == 0)
        return fail(err, ERROR_INVALID_PATH, "it has no name");
    if (archive_entry_hardlink(entry) != NULL)
        return add_hard_link(unpack, path, archive_entry_hardlink(entry), err);
    if (type == AE_IFLNK)
        return add_symlink(unpack, path, archive_entry_symlink(entry), err);
    if (type == AE_IFREG)
        return begin_file(unpack, entry, path, err);
    return fail(err, ERROR_INVALID_REQUEST, "it is not a file, a folder or a link; leave it out");
}

static bool next_entry(struct unpack *unpack, struct error *err)
{
    struct archive_entry *entry;
    OWNED_STRING previous = string_take(&unpack->name);
    if (!reader_next(unpack->reader, &entry, err))
        return previous != NULL && fail_within(err, "after entry \"%.200s\"", previous);
    unpack->at_end = entry == NULL;
    if (entry == NULL)
        return true;

    unpack->name = decode_name(unpack, archive_entry_pathname(entry));
    if (!add_entry(unpack, entry, err))
        return false;
    unpack->entries = unpack->stage.made - unpack->folder_depth;
    unpack->needed = (struct tree_size){
        unpack->block_bytes + unpack->stage.made * DISK_BLOCK_BYTES,
        unpack->stage.made,
    };
    unpack->headers++;
    return MAX(unpack->headers, unpack->entries) <= limits.max_archive_entries ||
           reader_refuse_count(err);
}

static bool end_file(struct unpack *unpack, struct error *err)
{
    OWNED_FD fd = fd_take(&unpack->file.fd);
    unpack->in_file = false;
    if (fd < 0)
        return true;
    if (unpack->file.position < unpack->file.size && ftruncate(fd, unpack->file.size) < 0)
        return beneath_explain(unpack->name, err);
    futimens(fd, (struct timespec[]){ { 0, UTIME_OMIT }, { unpack->file.modified_s, 0 } });
    return true;
}

static bool copy_piece(struct unpack *unpack, size_t *work_bytes, struct error *err)
{
    struct slice piece;
    int64_t offset;
    if (!reader_data(unpack->reader, &piece, &offset, err))
        return false;
    if (piece.data == NULL)
        return end_file(unpack, err);
    if (piece.length == 0)
        return true;
    if (offset < unpack->file.position || offset > unpack->file.size - (int64_t)piece.length)
        return fail(err, ERROR_INVALID_REQUEST,
                    "it holds more than its header says; make the archive again");

    int fd = unpack->file.fd;
    unpack->file.position = offset + (int64_t)piece.length;
    *work_bytes += piece.length;
    return fd < 0 ||
           (lseek(fd, offset, SEEK_SET) >= 0 && fd_write_all(fd, piece.data, piece.length)) ||
           beneath_explain(unpack->name, err);
}

static bool start(struct unpack *unpack, struct error *err)
{
    unpack->reader = reader_open(unpack->archive_fd, err);
    if (unpack->reader == NULL || !stage_open(&unpack->stage, err) ||
        !stage_add_folder(&unpack->stage, unpack->folder, err))
        return false;
    unpack->folder_depth = unpack->needed.entries = unpack->stage.made;
    return true;
}

static bool finish(struct unpack *unpack, struct error *err)
{
    /* Or a sync of the whole file system would write the archive too. */
    if (ftruncate(unpack->archive_fd, 0) < 0)
        return beneath_explain("the upload", err);
    return unpack->done = stage_commit(&unpack->stage, unpack->session, err);
}

bool unpack_step(struct unpack *unpack, struct error *err)
{
    OWNED_LOCALE locale = NULL;
    if (!charset_enter(&locale, err) || (unpack->reader == NULL && !start(unpack, err)))
        return false;
    for (size_t work_bytes = 0; work_bytes < STEP_BYTES; work_bytes += ENTRY_COST_BYTES) {
        if (unpack->needed.bytes > unpack->allowed.bytes ||
            unpack->needed.entries > unpack->allowed.entries)
            return true;
        if (unpack->at_end)
            return finish(unpack, err);
        if (!(unpack->in_file ? copy_piece(unpack, &work_bytes, err) : next_entry(unpack, err)))
            return unpack_blame(unpack, err);
    }
    if (unpack->file.fd >= 0)
        sync_begin(unpack->file.fd);
    return true;
}

void unpack_discard(struct unpack *unpack)
{
    fd_drop(&unpack->file.fd);
    reader_close(unpack->reader);
    stage_discard(&unpack->stage);
    free(unpack->name);
}
