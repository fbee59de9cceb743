"""The OpenBLAS in numpy 2.5, which Python 3.12 gets, hides the function that stops its threads."""

import ctypes
import runpy

import pytest

from tests.api.harness import ROOT

from .roots import run

find_hidden = runpy.run_path(ROOT / "kernel-shim/warmcell_kernel/symbols.py")["find_hidden"]
SOURCE = "int stop_all(void) { return 1; } int stop(void) { return 2; }"


@pytest.fixture
def load(tmp_path):
    def compile_and_load(*flags):
        path = tmp_path / "library.so"
        run("gcc", "-shared", "-fvisibility=hidden", *flags, "-o", path, "-xc", "-", input=SOURCE)
        return ctypes.CDLL(str(path))

    return compile_and_load


def test_a_hidden_function_is_found_by_its_whole_name(load):
    library = load()
    assert not hasattr(library, "stop")
    assert ctypes.CFUNCTYPE(ctypes.c_int)(find_hidden(library, "stop"))() == 2
    assert find_hidden(library, "all") is None


def test_a_stripped_library_has_none(load):
    assert find_hidden(load("-s"), "stop") is None
