/* Each target is one file that defines `fuzz`, and has its first inputs in seeds/NAME. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/loop.h"
#include "server/config/templates.h"
#include "server/limits/limits.h"

#define require(condition) ((condition) ? (void)0 : violated(__FILE__, __LINE__, #condition))

static inline _Noreturn void violated(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: violated: %s\n", file, line, condition);
    abort();
}

static inline void do_nothing(struct timer *timer)
{
}

static inline void turn_without_sleeping(void)
{
    static struct timer awake;
    timer_start(&awake, 0, do_nothing);
    loop_turn();
}

static void fuzz(struct slice input);

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// NOLINTBEGIN(misc-definitions-in-headers): each program includes this once
int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    loop_init();
    limits_init();
    templates_init();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((struct slice){ (const char *)data, size });
    return 0;
}
// NOLINTEND(misc-definitions-in-headers)
