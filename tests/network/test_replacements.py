"""Replacing a package that the template has loaded, which takes a cold kernel.

Each cold start costs a second or two, so a test asks much of one.
"""

import json

import pytest

from tests.api.containment import processes_of
from tests.api.harness import Server, error_of, finish, wait_until
from tests.api.lifecycle import fork, post, start_again
from tests.api.rollback import crash

from .conftest import PINS
from .index import Index
from .test_packages import command, failure, install

WARM_UP = "import random; random.seed(1); greeting = 'warm'; print('not for a cell')"

# All that should not depend on how the kernel was started.
SURROUNDINGS = """
def surroundings():
    import json, os, sys
    def denied(path):
        try:
            open(path, "w").close()
        except PermissionError:
            return True
    wanted = ("Name", "Uid", "Cap", "NoNewPrivs", "Seccomp", "SigBlk", "SigIgn", "Umask")
    print(json.dumps({
        "status": [line for line in open("/proc/self/status") if line.startswith(wanted)],
        "limits": [line for line in open("/proc/self/limits") if "resident" not in line],
        "priority": [os.nice(0), open("/proc/self/oom_score_adj").read()],
        "landlock": denied("/proc/self/comm"),
        "descriptors": os.listdir("/proc/self/fd"),
        "place": [os.getcwd(), os.getsid(0) == os.getpid(), sys.path],
        "environment": dict(os.environ),
        "warm_up": greeting,
    }))
surroundings()
"""
VERSIONS = "import os, tabulate; print(getattr(tabulate, 'VERSION', 'template'), os.getppid())"
FORKED, COLD = "template 0\n", "99 1\n"


@pytest.fixture(scope="module")
def index():
    with Index() as own:
        own.add("tabulate", "99")
        own.add("tiny")
        yield own


@pytest.fixture(scope="module")
def server(tmp_path_factory, index):
    folder = tmp_path_factory.mktemp("replacements")
    (folder / "warm_up.py").write_text(WARM_UP)
    (folder / "config").write_text("[template default]\npreload = tabulate\nwarm_up = warm_up.py\n")
    flags = ("--package-index", index.url("/simple"), "--pin-hosts", PINS, "--drain-s", 0)
    own = Server(folder, "--pool", 0, "--config", folder / "config", *flags)
    try:
        yield own.start()
    finally:
        finish(own)


def template_version(session, name):
    code = f"import importlib.metadata; print(importlib.metadata.version({name!r}))"
    return session.ok(code)["stdout"].strip()


def test_a_replacement_is_used_from_the_next_kernel_on(server):
    session = server.session(env={"GIVEN": "1"})
    original = template_version(session, "tabulate")
    install(session, "tiny")
    assert post(session, "restart").is_success
    assert session.ok(VERSIONS)["stdout"] == FORKED
    forked = json.loads(session.ok(SURROUNDINGS)["stdout"])

    assert "a kernel restart is needed" in install(session, "tabulate==99")["stdout"]
    cell = session.ok(VERSIONS)
    assert cell["stdout"] == FORKED and "Restart the kernel" in cell["stderr"]
    session.upload("pandas.py", b"raise SystemExit('the workspace was on the path')")
    assert post(session, "restart").is_success
    cell = session.ok(VERSIONS)
    assert (cell["stdout"], cell["stderr"]) == (COLD, "")
    assert json.loads(session.ok(SURROUNDINGS)["stdout"]) == forked
    session.ok("import random; assert random.random() != random.Random(1).random()")
    assert "fontlist" not in command(session, "find /tmp")["stdout"]

    check = f"{VERSIONS}; assert table.a.sum() == 3"
    session.ok("import pandas; table = pandas.DataFrame({'a': [1, 2]})")
    assert crash(session, "del table") == []
    assert session.ok(check)["stdout"] == COLD
    (child,) = fork(session)
    assert child.ok(check)["stdout"] == COLD
    session.delete()

    assert server.stop() == 0
    start_again(server, child)
    assert child.ok(check)["stdout"] == COLD

    assert "replaces 99" in install(child, f"tabulate=={original}")["stdout"]
    assert "Restart the kernel" in child.ok("")["stderr"]
    assert post(child, "pause").is_success
    assert child.ok(check)["stdout"] == FORKED
    child.delete()


@pytest.mark.parametrize(
    ("version", "code", "cause"),
    [
        ("98", "print('.' * 99999); raise ImportError('no good: é')", "(ImportError: no good: é)"),
        ("99", "import ctypes; ctypes.string_at(0)", "signal 11"),
    ],
)
def test_one_that_breaks_the_start_names_the_way_back(index, new_session, version, code, cause):
    index.add("numpy", version, {"numpy/__init__.py": code})
    session = new_session()
    way_back = f"numpy=={template_version(session, 'numpy')}"
    session.ok("import numpy; kept = numpy.arange(3)")
    install(session, f"numpy=={version}")
    assert post(session, "pause").is_success

    reply = session.run("kept")
    assert reply["status"] == "crashed"
    assert cause in reply["error"]["message"] and way_back in reply["error"]["message"]
    (child,) = fork(session)
    assert way_back in error_of(post(child, "restart"), 409)["message"]
    child.delete()
    assert command(session, "echo works")["stdout"] == "works\n"

    install(session, way_back)
    assert session.ok("print(kept)")["stdout"] == "[0 1 2]\n"


def test_a_start_that_fails_at_its_last_step_leaves_no_process(server, index, new_session):
    # Only the rehearsal, for which the kernel has a fork beside it, prints nothing.
    code = "import builtins, os; builtins.print = lambda *words, **_: words or os._exit(3)"
    index.add("tabulate", "98", {"tabulate/__init__.py": code})
    session = new_session()
    install(session, "tabulate==98")
    assert "status 3" in error_of(post(session, "restart"), 409)["message"]
    wait_until(lambda: len(processes_of(server, session)) == 1, "only init is left")


def test_what_is_preloaded_is_kept_if_other_versions_allow_it(index, new_session):
    session = new_session()
    index.add("modern", "1", requires=["tabulate"])
    index.add("modern", "2", requires=["tabulate>=99"])
    assert install(session, "modern")["stdout"] == "modern 1\n"
    assert "tabulate 99 replaces" in install(session, "modern>=2")["stdout"]


def test_what_is_preloaded_must_still_work_together(index, new_session):
    session = new_session()
    digest = index.add("cycler", "0.1")
    lock_file = f"cycler==0.1 --hash={digest}"
    assert "matplotlib" in install(session, "cycler==0.1", status="error")["stderr"]
    assert "kernels start with" in failure(session, lock_file=lock_file)

    lock_file += f"\nmatplotlib==0.1 --hash={index.add('matplotlib', '0.1')}"
    assert "matplotlib 0.1 replaces" in install(session, "cycler==0.1")["stdout"]
    assert "matplotlib 0.1 replaces" in install(new_session(), lock_file=lock_file)["stdout"]
