#include "server/api/rest.h"
#include "server/e2b/control.h"
#include "server/e2b/interpreter.h"
#include "server/e2b/process.h"
#include "server/web/door.h"

const struct door *const doors[] = {
    &rest_door,
    &e2b_control_door,
    &e2b_health_door,
    &e2b_interpreter_door,
    &e2b_process_door,
    &web_door,
    NULL,
};
