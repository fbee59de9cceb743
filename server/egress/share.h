/*
 * A tenant's part of what all sandboxes' connections compete for. Near the end of either supply, a
 * tenant gets one more only while it holds fewer than are free, so each leaves some for the next.
 */
#pragma once

#include "server/limits/budget.h"

struct share;

/* It lasts as long as the process. */
struct share *share_of(const struct account *account);

/* One of max_egress. */
bool share_take_connection(struct share *share, struct error *err);
void share_return_connection(struct share *share);

/* One of the workers that look up names. */
bool share_take_resolver(struct share *share);
void share_return_resolver(struct share *share);
