/* The [service NAME] sections of the config file, which fill the table of services. */
#pragma once

#include "server/egress/services.h"

void services_init(void);

/* For a config file's section, and the lines in it. The strings must last. */
struct service *services_define(const char *name, struct error *err);
bool services_set(struct service *service, const char *name, const char *value, struct error *err);

/* Checks each, and takes its secret. After templates_resolve, and before root is given up. */
bool services_resolve(const char *ca_file, struct error *err);
