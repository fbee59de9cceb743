/* Keys, of which only hashes are stored, and the secret that signs links. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

enum { TENANT_MAX_BYTES = 128, KEY_ID_DIGITS = 16, SIGNATURE_DIGITS = 64 };

/* E2B's SDKs refuse a key of any other shape. */
#define SECRET_PREFIX "e2b_"
enum { SECRET_DIGITS = 40 };

/* A narrow key's id says so, also once the key has gone. */
#define NARROW_ID_INITIAL 'n'

/* The admin key's. */
#define ADMIN_TENANT "default"
#define ADMIN_KEY_ID "admin"

/* What a narrow key is held to: see server/routing/permit.h. All zero for a full key. */
struct permit {
    bool narrow;
    unsigned may;
    char session[33]; /* Empty for all of the tenant's. */
    int64_t expires_ms;
    int64_t requests_per_minute; /* Or 0. */
};

struct key {
    char id[KEY_ID_DIGITS + 1];
    char tenant[TENANT_MAX_BYTES + 1];
    int64_t created_ms;
    struct permit permit;
    char parent[KEY_ID_DIGITS + 1]; /* The key that made a narrow one. */
    char secret[48];                /* Only from keys_create. */
};

/*
 * For a server. With no `admin_key`, uses the one in the state folder, or makes it. Revokes the
 * narrow keys of an earlier admin key.
 */
bool keys_start(const char *admin_key, struct error *err);

/* These look in the store each time, so that a key revoked by another process stops at once. */
bool keys_authenticate(const char *secret, struct key *out, struct error *err);
bool keys_find(const char *id, struct key *out, struct error *err);

/* Writes to the store. The caller sets `permit` and `parent` in *key, or leaves them zero. */
bool keys_create(const char *tenant, struct key *key, struct error *err);

/*
 * Writes to the store, and gives what the key was. Its narrow keys go too. With a `parent`, finds
 * only that one's keys.
 */
bool keys_revoke(const char *id, const char *parent, struct key *out, struct error *err);

/* At most `most` that still work, in order of id, from after `after_id`. `parent` may be NULL. */
bool keys_list(const char *parent, const char *after_id, int64_t most,
               void (*each)(const struct key *key, void *context), void *context,
               struct error *err);

/* HMAC-SHA256, in hex. Safe on any thread. */
void keys_sign(struct slice message, char out[SIGNATURE_DIGITS + 1]);
bool keys_verify(struct slice message, const char *signature);

/* The same on every server that has this admin key. */
void keys_sign_as_admin(struct slice message, char out[SIGNATURE_DIGITS + 1]);
