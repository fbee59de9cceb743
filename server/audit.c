#include "server/audit.h"

void audit_record(const struct deed *deed)
{
    json_decref(deed->detail);
}
