#include "server/workspace/pack.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/utf8.h"
#include "server/workspace/charset.h"
#include "server/workspace/path.h"
#include "server/workspace/workspace.h"

enum {
    PAGE_ENTRIES = 4096,
    BLOCK_BYTES = 64 * KIB,
    STEP_BYTES = 256 * KIB,
    ENTRY_COST_BYTES = 2 * KIB, /* As much work as an entry is. */
    RECORD_BYTES = 80,          /* For an entry in a page or a zip's directory, less its name. */
};

void pack_init(struct pack *pack, const char *session, const char *folder, bool zip)
{
    *pack = (struct pack){ session, folder, zip, .fd = -1 };
    pack->page =
        (struct listing){ folder, .recursive = true, .most = PAGE_ENTRIES, .has_more = true };
}

size_t pack_memory(const struct pack *pack)
{
    /* A zip's directory is written in one go at the end, and is then here twice. */
    return 3 * (size_t)STEP_BYTES + pack->page_bytes + 2 * pack->directory_bytes;
}

/*
 * Freeing an archive finishes it. A tar must be stopped from padding its last file to full size,
 * and a zip must not be, or libarchive leaks its compressor.
 */
static la_ssize_t on_write(struct archive *archive, void *context, const void *data, size_t length)
{
    struct pack *pack = context;
    if (!pack->abandoned)
        buffer_append(&pack->out, data, length);
    return pack->abandoned && !pack->zip ? ARCHIVE_FATAL : (la_ssize_t)length;
}

static bool explain(const struct pack *pack, struct error *err)
{
    const char *cause = archive_error_string(pack->archive);
    return fail(err, ERROR_INTERNAL, "cannot write an archive: %s", cause != NULL ? cause : "");
}

/* Only ARCHIVE_OK will do for gzip: a warning means that it would run a program. */
static bool start(struct pack *pack, struct error *err)
{
    struct archive *archive = pack->archive = archive_write_new();
    if (archive == NULL)
        return fail_errno(err, "cannot start an archive");
    bool chosen = pack->zip ? archive_write_set_format_zip(archive) == ARCHIVE_OK
                            : archive_write_set_format_gnutar(archive) == ARCHIVE_OK &&
                                  archive_write_add_filter_gzip(archive) == ARCHIVE_OK;
    return (chosen && archive_write_set_options(archive, "compression-level=1") == ARCHIVE_OK &&
            archive_write_set_bytes_per_block(archive, 0) == ARCHIVE_OK &&
            archive_write_open(archive, pack, NULL, on_write, NULL) == ARCHIVE_OK) ||
           explain(pack, err);
}

static bool turn_page(struct pack *pack, struct error *err)
{
    struct listing *page = &pack->page;
    pack->next = pack->page_bytes = 0;
    bool ok = listing_turn_page(page, pack->session, err);
    for (size_t i = 0; i < page->count; i++)
        pack->page_bytes += RECORD_BYTES + strlen(page->entries[i].path);
    return ok;
}

/* A zip's names are declared to be UTF-8, and Windows would take "..\" in one for a step up. */
static char *name_of(const struct pack *pack, const char *path)
{
    const char *name = path_within(pack->folder, path);
    if (!pack->zip)
        return xstrdup(name);
    OWNED_BUFFER repaired = { 0 };
    utf8_repair(&repaired, slice_of(name), NULL);
    for (char *at = repaired.data; (at = strchr(at, '\\')) != NULL;)
        *at = '_';
    return buffer_take(&repaired);
}

static bool write_header(struct pack *pack, const struct listing_entry *listed, mode_t mode,
                         const char *target, struct error *err)
{
    OWNED_STRING name = name_of(pack, listed->path);
    struct archive_entry *entry = archive_entry_new();
    if (entry == NULL)
        return fail_errno(err, "cannot start an archive's entry");
    archive_entry_copy_pathname(entry, name);
    archive_entry_copy_symlink(entry, target);
    archive_entry_set_mode(entry, mode);
    archive_entry_set_size(entry, pack->bytes_left);
    archive_entry_set_mtime(entry, MIN(listed->modified_ms / 1000, UINT32_MAX), 0);
    int status = archive_write_header(pack->archive, entry);
    archive_entry_free(entry);
    pack->directory_bytes += pack->zip ? RECORD_BYTES + strlen(name) : 0;
    return status >= ARCHIVE_WARN || explain(pack, err);
}

/* What has gone or changed its type since it was listed is left out. */
static bool add_entry(struct pack *pack, const struct listing_entry *listed, struct error *err)
{
    OWNED_STRING path = NULL;
    if (!path_normalize(slice_of(listed->path), &path, err))
        return true;
    if (strcmp(listed->type, "directory") == 0)
        return write_header(pack, listed, S_IFDIR | 0755, NULL, err);
    if (strcmp(listed->type, "symlink") == 0) {
        OWNED_STRING target = workspace_read_link(pack->session, path);
        return target == NULL || !path_link_stays_inside(pack->folder, path, target) ||
               write_header(pack, listed, S_IFLNK | 0777, target, err);
    }

    struct stat status;
    fd_drop(&pack->fd);
    pack->fd = workspace_open_file(pack->session, path, &status, err);
    if (pack->fd < 0)
        return err->kind != ERROR_INTERNAL;
    pack->bytes_left = status.st_size;
    return write_header(pack, listed, S_IFREG | (status.st_mode & 0111 ? 0755 : 0644), NULL, err);
}

static bool copy_block(struct pack *pack, size_t *work_bytes, struct error *err)
{
    char block[BLOCK_BYTES];
    ssize_t count = read(pack->fd, block, (size_t)MIN(pack->bytes_left, BLOCK_BYTES));
    if (count < 0)
        return fail_errno(err, "cannot read a workspace file");
    if (count == 0)
        return fail(err, ERROR_CONFLICT, "\"%.300s\" shrank while it was being packed; try again",
                    pack->page.entries[pack->next - 1].path);
    pack->bytes_left -= count;
    *work_bytes += (size_t)count;
    return archive_write_data(pack->archive, block, (size_t)count) == count || explain(pack, err);
}

static bool advance(struct pack *pack, size_t *work_bytes, struct error *err)
{
    if (pack->bytes_left > 0)
        return copy_block(pack, work_bytes, err);
    *work_bytes += ENTRY_COST_BYTES;
    if (pack->next < pack->page.count)
        return add_entry(pack, &pack->page.entries[pack->next++], err);
    if (pack->page.has_more)
        return turn_page(pack, err);
    pack->done = true;
    return archive_write_close(pack->archive) == ARCHIVE_OK || explain(pack, err);
}

bool pack_step(struct pack *pack, struct error *err)
{
    OWNED_LOCALE locale = NULL;
    bool ok = charset_enter(&locale, err) && (pack->archive != NULL || start(pack, err));
    for (size_t work_bytes = 0; ok && !pack->done && work_bytes < STEP_BYTES;)
        ok = advance(pack, &work_bytes, err);
    return ok;
}

void pack_discard(struct pack *pack)
{
    pack->abandoned = true;
    archive_write_free(pack->archive);
    fd_drop(&pack->fd);
    listing_drop(&pack->page);
    buffer_drop(&pack->out);
}
