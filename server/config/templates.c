#include "server/config/templates.h"

#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "sandbox/environment.h"
#include "sandbox/layers/rootfs.h"
#include "server/limits/limits.h"

#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct templates templates;

void templates_init(void)
{
    templates =
        (struct templates){ .of[0].name = TEMPLATE_DEFAULT, .details[0].pool = -1, .count = 1 };
}

const struct template *templates_find(const char *name)
{
    for (size_t i = 0; i < templates.count; i++)
        if (strcmp(templates.of[i].name, name) == 0)
            return &templates.of[i];
    return NULL;
}

bool templates_check_usable(const struct template *template, struct error *err)
{
    const char *problem = templates.details[templates_index(template)].problem;
    return problem == NULL || fail(err, ERROR_UNAVAILABLE, "the template \"%s\" cannot be used: %s",
                                   template->name, problem);
}

/* Reading */

static bool is_name(const char *name)
{
    size_t length = strspn(name, WORD "-.");
    return length > 0 && length <= TEMPLATE_NAME_MAX && name[length] == '\0' && name[0] != '.';
}

struct template *templates_define(const char *name, struct error *err)
{
    if (strcmp(name, TEMPLATE_DEFAULT) == 0)
        return &templates.of[0];
    if (!is_name(name)) {
        error_set(err, ERROR_INVALID_REQUEST,
                  "a template's name has 1 to %d of a-z, A-Z, 0-9, _, - and .", TEMPLATE_NAME_MAX);
    } else if (templates_find(name) != NULL) {
        error_set(err, ERROR_INVALID_REQUEST, "there is a template \"%s\" already", name);
    } else if (templates.count == TEMPLATES_MAX) {
        error_set(err, ERROR_INVALID_REQUEST, "there can be only %d templates", TEMPLATES_MAX);
    } else {
        templates.details[templates.count].pool = -1;
        templates.of[templates.count].name = name;
        return &templates.of[templates.count++];
    }
    return NULL;
}

static bool add_data(struct template *template, const char *name, const char *path,
                     struct error *err)
{
    if (!is_name(name))
        return fail(err, ERROR_INVALID_REQUEST,
                    "write `data.NAME = FOLDER`, with a NAME of a-z, A-Z, 0-9, _, - and .");
    for (size_t i = 0; i < template->data_count; i++)
        if (strcmp(template->data[i].name, name) == 0)
            return fail(err, ERROR_INVALID_REQUEST, "there is a data.%s already", name);
    if (template->data_count == TEMPLATE_DATA_MAX)
        return fail(err, ERROR_INVALID_REQUEST, "a template can have only %d data folders",
                    TEMPLATE_DATA_MAX);
    template->data[template->data_count++] = (struct template_data){ name, path };
    return true;
}

static bool set_pool(struct template_details *details, const char *value, struct error *err)
{
    const int64_t most = (int64_t)limit_find("pool")->most;
    char *end;
    if (details->pool >= 0)
        return fail(err, ERROR_INVALID_REQUEST, "pool is set already");
    details->pool = strtoll(value, &end, 10);
    return (*end == '\0' && details->pool >= 0 && details->pool <= most) ||
           fail(err, ERROR_INVALID_REQUEST, "pool must be a whole number from 0 to %jd",
                (intmax_t)most);
}

static bool is_data(const char *name)
{
    struct slice rest = slice_of(name);
    return slice_is(slice_split(&rest, '.'), "data");
}

/* Or NULL. */
static const char **text_setting(struct template *template, const char *name)
{
    if (strcmp(name, "description") == 0)
        return &templates.details[templates_index(template)].description;
    if (strcmp(name, "isolation") == 0)
        return &templates.details[templates_index(template)].isolation;
    if (strcmp(name, "preload") == 0)
        return &template->preload;
    if (strcmp(name, "python_env") == 0 || strcmp(name, "python-env") == 0)
        return &template->python_env;
    if (strcmp(name, "warm_up") == 0 || strcmp(name, "warm-up") == 0)
        return &template->warm_up;
    return NULL;
}

bool templates_has_setting(const char *name)
{
    return is_data(name) || text_setting(templates.of, name) != NULL;
}

bool templates_set(struct template *template, const char *name, const char *value,
                   struct error *err)
{
    const char *dot = strchr(name, '.');
    if (is_data(name))
        return add_data(template, dot != NULL ? dot + 1 : "", value, err);
    if (strcmp(name, "pool") == 0)
        return set_pool(&templates.details[templates_index(template)], value, err);

    const char **setting = text_setting(template, name);
    if (setting == NULL)
        return fail(
            err, ERROR_INVALID_REQUEST,
            "a template has no setting \"%s\", only description, isolation, python_env, preload, "
            "warm_up, data.NAME and pool. The server's own settings go before the first template",
            name);
    if (*setting != NULL)
        return fail(err, ERROR_INVALID_REQUEST, "%s is set already", name);
    *setting = value;
    return true;
}

/* Resolving */

static bool resolve(const char **path, const char *what, bool is_folder, struct error *err)
{
    struct stat status;
    char *real = realpath(*path, NULL);
    if (real == NULL || stat(real, &status) < 0) {
        free(real);
        return fail_errno(err, "cannot use %s %s", what, *path);
    }
    *path = real;
    return (is_folder ? S_ISDIR(status.st_mode) : S_ISREG(status.st_mode)) ||
           fail(err, ERROR_INTERNAL, "%s %s is not a %s", what, real,
                is_folder ? "folder" : "file");
}

