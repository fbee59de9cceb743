/*
 * A session's installed packages, as files. No sandbox can write to them and none is changed in
 * place, so forks share them by hard links, and an install swaps the whole folder. Blocking.
 */
#pragma once

#include "base/error.h"
#include "server/workspace/tree.h"

/* After workspace_prepare. Makes the folder that sandboxes mount. */
bool site_prepare(const char *session, struct error *err);

/* Quick. A shared file counts in full. */
struct tree_size site_measure(const char *session);

/*
 * Quick. If they replace packages that the template has loaded, a new string with the template's
 * versions, as NAME==VERSION and by the installer's word. Otherwise NULL.
 */
char *site_replaced(const char *session);

/* Gives a new session the same packages. */
bool site_share(const char *from, const char *to, struct error *err);

/* Shows them to an installer, in a place from which its kernel loads nothing. */
bool site_show(const char *session, const char *installer, struct error *err);

/*
 * Lays what an installer has staged over the session's packages: all of it, on disk, or nothing.
 * Its sandbox must be gone. They may grow by `room`. A symbolic link stands for a file to remove.
 */
bool site_update(const char *session, const char *installer, struct tree_size room,
                 struct error *err);
