#include "server/api/rest.h"

const struct door *const doors[] = {
    &rest_door,
    NULL,
};
