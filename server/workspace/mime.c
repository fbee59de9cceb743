/* The types of files, by their names. */
#include <strings.h>

#include "server/workspace/path.h"

/* Our own, so that a file's type does not depend on what the host has installed. */
static const char *const mime_types[][2] = {
    { "csv", "text/csv" },
    { "docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document" },
    { "gif", "image/gif" },
    { "gz", "application/gzip" },
    { "htm", "text/html" },
    { "html", "text/html" },
    { "ipynb", "application/x-ipynb+json" },
    { "jpeg", "image/jpeg" },
    { "jpg", "image/jpeg" },
    { "json", "application/json" },
    { "jsonl", "application/jsonl" },
    { "log", "text/plain" },
    { "md", "text/markdown" },
    { "mp3", "audio/mpeg" },
    { "mp4", "video/mp4" },
    { "parquet", "application/vnd.apache.parquet" },
    { "pdf", "application/pdf" },
    { "png", "image/png" },
    { "pptx", "application/vnd.openxmlformats-officedocument.presentationml.presentation" },
    { "py", "text/x-python" },
    { "svg", "image/svg+xml" },
    { "tar", "application/x-tar" },
    { "tsv", "text/tab-separated-values" },
    { "txt", "text/plain" },
    { "wav", "audio/wav" },
    { "webp", "image/webp" },
    { "xls", "application/vnd.ms-excel" },
    { "xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet" },
    { "xml", "application/xml" },
    { "yaml", "application/yaml" },
    { "yml", "application/yaml" },
    { "zip", "application/zip" },
};

const char *path_mime_type(const char *path)
{
    const char *dot = strrchr(path_name(path), '.');
    for (size_t i = 0; dot != NULL && i < LENGTH(mime_types); i++)
        if (strcasecmp(dot + 1, mime_types[i][0]) == 0)
            return mime_types[i][1];
    return "application/octet-stream";
}
