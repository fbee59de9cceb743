/*
 * The server's memory for what clients and cells make it hold. Each request and output has its own
 * limit; this bounds their sum. Main thread only.
 *
 * Once the budget is used up, a tenant that holds less than an eighth of it may still overdraw it,
 * up to double, so that no tenant can shut another out.
 */
#pragma once

#include "base/error.h"

/* What one holder is charged. Zero is nothing, on no tenant's account. */
struct charge {
    struct account *account;
    size_t bytes;
};

/* Accounts last as long as the process. */
struct account *budget_account(const char *tenant);

/* Whose it is. Empty for NULL. */
const char *budget_tenant(const struct account *account);

/* Changes the charge to `bytes`. A small one is never refused, so ordinary requests go on. */
bool budget_hold(struct charge *charge, size_t bytes, struct error *err);

/* For memory that is already in use, or is given back. */
void budget_set(struct charge *charge, size_t bytes);

/* Whether the account may start something whose size is not known yet. */
bool budget_check(const struct account *account, struct error *err);

size_t budget_total(void);

/* Whether over half is in use, so that what is merely nice to keep should go. */
bool budget_is_tight(void);
