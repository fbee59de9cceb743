#pragma once

/* What every cell's and command's environment starts as. Ends in NULL. */
extern const char *const sandbox_environment[];
