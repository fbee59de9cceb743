#include "server/store/key_changes.h"

#include "base/clock.h"
#include "server/store/store.h"

#define CHANGES                                                                                    \
    "SELECT serial, id, key_changes.expires_ms, sha256, tenant, created_ms, parent, may, "         \
    "session, per_minute FROM key_changes LEFT JOIN keys USING (id) "

#define CHANGE_SHAPE "{s:s, s:I, s:o}"
#define KEY_SHAPE "{s:s, s:s, s:I, s:s, s:I, s:s, s:I}"

static json_t *describe_key(const struct statement *row)
{
    if (statement_text(row, 3) == NULL)
        return json_null();
    // clang-format off
    return json_pack(KEY_SHAPE,
        "sha256", statement_text(row, 3),
        "tenant", statement_text(row, 4),
        "created_ms", (json_int_t)statement_integer(row, 5),
        "parent", statement_text(row, 6),
        "may", (json_int_t)statement_integer(row, 7),
        "session", statement_text(row, 8),
        "per_minute", (json_int_t)statement_integer(row, 9));
    // clang-format on
}

static json_t *describe_all(struct statement *rows, int64_t *serial, struct error *err)
{
    json_t *changes = json_array();
    while (statement_next(rows)) {
        *serial = statement_integer(rows, 0);
        json_array_append_new(
            changes, json_pack(CHANGE_SHAPE, "id", statement_text(rows, 1), "expires_ms",
                               (json_int_t)statement_integer(rows, 2), "key", describe_key(rows)));
    }
    if (statement_finish(rows, err))
        return changes;
    json_decref(changes);
    return NULL;
}

json_t *key_changes_after(int64_t *serial, int64_t most, struct error *err)
{
    OWNED_STATEMENT rows = store_query(
        STORE_READ, CHANGES "WHERE serial > ? ORDER BY serial LIMIT ?", "ii", *serial, most);
    return describe_all(&rows, serial, err);
}

json_t *key_changes_of(const char *id, struct error *err)
{
    int64_t serial;
    OWNED_STATEMENT row = store_query(STORE_READ, CHANGES "WHERE id = ?", "t", id);
    return describe_all(&row, &serial, err);
}

static bool refuse_malformed(struct error *err)
{
    return fail(err, ERROR_INVALID_REQUEST, "a change of a key is malformed");
}

/* Unless it is known already, or its parent is known to have been revoked. */
static bool add(const char *id, int64_t expires_ms, json_t *key, struct error *err)
{
    const char *sha256, *tenant, *parent, *session;
    json_int_t created_ms, may, per_minute;
    if (json_unpack(key, KEY_SHAPE, "sha256", &sha256, "tenant", &tenant, "created_ms", &created_ms,
                    "parent", &parent, "may", &may, "session", &session, "per_minute",
                    &per_minute) < 0)
        return refuse_malformed(err);
    OWNED_STATEMENT row = store_query(
        STORE_WRITE,
        "INSERT INTO keys (id, parent, sha256, tenant, created_ms, may, session, expires_ms, "
        "per_minute, copied) SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, 1 "
        "WHERE ?1 NOT IN (SELECT id FROM key_changes) "
        "AND (?2 IN (SELECT id FROM keys) OR ?2 NOT IN (SELECT id FROM key_changes))",
        "ttttiitii", id, parent, sha256, tenant, (int64_t)created_ms, (int64_t)may, session,
        expires_ms, (int64_t)per_minute);
    return statement_finish(&row, err);
}

/* It may be heard of before the key is. */
static bool revoke_copy(const char *id, int64_t expires_ms, struct error *err)
{
    OWNED_STATEMENT removal =
        store_query(STORE_WRITE, "DELETE FROM keys WHERE id = ?1 OR parent = ?1", "t", id);
    OWNED_STATEMENT note =
        store_query(STORE_WRITE, "INSERT OR IGNORE INTO key_changes (id, expires_ms) VALUES (?, ?)",
                    "ti", id, expires_ms);
    return statement_finish(&removal, err) && statement_finish(&note, err);
}

static bool merge(json_t *change, int64_t now_ms, struct error *err)
{
    const char *id;
    json_int_t expires_ms;
    json_t *key;
    if (json_unpack(change, CHANGE_SHAPE, "id", &id, "expires_ms", &expires_ms, "key", &key) < 0 ||
        id[0] == '\0')
        return refuse_malformed(err);
    if (expires_ms != 0 && expires_ms <= now_ms)
        return true;
    return json_is_null(key) ? revoke_copy(id, expires_ms, err) : add(id, expires_ms, key, err);
}

bool key_changes_merge(json_t *changes, struct error *err)
{
    int64_t now_ms = clock_wall_ms();
    OWNED_STATEMENT expired = store_query(
        STORE_WRITE, "DELETE FROM keys WHERE copied AND expires_ms BETWEEN 1 AND ?", "i", now_ms);
    bool ok = store_begin(STORE_WRITE, err) && statement_finish(&expired, err);
    for (size_t i = 0; ok && i < json_array_size(changes); i++)
        ok = merge(json_array_get(changes, i), now_ms, err);
    return store_commit(STORE_WRITE, ok, err) && store_flush(err);
}
