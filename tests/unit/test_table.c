#include "base/table.h"
#include "tests/unit/test.h"

TEST(a_name_keeps_its_own_record_until_that_is_removed)
{
    struct table table = { 0 };
    char name[] = "first";
    int *first = table_get(&table, name, sizeof *first);
    name[0] = 'F';
    ck_assert_ptr_null(table_find(&table, name));
    *first = 1;

    int *second = table_get(&table, name, sizeof *second);
    ck_assert_int_eq(*second, 0);
    ck_assert_ptr_eq(table_get(&table, "first", sizeof *first), first);
    ck_assert_str_eq(table_name_of(first), "first");

    table_remove(&table, first);
    ck_assert_ptr_null(table_find(&table, "first"));
    ck_assert_ptr_eq(table_find(&table, "First"), second);
    table_remove(&table, second);
}
