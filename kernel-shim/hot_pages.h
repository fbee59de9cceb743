/*
 * After a fork, each page must be copied before it is written to, even for a reference count. Every
 * cell needs the same few hundred, so a kernel copies those while nobody is waiting for it.
 */
#pragma once

#include <stdbool.h>

/* In the template: notes which pages of the heap `rehearse` writes to. */
void hot_pages_learn(void (*rehearse)(void));

/* Gives up as soon as there is something better to do. */
void hot_pages_copy(bool (*is_needed_elsewhere)(void));
