#include "kernel-shim/module.h"

#include <unistd.h>

#include "base/log.h"
#include "kernel-shim/heap.h"
#include "kernel-shim/hot_pages.h"
#include "kernel-shim/interpreter.h"
#include "sandbox/paths.h"
#include "sandbox/protocol.h"
#include "sandbox/wire.h"

static const char *template_name;
static bool starting_cold, in_a_hurry;
static PyObject *shell;       /* The package warmcell_kernel.entry. */
static PyObject *import_core; /* The module _imp. */
static PyThreadState *released;

static void check_status(PyStatus status)
{
    if (PyStatus_Exception(status))
        die("template %s: cannot start Python: %s. Is its python_env a virtual environment of "
            "Python %d.%d?",
            template_name, status.err_msg != NULL ? status.err_msg : "it exited", PY_MAJOR_VERSION,
            PY_MINOR_VERSION);
}

/* Passes on a new reference. */
static PyObject *check(PyObject *result, const char *doing)
{
    if (result == NULL) {
        PyErr_Print();
        if (starting_cold)
            _exit(1);
        die("template %s: Python failed while %s", template_name, doing);
    }
    return result;
}

static void initialize(void)
{
    /* The configuration that is called "isolated" would ignore the locale and choose ASCII. */
    PyPreConfig early;
    PyPreConfig_InitPythonConfig(&early);
    early.isolated = 1;
    early.utf8_mode = 1;
    check_status(Py_PreInitialize(&early));

    /* The executable's path is how Python finds its virtual environment. */
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    config.isolated = 1;
    config.parse_argv = 0;
    check_status(
        PyConfig_SetBytesString(&config, &config.executable, ROOTFS_PYTHON_ENV "/bin/python"));
    if (PyImport_AppendInittab("_warmcell", module_create) < 0)
        die("cannot register the _warmcell module");
    check_status(Py_InitializeFromConfig(&config));
    PyConfig_Clear(&config);
}

static void rehearse_start(void)
{
    Py_DECREF(check(PyObject_CallMethod(shell, "rehearse_start", NULL), "rehearsing a start"));
}

static void rehearse_cell(void)
{
    Py_DECREF(check(PyObject_CallMethod(shell, "rehearse_cell", NULL), "rehearsing a cell"));
}

void interpreter_start(const char *name, const char *preload)
{
    static const char doing[] = "loading the shell. The Python environment may lack a library; "
                                "`./run build` makes a complete one";
    template_name = name;
    heap_begin();
    initialize();
    OWNED_OBJECT archive = check(PyUnicode_FromString(ROOTFS_SHELL), doing);
    if (PyList_Append(PySys_GetObject("path"), archive) < 0)
        check(NULL, doing);
    import_core = check(PyImport_ImportModule("_imp"), doing);
    shell = check(PyImport_ImportModule("warmcell_kernel.entry"), doing);
    Py_DECREF(check(PyObject_CallMethod(shell, "warm_up", "i", in_a_hurry), doing));
    const char *code_path = access(ROOTFS_WARM_UP, F_OK) == 0 ? ROOTFS_WARM_UP : NULL;
    Py_DECREF(check(PyObject_CallMethod(shell, "customize", "sz", preload, code_path),
                    "running its preloads and warm-up code"));
    heap_plug_holes();
    if (!starting_cold)
        hot_pages_learn(HOT_AT_FIRST, rehearse_start);
    hot_pages_learn(HOT_ALWAYS, rehearse_cell);
}

void interpreter_start_cold(const char *preload, bool is_awaited)
{
    starting_cold = true;
    in_a_hurry = is_awaited;
    interpreter_start("of this session", preload);
    heap_finish();
    Py_DECREF(check(PyObject_CallMethod(shell, "after_cold_start", NULL), "reseeding"));
    starting_cold = false;
}

void interpreter_before_forks(void)
{
    PyOS_BeforeFork();
}

void interpreter_after_fork(void)
{
    PyOS_AfterFork_Child();
    Py_DECREF(check(PyObject_CallMethod(shell, "after_fork", NULL), "preparing a new kernel"));
}

static bool was_collecting;

/* A built-in function, so that no signal handler of a cell's can run and raise. */
static void use_import_lock(const char *function)
{
    Py_DECREF(check(PyObject_CallMethod(import_core, function, NULL), "making a twin"));
}

bool interpreter_before_twin(void)
{
    enum { TRIES = 4 };
    was_collecting = PyGC_Disable(); /* The twin must disarm finalizers before any can run. */
    use_import_lock("acquire_lock"); /* As os.fork does. The twin expects to find it held. */

    /* Here a handler can raise. */
    OWNED_OBJECT answer = NULL;
    for (int tries = 0; answer == NULL && tries < TRIES; tries++) {
        answer = PyObject_CallMethod(shell, "before_twin", "i", was_collecting);
        PyErr_Clear();
    }
    return answer == Py_True;
}

void interpreter_after_twin(bool is_idle)
{
    use_import_lock("release_lock");
    if (was_collecting)
        PyGC_Enable();
    Py_XDECREF(PyObject_CallMethod(shell, "after_twin", "i", is_idle));
    PyErr_Clear();
}

void interpreter_wake(void)
{
    OWNED_OBJECT state = check(PyObject_CallMethod(shell, "read_random", NULL), "waking a twin");
    PyOS_AfterFork_Child();
    Py_DECREF(check(PyObject_CallMethod(shell, "after_waking", "(O)", state), "waking a twin"));
}

static PyObject *make_text(struct slice text)
{
    return check(PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.length, "replace"),
                 "reading a request");
}

static PyObject *make_environment(struct slice env)
{
    PyObject *variables = check(PyDict_New(), "reading a request");
    for (struct wire pairs = { .rest = env }; wire_has_more(&pairs);) {
        OWNED_OBJECT name = make_text(wire_bytes(&pairs));
        OWNED_OBJECT value = make_text(wire_bytes(&pairs));
        if (PyDict_SetItem(variables, name, value) < 0)
            check(NULL, "reading a request");
    }
    return variables;
}

void interpreter_configure(struct slice env, unsigned cpus)
{
    Py_DECREF(check(PyObject_CallMethod(shell, "configure", "NI", make_environment(env), cpus),
                    "applying the session's settings"));
}

bool interpreter_execute(const struct cell *cell, struct buffer *failure)
{
    module_set_keep_bytes(cell->keep_bytes);
    OWNED_OBJECT outcome =
        check(PyObject_CallMethod(shell, "execute", "NNKI", make_text(cell->code),
                                  make_environment(cell->env), (unsigned long long)cell->count,
                                  cell->manner),
              "running a cell");
    if (outcome == Py_None)
        return true;

    PyObject *texts[3]; /* Borrowed: name, message and traceback. */
    unsigned cause;
    if (!PyArg_ParseTuple(outcome, "SSSI", &texts[0], &texts[1], &texts[2], &cause))
        check(NULL, "reporting an error");
    wire_put_number(failure, cause);
    for (size_t i = 0; i < LENGTH(texts); i++)
        wire_put_clipped(failure, bytes_view(texts[i]),
                         Py_MIN(cell->keep_bytes, DISPLAY_MAX_BYTES / 8));
    return false;
}

void interpreter_release(void)
{
    released = PyEval_SaveThread();
}

void interpreter_acquire(void)
{
    PyEval_RestoreThread(released);
}
