/*
 * Tests register themselves, and each file is a suite: CK_RUN_SUITE=test_link.c runs one, and
 * CK_RUN_CASE=NAME one test. Each test runs in a process of its own, in an empty folder, with the
 * default limits, a loop, and the stand-ins of outside.h.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* Check has a deprecated macro of the same name as ours. */
#pragma push_macro("fail")
#undef fail
#include <check.h>
#pragma pop_macro("fail")

void test_register(const TTest *test, int runs);

/* Runs once for each `run` below `runs`: a row of a table, or a seed. */
#define TEST_EACH(name, runs)                                                                      \
    static void name(int run);                                                                     \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        static const TTest test = { #name, name, __FILE__, __LINE__ };                             \
        test_register(&test, (int)(runs));                                                         \
    }                                                                                              \
    static void name(int run)

#define TEST(name) TEST_EACH(name, 1)

/* A string literal that may hold NUL. */
#define BYTES(literal) ((struct slice){ literal, sizeof(literal) - 1 })

#define assert_holds(buffer, text) ck_assert_str_eq(buffer_slice(buffer).data, text)
#define assert_mentions(text, part)                                                                \
    ck_assert_msg(strstr(text, part) != NULL, "\"%.500s\" lacks \"%s\"", text, part)

/* The same sequence on every machine, seeded by `run`. */
void random_seed(int run);
size_t random_below(size_t bound);

/* Appends valid UTF-8 with characters of every length. */
void random_text(struct buffer *out, size_t characters);

void put_repeated(struct buffer *out, char byte, size_t count);
void write_file(const char *path, const char *text);
