#include "server/api/rest.h"
#include "server/e2b/control.h"
#include "server/e2b/files.h"
#include "server/e2b/interpreter.h"
#include "server/e2b/process.h"
#include "server/web/door.h"

const struct door *const doors[] = {
    &e2b_control_door,
    &e2b_filesystem_door, &e2b_interpreter_door, &web_door,        NULL,
    &e2b_health_door,
    &e2b_interpreter_door,
    &e2b_process_door,
    &rest_door,
    &rest_door,           &e2b_control_door,     &e2b_health_door, &e2b_files_door,
    &web_door,
    NULL,
};
