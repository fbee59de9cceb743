/*
 * The tables of the three databases, as scripts that end in NULL. Script N turns format N into
 * format N + 1. Once released, a script never changes.
 */
#pragma once

extern const char *const schema_main[], *const schema_history[], *const schema_audit[];
