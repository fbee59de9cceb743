/*
 * A stranger's tar, tar.gz or zip, read with libarchive in bounded memory. Blocking, and needs
 * charset_enter.
 */
#pragma once

#include <archive_entry.h>

#include "base/buffer.h"
#include "base/error.h"

struct reader;

/* `fd` is a whole file, and stays borrowed. NULL if it is in none of the formats. */
struct reader *reader_open(int fd, struct error *err);
void reader_close(struct reader *reader);

bool reader_is_zip(const struct reader *reader);

/* About the most memory that reading a file of this size takes. Safe on any thread. */
size_t reader_memory(int64_t file_bytes);

/* Borrowed until the next call. NULL at the end, once the archive is known to be whole. */
bool reader_next(struct reader *reader, struct archive_entry **entry, struct error *err);

/* A piece of the entry, and where it belongs. `data` is NULL after the last. */
bool reader_data(struct reader *reader, struct slice *piece, int64_t *offset, struct error *err);

/* Always false. */
bool reader_refuse_count(struct error *err);
