/*
 * After a fork, each page must be copied before it is written to, even for a reference count. Cells
 * need much the same ones, so a kernel copies those while nobody is waiting for it.
 */
#pragma once

#include <stdbool.h>

enum heat {
    HOT_AT_FIRST, /* For a new kernel's start, and a first cell that uses pandas. */
    HOT_ALWAYS,   /* For any cell. */
    HEAT_COUNT,
};

/* In the template: notes which pages `rehearse` writes to. */
void hot_pages_learn(enum heat heat, void (*rehearse)(void));

/* Gives up as soon as `fd` has one of `events`. For HOT_AT_FIRST, the next call goes on from there.
 */
void hot_pages_copy(enum heat heat, int fd, short events);
