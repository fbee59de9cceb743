"""Code that was written for a script or for Jupyter runs unchanged."""

import pytest

START_METHODS = ["fork", "spawn", "forkserver"]

DEFINITIONS = """
import dataclasses, functools, math, multiprocessing, sqlite3
from concurrent.futures import ProcessPoolExecutor

SCALE = 10
offset = None
database = sqlite3.connect(":memory:")

@dataclasses.dataclass
class Point:
    x: int
    def moved(self):
        return Point(self.x * SCALE + offset)

def set_offset(value):
    global offset
    offset = value

def move(point):
    return point.moved()

@functools.cache
def is_even(n):
    return n == 0 or is_odd(n - 1)

def is_odd(n):
    return n != 0 and is_even(n - 1)

def query():
    return database.execute("select 1").fetchone()

def main(queue):
    print("from the worker")
    queue.put(math.isqrt(SCALE))
"""


@pytest.mark.parametrize("method", START_METHODS)
def test_a_pool_uses_the_functions_classes_and_variables_of_cells(session, method):
    session.ok(DEFINITIONS)
    session.ok(f"pool = multiprocessing.get_context({method!r}).Pool(2, set_offset, [5])")
    session.ok("assert pool.map(move, [Point(1), Point(2)]) == [Point(15), Point(25)]")
    assert session.ok("pool.map(is_even, [3, 4])")["result"] == "[False, True]"


@pytest.mark.parametrize("method", START_METHODS)
def test_a_process_runs_a_function_of_a_cell_and_prints_into_the_cell(session, method):
    session.ok(DEFINITIONS)
    reply = session.ok(f"""
context = multiprocessing.get_context({method!r})
queue = context.Queue()
worker = context.Process(target=main, args=[queue])
worker.start()
worker.join()
worker.exitcode or queue.get()
""")
    assert (reply["stdout"], reply["stderr"], reply["result"]) == ("from the worker\n", "", "3")


def test_a_variable_that_cannot_be_sent_fails_only_the_task_that_uses_it(session):
    session.ok(DEFINITIONS)
    session.ok("executor = ProcessPoolExecutor(1, multiprocessing.get_context('spawn'))")
    error = session.run("executor.submit(query).result()")["error"]
    assert error["name"] == "NameError" and "database" in error["traceback"]
    assert session.ok("executor.submit(is_odd, 3).result()")["result"] == "True"


def test_a_script_under_run_spawns_workers(session):
    session.upload(
        "job.py",
        b"import multiprocessing\n"
        b"def double(n): return 2 * n\n"
        b"if __name__ == '__main__':\n"
        b"    with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        b"        print(pool.map(double, [4]))\n",
    )
    assert session.ok("%run job.py")["stdout"] == "[8]\n"


@pytest.mark.parametrize("backend", ["loky", "multiprocessing", "threading"])
def test_joblib_runs_a_function_of_a_cell_on_a_shared_array(session, backend):
    session.ok("import joblib, numpy\nSCALE = 2\ndef total(a, n): return int(a.sum()) * n * SCALE")
    reply = session.ok(f"""
ones = numpy.ones(300_000)  # Large enough for joblib to map it into memory.
joblib.Parallel(2, backend={backend!r})(joblib.delayed(total)(ones, n) for n in (1, 2))
""")
    assert (reply["result"], reply["stderr"]) == ("[600000, 1200000]", "")


def test_tasks_carry_over_between_cells_that_await(session):
    session.ok("import asyncio\nawait asyncio.sleep(0)\ninbox = asyncio.Queue()")
    session.ok("task = asyncio.create_task(inbox.get())\nawait asyncio.sleep(0)")
    assert session.ok("asyncio.run(asyncio.sleep(0, 'own loop'))")["result"] == "'own loop'"
    assert session.ok("await inbox.put(7)\nawait task")["result"] == "7"


def test_getsource_finds_the_latest_class_of_a_cell(session):
    session.ok("class Shape:\n    sides = 3")
    session.ok("class Shape:\n    sides = 4")
    reply = session.ok("import inspect; print(inspect.getsource(Shape), end='')")
    assert reply["stdout"] == "class Shape:\n    sides = 4\n"


