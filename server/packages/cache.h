/*
 * uv's caches, one for each tenant. An installer has its tenant's to itself, moved into its /tmp,
 * and one that finds it lent starts with none. A failure here only makes installs slower. Blocking.
 */
#pragma once

void cache_lend(const char *tenant, const char *installer);

/* Once the installer's sandbox is gone. */
void cache_take_back(const char *tenant, const char *installer);

/* Removes whole caches, the longest unused first, until the rest are within package_cache_mb. */
void cache_trim(void);
