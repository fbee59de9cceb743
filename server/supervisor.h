/* Notices to a service manager, as in sd_notify(3). Without NOTIFY_SOCKET they do nothing. */
#pragma once

#include <stdint.h>

/* Call before giving up root, who may be the only one that can reach the socket. */
void supervisor_connect(void);

void supervisor_ready(void);

/* Asks not to be killed for that long, whatever the unit's own timeout. */
void supervisor_stopping(int64_t patience_ms);
