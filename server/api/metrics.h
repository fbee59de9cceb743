/* GET /metrics, in Prometheus's text format. It names no tenant, key or session. */
#pragma once

#include "server/routing/router.h"

/* `token` lets a scraper read them, and do nothing else. It may be NULL, and must last. */
void metrics_start(const char *token);

/* Needs that token or the admin key. */
bool metrics_admit(struct request *request, struct error *err);

route_handler metrics_get;
