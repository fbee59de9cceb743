/*
 * Puts the template's heap on huge pages, where Linux has them. A fork spends most of its time on
 * page tables, and copies those of huge pages far faster, even once a write has split them. A
 * kernel still copies only the small page that it writes to.
 */
#pragma once

/* Before Python allocates anything. */
void heap_begin(void);

/* Once the template is complete. */
void heap_finish(void);
