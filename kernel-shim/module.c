#include "kernel-shim/module.h"

#include <errno.h>
#include <link.h>
#include <poll.h>
#include <unistd.h>

#include "kernel-shim/channel.h"
#include "kernel-shim/descriptors.h"
#include "sandbox/wire.h"

static size_t keep_bytes = SIZE_MAX;

void module_set_keep_bytes(size_t bytes)
{
    keep_bytes = bytes;
}

/* One attempt, without the GIL. Returns how much was written, or -errno. */
static ssize_t write_some(int fd, struct slice bytes)
{
    PyThreadState *thread = PyEval_SaveThread();
    channel_order_text(fd);
    ssize_t count = write(fd, bytes.data, bytes.length);
    if (count < 0)
        count = -errno;
    if (count == -EAGAIN) /* A child made the pipe that we share non-blocking. */
        poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, -1);
    PyEval_RestoreThread(thread);
    return count == -EAGAIN || count == -EINTR ? 0 : count;
}

static PyObject *module_write(PyObject *self, PyObject *args)
{
    int fd;
    __attribute__((cleanup(PyBuffer_Release))) Py_buffer data = { 0 };
    if (!PyArg_ParseTuple(args, "iy*", &fd, &data))
        return NULL;

    for (struct slice rest = { data.buf, (size_t)data.len }; rest.length > 0;) {
        ssize_t count = write_some(fd, rest);
        if (count < 0) {
            errno = (int)-count;
            return PyErr_SetFromErrno(PyExc_OSError);
        }
        rest = slice_from(rest, (size_t)count);
        if (rest.length > 0 && PyErr_CheckSignals() < 0)
            return NULL;
    }
    return PyLong_FromSsize_t(data.len);
}

static PyObject *send_message(enum message_type type, const struct buffer *fields, bool barrier)
{
    PyThreadState *thread = PyEval_SaveThread();
    channel_send(type, buffer_slice(fields));
    if (barrier)
        channel_barrier();
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *module_begin(PyObject *self, PyObject *args)
{
    return send_message(MESSAGE_BEGUN, &(struct buffer){ 0 }, false);
}

static PyObject *module_clear(PyObject *self, PyObject *args)
{
    int wait;
    if (!PyArg_ParseTuple(args, "p", &wait))
        return NULL;
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, wait != 0);
    return send_message(MESSAGE_CLEAR, &fields, true);
}

static void send_prompt(enum prompt prompt, struct slice text)
{
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, prompt);
    wire_put_bytes(&fields, (struct slice){ text.data, Py_MIN(text.length, PROMPT_MAX_BYTES) });
    Py_DECREF(send_message(MESSAGE_PROMPT, &fields, false));
}

static PyObject *module_ask(PyObject *self, PyObject *args)
{
    enum { SIGNAL_CHECK_MS = 100 }; /* Another thread may be given the signal. */
    PyObject *text;                 /* Borrowed. */
    int hidden;
    if (!PyArg_ParseTuple(args, "Sp", &text, &hidden))
        return NULL;
    if (!channel_is_ours())
        Py_RETURN_NONE;

    OWNED_BUFFER input = { 0 };
    while (channel_poll_input(&input, 0))
        continue; /* It answers a prompt that was interrupted. */
    send_prompt(hidden ? PROMPT_HIDDEN : PROMPT_PLAIN, bytes_view(text));
    for (bool answered = false; !answered;) {
        PyThreadState *thread = PyEval_SaveThread();
        answered = channel_poll_input(&input, SIGNAL_CHECK_MS);
        PyEval_RestoreThread(thread);
        if (PyErr_CheckSignals() < 0) {
            send_prompt(PROMPT_NONE, slice_of(""));
            return NULL;
        }
    }
    struct wire fields = { .rest = buffer_slice(&input) };
    if (wire_number(&fields) != 0)
        Py_RETURN_NONE;
    struct slice answer = wire_bytes(&fields);
    return PyBytes_FromStringAndSize(answer.data, (Py_ssize_t)answer.length);
}

