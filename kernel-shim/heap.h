/* Leaves the template's heap in a state that is cheap to share. */
#pragma once

/* Before Python allocates anything. */
void heap_begin(void);

/* Fills the gaps between old objects, where each new one would cost a kernel a whole page. */
void heap_plug_holes(void);

/*
 * Last of all, puts the heap on huge pages, where Linux has them. A fork spends most of its time on
 * page tables, and copies those of huge pages far faster, even once a write has split them. A
 * kernel still copies only the small page that it writes to.
 */
void heap_finish(void);
