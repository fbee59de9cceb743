/*
 * The shim embeds Python by being preloaded into the distribution's own python3, whose `main` it
 * replaces. That program is optimised as a whole, and runs Python code up to a seventh faster than
 * one that links the static libpython, or a fifth faster than with the shared one. It also gets
 * security updates together with its standard library.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "kernel-shim/template.h"
#include "sandbox/environment.h"

typedef int program(int count, char **arguments, char **environment);
typedef int starter(program *main, int count, char **arguments, void *init, void *fini,
                    void *rtld_fini, void *stack_end);

static int shim_main(int count, char **arguments, char **environment)
{
    unsetenv("LD_PRELOAD");
    template_main(count - ARGUMENTS_FOR_PYTHON, arguments + ARGUMENTS_FOR_PYTHON);
}

__attribute__((visibility("default"))) starter start __asm__("__libc_start_main");

int start(program *main, int count, char **arguments, void *init, void *fini, void *rtld_fini,
          void *stack_end)
{
    starter *usual = (starter *)dlsym(RTLD_NEXT, "__libc_start_main");
    return usual(shim_main, count, arguments, init, fini, rtld_fini, stack_end);
}
