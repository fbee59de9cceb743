#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

/* For a fresh fork of the template: enters the sandbox, and runs cells. `fds` are the request's. */
_Noreturn void kernel_main(uint32_t stream, const int *fds, const struct sock_fprog *filter);

/* For a program that init has started, and confined: does what a template does, and runs cells. */
_Noreturn void kernel_main_cold(const char *preload, bool is_awaited);
