#include "server/store/keys.h"

#include <fcntl.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/hex.h"
#include "base/utf8.h"
#include "server/store/state.h"
#include "server/store/store.h"

enum { HASH_DIGITS = 2 * SHA256_DIGEST_SIZE, SECRET_DIGITS = 40 };

/* E2B's SDKs refuse a key of any other shape. */
#define SECRET_PREFIX "e2b_"

static char admin_hash[HASH_DIGITS + 1];
static struct hmac_sha256_ctx signer;

/* A plain hash is enough: the keys that are stored are 160 random bits, not passwords. */
static bool flush(struct error *err)
{
    store_note_write();
    return store_flush(err);
}

static void hash(const char *secret, char out[HASH_DIGITS + 1])
{
    struct sha256_ctx context;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&context);
    sha256_update(&context, strlen(secret), (const uint8_t *)secret);
    sha256_digest(&context, sizeof digest, digest);
    hex_encode(out, digest, sizeof digest);
}

static void make_secret(struct key *key)
{
    random_hex(stpcpy(key->secret, SECRET_PREFIX), SECRET_DIGITS);
}

static bool write_admin_key(struct error *err)
{
    struct key key;
    make_secret(&key);
    OWNED_FD fd = open(STATE_ADMIN_KEY ".new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || dprintf(fd, "%s\n", key.secret) < 0 || fsync(fd) < 0 ||
        rename(STATE_ADMIN_KEY ".new", STATE_ADMIN_KEY) < 0)
        return fail_errno(err, "cannot write " STATE_ADMIN_KEY " in the state folder");
    return true;
}

static bool load_admin_key(const char *given, struct error *err)
{
    char stored[1024];
    if (given == NULL) {
        if (access(STATE_ADMIN_KEY, F_OK) < 0 && !write_admin_key(err))
            return false;
        if (!file_read(AT_FDCWD, STATE_ADMIN_KEY, stored, sizeof stored))
            return fail_errno(err, "cannot read " STATE_ADMIN_KEY " in the state folder");
        stored[strcspn(stored, "\r\n")] = '\0';
    }

    const char *secret = given != NULL ? given : stored;
    bool usable = secret[0] != '\0';
    for (const char *at = secret; *at != '\0'; at++)
        usable &= *at > ' ' && *at < 0x7f;
    hash(secret, admin_hash);
    return usable ||
           fail(err, ERROR_INTERNAL, "%s must be printable ASCII with no spaces, and not empty",
                given != NULL ? "WARMCELL_TOKEN" : STATE_ADMIN_KEY " in the state folder");
}

static bool load_signing_secret(struct error *err)
{
    char fresh[SIGNATURE_DIGITS + 1];
    random_hex(fresh, SIGNATURE_DIGITS);
    OWNED_STATEMENT row = store_query(STORE_WRITE,
                                      "INSERT INTO secrets VALUES ('links', ?) ON CONFLICT "
                                      "DO UPDATE SET value = value RETURNING value",
                                      "t", fresh);
    if (statement_next(&row))
        hmac_sha256_set_key(&signer, strlen(statement_text(&row, 0)),
                            (const uint8_t *)statement_text(&row, 0));
    return statement_finish(&row, err);
}

bool keys_start(const char *admin_key, struct error *err)
{
    /* Clients read the same variable, so it is easily left set to a tenant's key. */
    struct key key;
    if (admin_key != NULL && keys_authenticate(admin_key, &key, err))
        return fail(err, ERROR_INTERNAL,
                    "WARMCELL_TOKEN is a key of the tenant \"%s\", and would become the admin key. "
                    "Unset it for the server",
                    key.tenant);
    return load_admin_key(admin_key, err) && load_signing_secret(err);
}

static struct key read_key(const struct statement *row)
{
    struct key key = { .created_ms = statement_integer(row, 2) };
    snprintf(key.id, sizeof key.id, "%s", statement_text(row, 0));
    snprintf(key.tenant, sizeof key.tenant, "%s", statement_text(row, 1));
    return key;
}

bool keys_authenticate(const char *secret, struct key *out, struct error *err)
{
    /* Only hashes are compared, so timing tells nothing about a key. */
    char digest[HASH_DIGITS + 1];
    hash(secret, digest);
    if (memeql_sec(digest, admin_hash, sizeof digest)) {
        *out = (struct key){ .id = "admin", .tenant = ADMIN_TENANT, .admin = true };
        return true;
    }
    OWNED_STATEMENT row = store_query(
        STORE_READ, "SELECT id, tenant, created_ms FROM keys WHERE sha256 = ?", "t", digest);
    if (!statement_next(&row))
        return statement_finish(&row, err) &&
               fail(err, ERROR_UNAUTHORIZED, "the key is wrong or has been revoked");
    *out = read_key(&row);
    return true;
}

static bool valid_tenant(const char *tenant)
{
    for (const char *at = tenant; *at != '\0'; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            return false;
    return tenant[0] != '\0' && strlen(tenant) <= TENANT_MAX_BYTES && utf8_valid(slice_of(tenant));
}

bool keys_create(const char *tenant, struct key *out, struct error *err)
{
    if (!valid_tenant(tenant))
        return fail(err, ERROR_INVALID_REQUEST,
                    "`tenant` must be a name of 1 to %d bytes, with no control characters",
                    TENANT_MAX_BYTES);
    struct key key = { .created_ms = clock_wall_ms() };
    char digest[HASH_DIGITS + 1];
    snprintf(key.tenant, sizeof key.tenant, "%s", tenant);
    random_hex(key.id, KEY_ID_DIGITS);
    make_secret(&key);
    hash(key.secret, digest);

    OWNED_STATEMENT insert = store_query(STORE_WRITE, "INSERT INTO keys VALUES (?, ?, ?, ?)",
                                         "ttti", key.id, key.tenant, digest, key.created_ms);
    if (!statement_finish(&insert, err))
        return false;
    *out = key;
    return flush(err);
}

bool keys_revoke(const char *id, struct error *err)
{
    OWNED_STATEMENT removal =
        store_query(STORE_WRITE, "DELETE FROM keys WHERE id = ? RETURNING 1", "t", id);
    bool existed = statement_next(&removal);
    return statement_finish(&removal, err) &&
           (existed || fail(err, ERROR_KEY_NOT_FOUND,
                            "no key has the id \"%.40s\"; list the keys to find it", id)) &&
           flush(err);
}

bool keys_list(const char *after_id, int64_t most,
               void (*each)(const struct key *key, void *context), void *context, struct error *err)
{
    OWNED_STATEMENT rows = store_query(
        STORE_READ, "SELECT id, tenant, created_ms FROM keys WHERE id > ? ORDER BY id LIMIT ?",
        "ti", after_id, most);
    while (statement_next(&rows)) {
        struct key key = read_key(&rows);
        each(&key, context);
    }
    return statement_finish(&rows, err);
}

void keys_sign(struct slice message, char out[SIGNATURE_DIGITS + 1])
{
    struct hmac_sha256_ctx context = signer;
    uint8_t digest[SHA256_DIGEST_SIZE];
    hmac_sha256_update(&context, message.length, (const uint8_t *)message.data);
    hmac_sha256_digest(&context, sizeof digest, digest);
    hex_encode(out, digest, sizeof digest);
}

bool keys_verify(struct slice message, const char *signature)
{
    char expected[SIGNATURE_DIGITS + 1];
    keys_sign(message, expected);
    return strlen(signature) == SIGNATURE_DIGITS &&
           memeql_sec(expected, signature, SIGNATURE_DIGITS);
}