def test_lines_from_c_keep_their_place_among_prints(session):
    reply = session.ok("import ctypes; print(1); ctypes.CDLL(None).puts(b'2'); print(3)")
    assert reply["stdout"] == "1\n2\n3\n"


@pytest.mark.parametrize("module", ["tqdm.auto", "tqdm.notebook"])
def test_a_notebook_progress_bar_is_text(session, module):
    reply = session.ok(f"from {module} import tqdm, trange\nsum(tqdm([1, 2])) + sum(trange(3))")
    assert reply["result"] == "6"
    assert "2/2" in reply["stderr"] and "3/3" in reply["stderr"]
    assert "Warning" not in reply["stderr"]


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        ("name = 'Huế'\n!echo {name} $name", "Huế Huế"),
        ("%env COLOUR=teal\n!printenv COLOUR", "teal"),
        ("%%writefile note.txt\nhello", "Writing note.txt"),
        ("%timeit -n 1 -r 1 pass", "per loop"),
        ("%load_ext autoreload\n%autoreload 2\nprint('loaded')", "loaded"),
        ("%config InlineBackend.figure_format = 'retina'\nprint('accepted')", "accepted"),
        ("import unittest\nunittest.main(exit=False)\nprint('no arguments')", "no arguments"),
    ],
)
def test_a_notebook_habit_works(session, code, printed):
    assert printed in session.ok(code)["stdout"]


@pytest.mark.parametrize("code", ["input()", "import getpass; getpass.getpass()"])
def test_asking_for_input_fails_without_waiting(session, code):
    assert session.run(code)["error"]["name"] == "EOFError"


def test_the_settings_for_preloading_do_not_reach_cells(session):
    names = session.ok("import os; print(*os.environ)")["stdout"].split()
    assert "HOME" in names
    assert not [name for name in names if "ARROW" in name or "FONTS" in name]


def test_the_kernel_runs_in_the_same_program_as_a_command(session):
    """Which is faster than any that links libpython."""
    session.ok("import os, sys; assert os.path.samefile('/proc/self/exe', sys.executable)")
    maps = session.ok("!cat /proc/self/maps")["stdout"]
    assert "libc" in maps
    assert "warmcell-kernel" not in maps


def test_the_last_three_results_are_kept_under_ipythons_names(new_session):
    session = new_session()
    for number in range(1, 6):
        session.ok(f"{number}0")
    printed = session.ok("print(_, __, ___, Out, _5, '_2' in globals())")["stdout"]
    assert printed == "50 40 30 {3: 30, 4: 40, 5: 50} 50 False\n"


@pytest.mark.parametrize("taking", ["_ = 'mine'", "import builtins; builtins._ = 'mine'"])
def test_a_result_leaves_an_underscore_that_a_cell_has_taken(new_session, taking):
    session = new_session()
    session.ok(taking)
    session.ok("7")
    assert session.ok("print(_, _2)")["stdout"] == "mine 7\n"


def test_results_go_through_a_formatter_that_a_cell_has_put_in_place(new_session):
    session = new_session()
    session.ok(
        "from IPython.core.formatters import DisplayFormatter\n"
        "get_ipython().display_formatter = DisplayFormatter()"
    )
    assert session.ok("7")["result"] == "7"


def test_callbacks_run_around_cells_from_when_they_are_registered(new_session):
    session = new_session()
    register = (
        "events = get_ipython().events\n"
        "events.register('pre_run_cell', lambda info: print('before', info.raw_cell))\n"
        "events.register('post_run_cell', lambda outcome: print('after', outcome.result))"
    )
    assert session.ok(register)["stdout"] == "after None\n"
    assert session.ok("1 + 2")["stdout"] == "before 1 + 2\nafter 3\n"


def test_the_same_warning_is_shown_in_each_cell(session):
    for _ in range(2):
        assert "careful" in session.ok("import warnings; warnings.warn('careful')")["stderr"]


def test_an_import_lists_none_of_the_systems_folders_again(session):
    session.ok(
        "import sys\nlisted = []\n"
        "sys.addaudithook(lambda event, args: event == 'os.listdir' and listed.append(args[0]))"
    )
    session.upload("mine.py", b"")
    assert session.ok("import colorsys, this, mine\nset(listed)")["result"] == "{'/home/user'}"
