/*
 * The log of keys that have been made and revoked, which the nodes of a cluster copy from each
 * other. A key is made once and revoked once, and a revocation always wins, so changes can be
 * merged in any order and any number of times.
 *
 * A change is {id, expires_ms, key}, where `key` is null if it has been revoked.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

/* A new array of at most `most` changes after *serial, which it moves on. Or NULL. */
json_t *key_changes_after(int64_t *serial, int64_t most, struct error *err);

/* A new array with the latest change of that key, or NULL. */
json_t *key_changes_of(const char *id, struct error *err);

/* Writes to the store. */
bool key_changes_merge(json_t *changes, struct error *err);
