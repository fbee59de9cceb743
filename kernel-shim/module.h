/* The built-in module that _warmcell.pyi describes. */
#pragma once

#include <Python.h>

#include "base/buffer.h"

PyObject *module_create(void);

/* How much to keep of each end of a plain-text output. */
void module_set_keep_bytes(size_t bytes);

static inline struct slice bytes_view(PyObject *bytes)
{
    return (struct slice){ PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes) };
}

static inline void object_drop(PyObject **object)
{
    Py_XDECREF(*object);
}

/* Needs the GIL where it goes out of scope. */
#define OWNED_OBJECT __attribute__((cleanup(object_drop))) PyObject *
