/* What `warmcell` can be asked to do. Each returns false with the reason for exiting with 1. */
#pragma once

#include "server/config/options.h"

bool command_serve(const struct options *options, struct error *err);
bool command_doctor(const struct options *options, struct error *err);
bool command_link(const struct options *options, struct error *err);
bool command_keys(const struct options *options, struct error *err);
bool command_drain(const struct options *options, struct error *err);
bool command_backup(const struct options *options, struct error *err);
bool command_restore(const struct options *options, struct error *err);
