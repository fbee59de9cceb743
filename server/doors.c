#include "server/api/rest.h"
#include "server/cluster/cluster.h"
#include "server/e2b/control.h"
#include "server/e2b/divert.h"
#include "server/e2b/files.h"
#include "server/e2b/interpreter.h"
#include "server/e2b/process.h"
#include "server/jupyter/door.h"
#include "server/mcp/door.h"
#include "server/web/door.h"
#include "server/web/sign_in.h"

// clang-format off
const struct door *const doors[] = {
    &rest_door,
    &e2b_control_door,
    &e2b_files_door,
    &e2b_filesystem_door,
    &e2b_health_door,
    &e2b_interpreter_door,
    &e2b_process_door,
    &jupyter_door,
    &mcp_door,
    &web_door,
    &cluster_door,
    NULL,
};

const struct directory *const directories[] = {
    &session_directory,
    &snapshot_directory,
    &signature_directory,
    &sign_in_directory,
    NULL,
};
// clang-format on
