#include "server/web/pages.h"

#include "server/http/origin.h"
#include "server/http/reply.h"
#include "server/web/assets.h"

/* Styles may be inline because CodeMirror's and KaTeX's are. They can fetch nothing foreign. */
#define NOTEBOOK_POLICY                                                                            \
    "default-src 'none'; script-src %s; style-src 'self' 'unsafe-inline'; font-src 'self'; "       \
    "img-src 'self' data: blob:; media-src data: blob:; connect-src 'self'; frame-src %s; "        \
    "worker-src 'none'; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"

/* For outputs that run scripts. The sandbox holds even if the page is opened by itself. */
#define FRAME_POLICY                                                                               \
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; "        \
    "style-src 'unsafe-inline'; img-src data: blob:; media-src data: blob:; font-src data: "       \
    "blob:; "                                                                                      \
    "frame-ancestors 'self'; form-action 'none'; base-uri 'none'; webrtc 'block'"

/* A policy has no way to spell an IPv6 address, or a name with an underscore. */
static bool can_be_spelt(const char *address)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-:";
    return strspn(address, plain) == strcspn(address, "/") && strpbrk(address, ";,") == NULL;
}

/*
 * How a policy names one of our paths. It is narrower than 'self', which includes the links to
 * sessions' files. Without a scheme it holds behind a proxy that adds TLS.
 */
static char *policy_source(const struct request *request, const char *path)
{
    const char *host = request_header(request, "Host");
    OWNED_STRING base = origin_base_url(host);
    const char *public = strstr(base, "//") + 2;
    if (!can_be_spelt(host) || !can_be_spelt(public))
        return xstrdup("'self'");
    if (strcmp(public, host) == 0)
        return xasprintf("%s%s", host, path);
    return xasprintf("%s%s %s%s", host, path, public, path);
}

static void reply_page(struct request *request, const char *name, const char *policy)
{
    struct slice page = assets_find(name);
    if (page.data == NULL) {
        reply_constant(request, 404, "text/plain; charset=utf-8",
                       slice_of("This warmcell server was built without its notebook: there is no "
                                "folder " ASSETS_FOLDER " beside the program.\n"
                                "Run \"./run build\" and start the server again. The API works "
                                "without it; see /openapi.json.\n"));
        return;
    }
    reply_constant(request, 200, "text/html; charset=utf-8", page);
    reply_replace_header(request, "Content-Security-Policy", policy);
    reply_add_header(request, "Referrer-Policy", "no-referrer");
    reply_add_header(request, "X-DNS-Prefetch-Control", "off");
}

void pages_notebook(struct request *request, struct session *session)
{
    OWNED_STRING scripts = policy_source(request, "/assets/");
    OWNED_STRING frame = policy_source(request, "/frame.html");
    OWNED_STRING policy = xasprintf(NOTEBOOK_POLICY, scripts, frame);
    reply_page(request, "index.html", policy);
}

void pages_frame(struct request *request, struct session *session)
{
    reply_page(request, "frame.html", FRAME_POLICY);
}

static const char *type_of(const char *name)
{
    static const struct {
        const char *ending, *type;
    } types[] = {
        { ".js", "text/javascript; charset=utf-8" },
        { ".css", "text/css; charset=utf-8" },
        { ".woff2", "font/woff2" },
    };
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending != NULL && i < LENGTH(types); i++)
        if (strcmp(ending, types[i].ending) == 0)
            return types[i].type;
    return "application/octet-stream";
}

static bool accepts_gzip(const struct request *request)
{
    const char *accepted = request_header(request, "Accept-Encoding");
    const char *at = accepted != NULL ? strcasestr(accepted, "gzip") : NULL;
    if (at == NULL)
        return false;
    at += strlen("gzip");
    at += strspn(at, "; \t");
    return strncasecmp(at, "q=", 2) != 0 || strtod(at + 2, NULL) > 0;
}

void pages_asset(struct request *request, struct session *session)
{
    OWNED_STRING path = xasprintf("assets/%s", request->name);
    OWNED_STRING gzipped_path = xasprintf("%s.gz", path);
    struct slice plain = assets_find(path), gzipped = assets_find(gzipped_path);
    if (plain.data == NULL) {
        reply_failure(request, ERROR_ROUTE_NOT_FOUND,
                      "this version of the notebook has no such file; reload the page");
        return;
    }

    bool compressed = gzipped.data != NULL && accepts_gzip(request);
    reply_constant(request, 200, type_of(path), compressed ? gzipped : plain);
    reply_replace_header(request, "Cache-Control", "public, max-age=31536000, immutable");
    reply_add_header(request, "Vary", "Accept-Encoding");
    if (compressed)
        reply_add_header(request, "Content-Encoding", "gzip");
}
