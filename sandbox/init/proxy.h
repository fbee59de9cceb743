/* The sandbox's proxy port. Init only passes its connections on: the server reads and decides. */
#pragma once

#include "sandbox/link.h"

void proxy_start(struct link *link);

/* A message on a relay's stream. False if it is malformed or out of turn. */
bool proxy_take(uint32_t stream, unsigned type, struct wire *fields);
