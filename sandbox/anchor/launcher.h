#pragma once

/* Serves the launch requests in control.h until the server has gone. */
_Noreturn void launcher_main(void);

/* The same, with a keeper (gvisor/keeper.h) in place of each init. */
_Noreturn void launcher_main_gvisor(void);
