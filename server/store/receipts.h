/* What each Idempotency-Key has been used for, during the last day. Main thread only. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct receipt {
    char key[65];         /* A hash of the tenant and the key. */
    char fingerprint[65]; /* A hash of the request. */
    int64_t kind;         /* The caller's own. */
    char session[33], execution[33];
};

enum { RECEIPT_LIFETIME_S = 24 * 3600 };

/* Fills in the rest from `key`. */
bool receipts_find(struct receipt *receipt);

bool receipts_check_room(struct error *err);

/* Either is in force at once, and stored soon afterwards. */
void receipts_keep(const struct receipt *receipt);
void receipts_forget(const struct receipt *receipt);
