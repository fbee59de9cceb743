/*
 * The template starts Python once, and forks a kernel for each request. Started by a sandbox's
 * init, it is instead one cold kernel.
 *
 * Every session inherits its memory, so it must never see a key or anything of a session's.
 */
#pragma once

_Noreturn void template_main(int count, char **arguments);