/* Leaves out a part that does not fit, since the others may still be of use. */
static bool put_parts(struct buffer *fields, PyObject *parts, bool *dropped)
{
    enum { PART_OVERHEAD_BYTES = 5 * sizeof(uint64_t) };
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(parts); i++) {
        PyObject *mime; /* Borrowed, like the next. */
        PyObject *body;
        int is_json;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(parts, i), "SpS", &mime, &is_json, &body))
            return false;

        size_t keep = slice_is(bytes_view(mime), "text/plain")
                          ? Py_MIN(keep_bytes, DISPLAY_MAX_BYTES / 4)
                          : SIZE_MAX / 4;
        size_t size = PART_OVERHEAD_BYTES + bytes_view(mime).length +
                      Py_MIN(bytes_view(body).length, 2 * keep + 4);
        if (fields->length + size > DISPLAY_MAX_BYTES) {
            *dropped = true;
            continue;
        }
        wire_put_bytes(fields, bytes_view(mime));
        wire_put_number(fields, is_json != 0);
        wire_put_clipped(fields, bytes_view(body), keep);
    }
    return true;
}

static PyObject *module_publish(PyObject *self, PyObject *args)
{
    const char *name;
    PyObject *display_id; /* Borrowed, like the next two. */
    PyObject *metadata;
    PyObject *parts;
    int is_last;
    if (!PyArg_ParseTuple(args, "sSSO!p", &name, &display_id, &metadata, &PyList_Type, &parts,
                          &is_last))
        return NULL;
    enum display_kind kind = strcmp(name, "execute_result") == 0        ? DISPLAY_RESULT
                             : strcmp(name, "update_display_data") == 0 ? DISPLAY_UPDATE
                                                                        : DISPLAY_DATA;
    OWNED_BUFFER fields = { 0 };
    wire_put_number(&fields, kind);
    wire_put_bytes(&fields, bytes_view(display_id));
    wire_put_bytes(&fields, bytes_view(metadata));
    size_t length_without_parts = fields.length;
    bool dropped = false;
    if (!put_parts(&fields, parts, &dropped))
        return NULL;

    if (dropped)
        Py_DECREF(send_message(MESSAGE_DROPPED, &(struct buffer){ 0 }, true));
    if (fields.length == length_without_parts)
        Py_RETURN_NONE;

    if (!is_last)
        return send_message(MESSAGE_DISPLAY, &fields, true);

    PyThreadState *thread = PyEval_SaveThread();
    channel_send_with_next(MESSAGE_DISPLAY, buffer_slice(&fields));
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *module_dead_descriptors(PyObject *self, PyObject *args)
{
    OWNED_OBJECT list = PyList_New(0);
    for (int fd = -1; list != NULL && (fd = descriptors_next_dead(fd + 1)) >= 0;) {
        OWNED_OBJECT number = PyLong_FromLong(fd);
        if (number == NULL || PyList_Append(list, number) < 0)
            return NULL;
    }
    return Py_XNewRef(list);
}

static PyObject *module_count_libraries(PyObject *self, PyObject *args)
{
    long count = 0;
    for (const struct link_map *map = _r_debug.r_map; map != NULL; map = map->l_next)
        count++;
    return PyLong_FromLong(count);
}

PyObject *module_create(void)
{
    static PyMethodDef methods[] = {
        { "write", module_write, METH_VARARGS, NULL },
        { "begin", module_begin, METH_NOARGS, NULL },
        { "publish", module_publish, METH_VARARGS, NULL },
        { "clear", module_clear, METH_VARARGS, NULL },
        { "ask", module_ask, METH_VARARGS, NULL },
        { "dead_descriptors", module_dead_descriptors, METH_NOARGS, NULL },
        { "count_libraries", module_count_libraries, METH_NOARGS, NULL },
        { NULL, NULL, 0, NULL },
    };
    static PyModuleDef definition = {
        PyModuleDef_HEAD_INIT,
        .m_name = "_warmcell",
        .m_size = -1,
        .m_methods = methods,
    };
    return PyModule_Create(&definition);
}
