/* What the store knows of sessions: those that exist, and why the others ended. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* The strings are borrowed, or copied where they are kept. */
struct record {
    const char *id, *tenant;
    int64_t time_ms;        /* Of its creation, or of its end. */
    const char *settings;   /* JSON. NULL if it has ended. */
    const char *reason;     /* Else NULL. */
    int64_t files_until_ms; /* Links to an ended session's files work until then. */
};

/* Writes happen in order. `done` is called later, with NULL on success. */
void records_write(const struct record *record,
                   void (*done)(void *context, const struct error *err), void *context);

/* Those that exist, oldest first, and those whose files are still kept. */
bool records_load(bool (*each)(const struct record *record, struct error *err), struct error *err);

/* For the caller to free. NULL unless that tenant had such a session within the last week. */
char *records_end_reason(const char *id, const char *tenant);
