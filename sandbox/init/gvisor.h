#pragma once

/* Init's start under gVisor, where it must confine itself. Stdin is the link. */
_Noreturn void gvisor_init_main(void);
