#include "server/web/sign_in.h"

#include <fcntl.h>
#include <nettle/memops.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/hex.h"
#include "server/http/reply.h"
#include "server/store/state.h"

enum { CODE_DIGITS = 32 };

static char *key;

void sign_in_start(const char *admin_key)
{
    char stored[KIB] = "";
    if (admin_key == NULL && file_read(AT_FDCWD, STATE_ADMIN_KEY, stored, sizeof stored))
        stored[strcspn(stored, "\r\n")] = '\0';
    key = xstrdup(admin_key != NULL ? admin_key : stored);
    unlink(STATE_SIGN_IN);
}

/* A server may listen on every address, but a browser must be given one. */
static char *reachable(const char *url)
{
    static const char any4[] = "http://0.0.0.0:", any6[] = "http://[::]:";
    if (strncmp(url, any4, strlen(any4)) == 0)
        return xasprintf("http://127.0.0.1:%s", url + strlen(any4));
    if (strncmp(url, any6, strlen(any6)) == 0)
        return xasprintf("http://[::1]:%s", url + strlen(any6));
    size_t length = strlen(url);
    while (length > 0 && url[length - 1] == '/')
        length--;
    return xstrndup(url, length);
}

char *sign_in_make_link(const char *url, struct error *err)
{
    char code[CODE_DIGITS + 1];
    random_hex(code, CODE_DIGITS);
    OWNED_FD fd = open(STATE_SIGN_IN, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || !fd_write_all(fd, code, CODE_DIGITS)) {
        error_set_errno(err, "cannot write " STATE_SIGN_IN " in the state folder");
        return NULL;
    }
    OWNED_STRING base = reachable(url);
    return xasprintf("%s/#code=%s", base, code);
}

static bool is_valid(const char *code)
{
    char expected[CODE_DIGITS];
    struct stat status;
    OWNED_FD fd = open(STATE_SIGN_IN, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && fstat(fd, &status) == 0 && fd_read_all(fd, expected, CODE_DIGITS) &&
           strlen(code) == CODE_DIGITS && memeql_sec(code, expected, CODE_DIGITS) &&
           clock_wall_ms() - timespec_ms(status.st_mtim) < SIGN_IN_MINUTES * 60000L;
}

static void give_key(struct request *request)
{
    OWNED_STRING address = request_address(request);
    audit_record(&(struct deed){ "sign_in.accept", BY_LINK,
                                 .detail = json_pack("{s:s*}", "address", address) });
    reply_json(request, 200, json_pack("{s:s}", "key", key));
}

void sign_in_exchange(struct request *request, struct session *session)
{
    struct error err;
    const struct fields fields = { request->json, "", &err };
    const char *code = "";
    if (!fields_only(&fields, "code") || !fields_text(&fields, "code", &code))
        reply_error(request, &err);
    else if (is_valid(code) && unlink(STATE_SIGN_IN) == 0)
        give_key(request);
    else
        reply_failure(request, ERROR_UNAUTHORIZED,
                      "this link has been used or has expired; `warmcell link`, or `./run link`, "
                      "prints a new one");
}

static int64_t find_code(const char *tenant, const char *code)
{
    return is_valid(code);
}

const struct directory sign_in_directory = { "sign-in", find_code };

bool sign_in_divert(struct request *request)
{
    const char *code = json_string_value(json_object_get(request->json, "code"));
    return cluster_divert(request, &(struct whereabouts){ NULL, &sign_in_directory, code });
}