/* The "3.12" of "version = 3.12.1", for which uv and virtualenv write version_info. Or nothing. */
static struct slice find_version(struct slice config)
{
    while (config.length > 0) {
        struct slice value = slice_split(&config, '\n');
        struct slice key = slice_trim(slice_split(&value, '='));
        if (slice_is(key, "version") || slice_is(key, "version_info")) {
            value = slice_trim(slice_split(&value, '\r'));
            struct slice rest = value;
            size_t major = slice_split(&rest, '.').length;
            size_t minor = slice_split(&rest, '.').length;
            return (struct slice){ value.data, minor > 0 ? major + 1 + minor : 0 };
        }
    }
    return slice_of("");
}

static bool resolve_environment(const char **path, struct error *err)
{
    OWNED_STRING marker = xasprintf("%s/pyvenv.cfg", *path);
    if (access(marker, F_OK) < 0)
        return fail(
            err, ERROR_INTERNAL,
            "cannot use the Python environment %s, which needs a pyvenv.cfg: %m. `./run build` "
            "makes the usual one, and `python3 -m venv` others",
            *path);

    char text[4096] = "";
    (void)file_read(AT_FDCWD, marker, text, sizeof text);
    struct slice version = find_version(slice_of(text));
    if (version.length > 0 && !slice_is(version, environment_python_version()))
        return fail(err, ERROR_INTERNAL,
                    "the Python environment %s is for Python %.*s, and warmcell was built for %s. "
                    "Make it again with that one",
                    *path, (int)version.length, version.data, environment_python_version());
    return resolve(path, "the Python environment", true, err);
}

/* From the names of its NAME-VERSION.dist-info folders. */
static json_t *list_packages(const char *python_env)
{
    OWNED_BUFFER pattern = { 0 };
    for (const char *at = python_env; *at != '\0'; at++)
        buffer_printf(&pattern, *at == '/' ? "%c" : "\\%c", *at);
    buffer_puts(&pattern, "/lib/python3*/site-packages/*-*.dist-info");

    json_t *packages = json_object();
    glob_t found = { 0 };
    glob(pattern.data, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *version = strrchr(found.gl_pathv[i], '/') + 1;
        *strrchr(version, '.') = '\0';
        char *name = strsep(&version, "-");
        for (char *at = name; (at = strchr(at, '_')) != NULL;)
            *at = '-';
        json_object_set_new(packages, name, json_string(version));
    }
    globfree(&found);
    return packages;
}

static bool resolve_one(struct template *template, const char *python_env, struct error *err)
{
    if (template->python_env == NULL)
        template->python_env = python_env;
    bool ok =
        resolve_environment(&template->python_env, err) &&
        (template->warm_up == NULL || resolve(&template->warm_up, "the warm-up code", false, err));
    for (size_t i = 0; ok && i < template->data_count; i++)
        ok = resolve(&template->data[i].path, "the data folder", true, err);

    struct template_details *details = &templates.details[templates_index(template)];
    details->packages = list_packages(template->python_env);
    if (details->pool < 0)
        details->pool = template == templates.of || limits.pool == 0 ? limits.pool : 1;
    return ok;
}

static bool resolve_isolation(struct template *template, const char *usual, struct error *err)
{
    const char *own = templates.details[templates_index(template)].isolation;
    const char *name = own != NULL ? own : usual != NULL ? usual : "namespaces";
    template->isolation = strcmp(name, "namespaces") == 0 ? ISOLATION_NAMESPACES : ISOLATION_GVISOR;
    return template->isolation == ISOLATION_NAMESPACES || strcmp(name, "gvisor") == 0 ||
           fail(err, ERROR_INVALID_REQUEST, "isolation must be namespaces or gvisor, not \"%s\"",
                name);
}

bool templates_resolve(const char *python_env, const char *isolation, struct error *err)
{
    for (size_t i = 0; i < templates.count; i++)
        if (!resolve_isolation(&templates.of[i], isolation, err) ||
            !resolve_one(&templates.of[i], python_env, err))
            return fail_within(err, "template %s", templates.of[i].name);
    return true;
}

/* Checking */

/* The folders above it do not matter, because it will be mounted. */
static bool check_readable(const char *path, int mode, const struct stat *user, struct error *err)
{
    OWNED_FD fd = open(path, O_PATH | O_CLOEXEC);
    if (geteuid() == 0) {
        (void)setgroups(0, NULL);
        (void)setfsgid(user->st_gid);
        (void)setfsuid(user->st_uid);
    }
    bool readable =
        faccessat(fd, "", mode, AT_EMPTY_PATH | AT_EACCESS) == 0 ||
        fail_errno(err, "sessions run as uid %u, and cannot read %s", user->st_uid, path);
    (void)setfsuid(geteuid());
    (void)setfsgid(getegid());
    return readable;
}

static bool check_one(const struct template *template, const char *state_path, struct error *err)
{
    struct stat user;
    if (rootfs_exposes(state_path, template))
        return fail(err, ERROR_INTERNAL,
                    "sessions could read the state folder %s, because /usr, their Python "
                    "environment and their data folders are shared with them. Choose another "
                    "with --state-dir",
                    state_path);
    if (stat(state_path, &user) < 0)
        return fail_errno(err, "cannot inspect %s", state_path);

    bool ok = check_readable(template->python_env, R_OK | X_OK, &user, err) &&
              (template->warm_up == NULL || check_readable(template->warm_up, R_OK, &user, err));
    for (size_t i = 0; ok && i < template->data_count; i++)
        ok = check_readable(template->data[i].path, R_OK | X_OK, &user, err);
    return ok;
}

bool templates_check_access(const char *state_path, struct error *err)
{
    for (size_t i = 0; i < templates.count; i++)
        if (!check_one(&templates.of[i], state_path, err))
            return fail_within(err, "template %s", templates.of[i].name);
    return true;
}
