/* What a session's history will say of an execution if the server dies before it has ended. */
#pragma once

#include "server/session/execution.h"

/* For one that has just been added to a history. */
void unfinished_watch(struct execution *execution);

/* After a change in whether the session has a save. */
void unfinished_revise(struct session *session);

/* It has ended. Storing it replaces what stood for it. */
void unfinished_end(struct execution *execution, bool to_be_stored);
