/* Keys, of which only hashes are stored, and the secret that signs links. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

enum { TENANT_MAX_BYTES = 128, KEY_ID_DIGITS = 16, SIGNATURE_DIGITS = 64 };

/* The admin key's tenant. */
#define ADMIN_TENANT "default"

struct key {
    char id[KEY_ID_DIGITS + 1];
    char tenant[TENANT_MAX_BYTES + 1];
    int64_t created_ms;
    bool admin;
    char secret[48]; /* Only from keys_create. */
};

/* For a server. With no `admin_key`, uses the one in the state folder, or makes it. */
bool keys_start(const char *admin_key, struct error *err);

/* Looks in the store each time, so that a key revoked by another process stops at once. */
bool keys_authenticate(const char *secret, struct key *out, struct error *err);

/* These two write to the store. */
bool keys_create(const char *tenant, struct key *out, struct error *err);
bool keys_revoke(const char *id, struct error *err);

/* At most `most`, in order of id, from after `after_id`. */
bool keys_list(const char *after_id, int64_t most,
               void (*each)(const struct key *key, void *context), void *context,
               struct error *err);

/* HMAC-SHA256, in hex. Safe on any thread. */
void keys_sign(struct slice message, char out[SIGNATURE_DIGITS + 1]);
bool keys_verify(struct slice message, const char *signature);
