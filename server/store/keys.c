#include "server/store/keys.h"

#include <fcntl.h>
#include <inttypes.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/hex.h"
#include "base/utf8.h"
#include "server/limits/limits.h"
#include "server/store/digest.h"
#include "server/store/state.h"
#include "server/store/store.h"

#define COLUMNS "id, tenant, created_ms, parent, may, session, expires_ms, per_minute"

/* Whether a key is narrow and of no more use, at the time ?1. A copy's session is not here. */
#define SPENT                                                                                      \
    "(parent != '' AND (expires_ms <= ?1 OR "                                                      \
    "(session != '' AND NOT copied AND session NOT IN (SELECT id FROM sessions))))"

static char admin_hash[DIGEST_HEX_DIGITS + 1];
static struct hmac_sha256_ctx signer;

/* A plain hash is enough: the keys that are stored are 160 random bits, not passwords. */
static void hash(const char *secret, char out[DIGEST_HEX_DIGITS + 1])
{
    digest_hex(slice_of(secret), out);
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

/* An admin key is revoked by being replaced. The mark is too short to stand in for the key. */
static bool revoke_for_earlier_admin(struct error *err)
{
    enum { MARK_DIGITS = 8 };
    char mark[SIGNATURE_DIGITS + 1];
    keys_sign(slice_of(admin_hash), mark);
    mark[MARK_DIGITS] = '\0';
    OWNED_STATEMENT removal =
        store_query(STORE_WRITE,
                    "DELETE FROM keys WHERE parent = ? AND "
                    "? IS NOT (SELECT value FROM secrets WHERE name = 'admin')",
                    "tt", ADMIN_KEY_ID, mark);
    OWNED_STATEMENT note =
        store_query(STORE_WRITE, "INSERT OR REPLACE INTO secrets VALUES ('admin', ?)", "t", mark);
    return statement_finish(&removal, err) && statement_finish(&note, err);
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
    return load_admin_key(admin_key, err) && load_signing_secret(err) &&
           revoke_for_earlier_admin(err);
}

/* From COLUMNS. */
static struct key read_key(const struct statement *row)
{
    struct key key = { .created_ms = statement_integer(row, 2) };
    snprintf(key.id, sizeof key.id, "%s", statement_text(row, 0));
    snprintf(key.tenant, sizeof key.tenant, "%s", statement_text(row, 1));
    snprintf(key.parent, sizeof key.parent, "%s", statement_text(row, 3));
    key.permit = (struct permit){ .narrow = key.parent[0] != '\0',
                                  .may = (unsigned)statement_integer(row, 4),
                                  .expires_ms = statement_integer(row, 6),
                                  .requests_per_minute = statement_integer(row, 7) };
    snprintf(key.permit.session, sizeof key.permit.session, "%s", statement_text(row, 5));
    return key;
}

static bool read_working_key(struct statement *row, struct key *out, struct error *err)
{
    if (!statement_next(row))
        return statement_finish(row, err) &&
               fail(err, ERROR_UNAUTHORIZED, "the key is wrong, has expired or has been revoked");
    struct key key = read_key(row);
    if (key.permit.narrow && key.permit.expires_ms <= clock_wall_ms())
        return fail(err, ERROR_UNAUTHORIZED, "the key has expired; ask for a new one");
    *out = key;
    return true;
}

bool keys_authenticate(const char *secret, struct key *out, struct error *err)
{
    /* Only hashes are compared, so timing tells nothing about a key. */
    char digest[DIGEST_HEX_DIGITS + 1];
    hash(secret, digest);
    if (memeql_sec(digest, admin_hash, sizeof digest)) {
        *out = (struct key){ .id = ADMIN_KEY_ID, .tenant = ADMIN_TENANT };
        return true;
    }
    OWNED_STATEMENT row =
        store_query(STORE_READ, "SELECT " COLUMNS " FROM keys WHERE sha256 = ?", "t", digest);
    return read_working_key(&row, out, err);
}

bool keys_find(const char *id, struct key *out, struct error *err)
{
    OWNED_STATEMENT row =
        store_query(STORE_READ, "SELECT " COLUMNS " FROM keys WHERE id = ?", "t", id);
    return read_working_key(&row, out, err);
}

static bool valid_tenant(const char *tenant)
{
    for (const char *at = tenant; *at != '\0'; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            return false;
    return tenant[0] != '\0' && strlen(tenant) <= TENANT_MAX_BYTES && utf8_valid(slice_of(tenant));
}

static bool make_room_for_narrow(const struct key *key, struct error *err)
{
    OWNED_STATEMENT removal =
        store_query(STORE_WRITE, "DELETE FROM keys WHERE " SPENT " AND tenant = ?2", "it",
                    key->created_ms, key->tenant);
    OWNED_STATEMENT row = store_query(STORE_WRITE,
                                      "SELECT count(*), EXISTS (SELECT 1 FROM keys WHERE id = ?) "
                                      "FROM keys WHERE tenant = ? AND parent != ''",
                                      "tt", key->parent, key->tenant);
    if (!statement_finish(&removal, err))
        return false;
    if (!statement_next(&row))
        return statement_finish(&row, err);
    if (statement_integer(&row, 1) == 0 && strcmp(key->parent, ADMIN_KEY_ID) != 0)
        return fail(err, ERROR_UNAUTHORIZED, "the key has just been revoked");
    return statement_integer(&row, 0) < limits.max_narrow_keys ||
           fail(err, ERROR_QUOTA,
                "the tenant has its limit of %" PRId64
                " narrow keys (max_narrow_keys); revoke some",
                limits.max_narrow_keys);
}

static bool insert(const struct key *key, struct error *err)
{
    const struct permit *permit = &key->permit;
    char digest[DIGEST_HEX_DIGITS + 1];
    hash(key->secret, digest);
    OWNED_STATEMENT row = store_query(
        STORE_WRITE, "INSERT INTO keys (" COLUMNS ", sha256) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        "ttititiit", key->id, key->tenant, key->created_ms, key->parent, (int64_t)permit->may,
        permit->session, permit->expires_ms, permit->requests_per_minute, digest);
    return statement_finish(&row, err);
}

bool keys_create(const char *tenant, struct key *key, struct error *err)
{
    if (!valid_tenant(tenant))
        return fail(err, ERROR_INVALID_REQUEST,
                    "`tenant` must be a name of 1 to %d bytes, with no control characters",
                    TENANT_MAX_BYTES);
    key->created_ms = clock_wall_ms();
    snprintf(key->tenant, sizeof key->tenant, "%s", tenant);
    random_hex(key->id, KEY_ID_DIGITS);
    if (key->permit.narrow)
        key->id[0] = NARROW_ID_INITIAL;
    make_secret(key);

    /* One transaction, so that no key is made for a parent that has just been revoked. */
    bool ok = store_begin(STORE_WRITE, err) &&
              (!key->permit.narrow || make_room_for_narrow(key, err)) && insert(key, err);
    return store_commit(STORE_WRITE, ok, err) && store_flush(err);
}

bool keys_revoke(const char *id, const char *parent, struct key *out, struct error *err)
{
    OWNED_STATEMENT removal = store_query(
        STORE_WRITE,
        "DELETE FROM keys WHERE id = ? AND parent = coalesce(?, parent) RETURNING " COLUMNS, "tt",
        id, parent);
    bool existed = statement_next(&removal);
    if (existed)
        *out = read_key(&removal);
    if (!statement_finish(&removal, err))
        return false;
    if (!existed)
        return fail(err, ERROR_KEY_NOT_FOUND,
                    "no key has the id \"%.40s\"; list the keys to find it", id);
    store_note_write();
    return store_flush(err);
}

bool keys_list(const char *parent, const char *after_id, int64_t most,
               void (*each)(const struct key *key, void *context), void *context, struct error *err)
{
#define PAGE "SELECT " COLUMNS " FROM keys WHERE NOT " SPENT " AND id > ?2 "
    OWNED_STATEMENT rows =
        parent != NULL ? store_query(STORE_READ, PAGE "AND parent = ?4 ORDER BY id LIMIT ?3",
                                     "itit", clock_wall_ms(), after_id, most, parent)
                       : store_query(STORE_READ, PAGE "ORDER BY id LIMIT ?3", "iti",
                                     clock_wall_ms(), after_id, most);
    while (statement_next(&rows)) {
        struct key key = read_key(&rows);
        each(&key, context);
    }
    return statement_finish(&rows, err);
}

static void sign(struct hmac_sha256_ctx context, struct slice message,
                 char out[SIGNATURE_DIGITS + 1])
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    hmac_sha256_update(&context, message.length, (const uint8_t *)message.data);
    hmac_sha256_digest(&context, sizeof digest, digest);
    hex_encode(out, digest, sizeof digest);
}

void keys_sign(struct slice message, char out[SIGNATURE_DIGITS + 1])
{
    sign(signer, message, out);
}

void keys_sign_as_admin(struct slice message, char out[SIGNATURE_DIGITS + 1])
{
    struct hmac_sha256_ctx context;
    hmac_sha256_set_key(&context, DIGEST_HEX_DIGITS, (const uint8_t *)admin_hash);
    sign(context, message, out);
}

bool keys_verify(struct slice message, const char *signature)
{
    char expected[SIGNATURE_DIGITS + 1];
    keys_sign(message, expected);
    return strlen(signature) == SIGNATURE_DIGITS &&
           memeql_sec(expected, signature, SIGNATURE_DIGITS);
}
