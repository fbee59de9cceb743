/* Unpacks a backup, which may be damaged or hostile. Blocking. */
#pragma once

#include "base/error.h"

/*
 * Into an empty folder, where it makes only what format_place allows, and through no link. Whether
 * the backup is whole is known only at the end. Borrows both descriptors.
 */
bool reader_unpack(int fd, int folder_fd, struct error *err);
