#pragma once

/* Serves the launch requests in control.h until the server has gone. */
_Noreturn void launcher_main(void);
