#pragma once

/* Init's start under gVisor, where it must confine itself. Stdin is the link. */
_Noreturn void gvisor_init_main(void);

/* Has gVisor close the files that only its cache holds, so that deleted ones free their disk. */
void gvisor_let_go(void);
