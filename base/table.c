#include "base/table.h"

#include <search.h>
#include <stddef.h>
#include <string.h>

#include "base/log.h"

struct row {
    char *name;
    max_align_t record[];
};

static int compare_rows(const void *a, const void *b)
{
    return strcmp(((const struct row *)a)->name, ((const struct row *)b)->name);
}

void *table_find(const struct table *table, const char *name)
{
    struct row **slot = tfind(&(struct row){ (char *)name }, &table->root, compare_rows);
    return slot != NULL ? (*slot)->record : NULL;
}

void *table_get(struct table *table, const char *name, size_t size)
{
    void *found = table_find(table, name);
    if (found != NULL)
        return found;
    struct row *row = xcalloc(1, sizeof *row + size);
    row->name = xstrdup(name);
    if (tsearch(row, &table->root, compare_rows) == NULL)
        die("out of memory");
    return row->record;
}

const char *table_name_of(const void *record)
{
    return CONTAINER_OF(record, struct row, record)->name;
}

void table_remove(struct table *table, void *record)
{
    struct row *row = CONTAINER_OF(record, struct row, record);
    tdelete(row, &table->root, compare_rows);
    free(row->name);
    free(row);
}
