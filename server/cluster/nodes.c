#include "server/cluster/nodes.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/hex.h"
#include "base/log.h"
#include "base/url.h"
#include "base/utf8.h"

#define SCHEME "http://"

enum { REREAD_MS = 1000 };

struct node *this_node;
struct list nodes_known = { &nodes_known, &nodes_known };

static struct {
    int folder_fd; /* Our user may have no way to it by path. */
    char *name;
    char text[64 * KIB];
    bool ok;
    struct error error, reported;
    struct timer timer;
    struct job job;
} file;

/* Finding */

static bool read_id(struct slice text, char id[SESSION_NODE_DIGITS + 1])
{
    if (text.length == 0 || text.length > SESSION_NODE_DIGITS)
        return false;
    unsigned number = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (hex_value(text.data[i]) < 0)
            return false;
        number = number * 16 + (unsigned)hex_value(text.data[i]);
    }
    snprintf(id, SESSION_NODE_DIGITS + 1, "%0*x", SESSION_NODE_DIGITS, number);
    return true;
}

static struct node *find_or_add(const char *id)
{
    list_for_each (node, &nodes_known, struct node, link)
        if (strcmp(node->id, id) == 0)
            return node;
    struct node *node = xcalloc(1, sizeof *node);
    memcpy(node->id, id, sizeof node->id);
    list_append(&nodes_known, &node->link);
    return node;
}

struct node *nodes_find(struct slice id)
{
    char padded[SESSION_NODE_DIGITS + 1];
    if (read_id(id, padded))
        nodes_for_each (node)
            if (strcmp(node->id, padded) == 0)
                return node;
    return NULL;
}

struct node *nodes_owner(const char *id)
{
    if (id == NULL || id[strspn(id, "0123456789abcdef-")] != '\0')
        return NULL;
    size_t digits = 0;
    for (const char *at = id; *at != '\0'; at++)
        digits += *at != '-';
    return digits == SESSION_ID_DIGITS ? nodes_find((struct slice){ id, SESSION_NODE_DIGITS })
                                       : NULL;
}

bool nodes_fail_down(const struct node *node, struct error *err)
{
    return fail(err, ERROR_UNAVAILABLE,
                "this request needs node %s, which is not answering. Its sessions return when it "
                "does; try again shortly",
                node->id);
}

/* Choosing */

/* Nodes of different versions must agree on this. */
static uint64_t weigh(uint64_t hash, const struct node *node)
{
    uint64_t mixed = hash + strtoull(node->id, NULL, 16) * UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ (mixed >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ (mixed >> 27)) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ (mixed >> 31);
}

struct node *nodes_choose_by_hash(uint64_t hash, bool only_running)
{
    struct node *best = this_node;
    nodes_for_each (node)
        if ((node->url != NULL || !only_running) && weigh(hash, node) > weigh(hash, best))
            best = node;
    return best;
}

/* The file */

struct line {
    char id[SESSION_NODE_DIGITS + 1];
    struct slice url;
};

static struct slice take_word(struct slice *rest)
{
    struct slice word;
    slice_next_item(rest, " \t\v\f\r", &word);
    return word;
}

static bool is_url(struct slice url)
{
    struct slice host;
    return url.length > strlen(SCHEME) && slice_starts_with(url, SCHEME) &&
           url_host_name(slice_from(url, strlen(SCHEME)), &host);
}

static bool add_line(struct slice text, struct line *lines, size_t *count, struct error *err)
{
    struct line line;
    struct slice id = take_word(&text);
    line.url = take_word(&text);
    if (id.length == 0)
        return true;
    if (!read_id(id, line.id) || (line.url.length > 0 && !is_url(line.url)) ||
        take_word(&text).length > 0)
        return fail(err, ERROR_INVALID_REQUEST,
                    "expected a node's id and address, such as `0001 http://10.0.0.1:8420`");
    for (size_t i = 0; i < *count; i++)
        if (strcmp(lines[i].id, line.id) == 0)
            return fail(err, ERROR_INVALID_REQUEST, "node %s is listed twice", line.id);
    if (*count == NODES_MOST)
        return fail(err, ERROR_INVALID_REQUEST, "a cluster has at most %d nodes", NODES_MOST);
    lines[(*count)++] = line;
    return true;
}

static void adopt(const struct line *lines, size_t count)
{
    nodes_for_each (node)
        node->is_member = false;
    for (size_t i = 0; i < count; i++) {
        struct node *node = find_or_add(lines[i].id);
        node->is_member = true;
        if (node == this_node)
            continue;
        free(node->url);
        node->url =
            lines[i].url.length > 0 ? xstrndup(lines[i].url.data, lines[i].url.length) : NULL;
    }
}

bool nodes_parse(struct slice text, struct error *err)
{
    struct line lines[NODES_MOST];
    size_t count = 0;
    text = slice_from(text, utf8_bom(text));
    for (int number = 1; text.length > 0; number++) {
        struct slice line = slice_split(&text, '\n');
        if (!add_line(slice_split(&line, '#'), lines, &count, err))
            return fail_within(err, "line %d", number);
    }
    for (size_t i = 0; i < count; i++) {
        if (strcmp(lines[i].id, this_node->id) == 0) {
            adopt(lines, count);
            return true;
        }
    }
    return fail(err, ERROR_INVALID_REQUEST, "it does not list this node, %s", this_node->id);
}

static void read_file(struct job *job)
{
    file.ok = file_read(file.folder_fd, file.name, file.text, sizeof file.text)
                  ? strlen(file.text) < sizeof file.text - 1 ||
                        fail(&file.error, ERROR_INVALID_REQUEST, "it is over 64 KiB")
                  : fail_errno(&file.error, "cannot read it");
}

static void on_due(struct timer *timer);

static void on_read(struct job *job)
{
    if (file.ok && nodes_parse(slice_of(file.text), &file.error)) {
        file.reported.message[0] = '\0';
    } else if (strcmp(file.error.message, file.reported.message) != 0) {
        log_line("keeping the nodes as they were: %s: %s", file.name, file.error.message);
        file.reported = file.error;
    }
    nodes_follow();
}

static void on_due(struct timer *timer)
{
    work_submit(LANE_SETUP, &file.job, read_file, on_read);
}

void nodes_follow(void)
{
    timer_start(&file.timer, REREAD_MS, on_due);
}

bool nodes_open(const char *path, const char *id, const char *own_url, struct error *err)
{
    char padded[SESSION_NODE_DIGITS + 1];
    if (!read_id(slice_of(id), padded))
        return fail(err, ERROR_INVALID_REQUEST, "--node must be 1 to %d hex digits, not \"%s\"",
                    SESSION_NODE_DIGITS, id);
    this_node = find_or_add(padded);
    this_node->url = xstrdup(own_url);

    OWNED_STRING folder = xstrdup(path);
    const char *slash = strrchr(path, '/');
    file.name = xstrdup(slash != NULL ? slash + 1 : path);
    file.folder_fd = open(dirname(folder), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (file.folder_fd < 0)
        return fail_errno(err, "--cluster: cannot read %s", path);
    read_file(&file.job);
    if (file.ok && nodes_parse(slice_of(file.text), &file.error))
        return true;
    *err = file.error;
    return fail_within(err, "--cluster: %s", path);
}
