#pragma once

/*
 * The path of gVisor's program, through no link, for the caller to free. `given` may be NULL. If
 * there is none, it returns NULL, and gives each template that needs it a `problem`.
 */
char *runsc_locate(const char *given);
