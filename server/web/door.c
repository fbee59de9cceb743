#include "server/web/door.h"

#include "server/web/pages.h"
#include "server/web/sign_in.h"

// clang-format off
static const struct route routes[] = {
    { "GET",  "/",              pages_notebook,   ACCESS_PUBLIC, BODY_NONE, NULL },
    { "GET",  "/frame.html",    pages_frame,      ACCESS_PUBLIC, BODY_NONE, NULL },
    { "GET",  "/assets/{name}", pages_asset,      ACCESS_PUBLIC, BODY_NONE, NULL },
    { "POST", "/sign-in",       sign_in_exchange, ACCESS_PUBLIC, BODY_JSON, "" },
    { 0 },
};
// clang-format on

const struct door web_door = { .routes = routes, .divert = sign_in_divert };
