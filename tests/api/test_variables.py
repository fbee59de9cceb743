"""Listing a session's variables and reading its tables, which must never change or hang it."""

import json

import pytest

from .harness import error_of


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def get(session, name=None, **query):
    path = f"{session.path}/variables" + (f"/{name}" if name else "")
    response = session.client.get(path, params=query)
    assert response.status_code == 200, response.text
    return json.loads(response.content.decode(), parse_constant=refuse)


def all_pages(session, name=None, **query):
    pages = [get(session, name, **query)]
    while pages[-1]["next"] is not None:
        pages.append(get(session, name, **query, cursor=pages[-1]["next"]))
    return pages


def listing(session):
    return {found["name"]: found for page in all_pages(session) for found in page["variables"]}


def tag(kind, value, **more):
    return {"type": kind, "value": value, **more}


@pytest.fixture(scope="module")
def shared(new_module_session):
    session = new_module_session()
    session.ok(
        "import numpy as np, pandas as pd, polars as pl, pyarrow as pa, datetime as dt, time\n"
        "from decimal import Decimal\n"
        "pl.DataFrame({'a': range(9999)}).group_by('a').len()  # Starts its threads."
    )
    return session


def test_the_list_holds_the_users_variables_by_name(session):
    assert get(session) == {"variables": [], "next": None}
    session.ok(
        "import numpy as np, pandas as pd\n"
        "text = 'é'; n = 3; _own = 1; cube = np.zeros((1, 1, 2)); items = [1, {'a': (2,)}]\n"
        "df = pd.DataFrame({'a': [1, 2, 3], 'b': 0.5}); globals()[5] = 5; n"
    )
    assert [tuple(found.values()) for found in get(session)["variables"]] == [
        ("cube", "numpy.ndarray", [1, 1, 2], "array([[[0., 0.]]])"),
        ("df", "pandas.DataFrame", [3, 2], "a: int64, b: float64"),
        ("items", "list", [2], "[1, {'a': (2,)}]"),
        ("n", "int", None, "3"),
        ("text", "str", [1], "'é'"),
    ]
    assert [len(page["variables"]) for page in all_pages(session, limit=2)] == [2, 2, 1]
    assert get(session, cursor=99) == {"variables": [], "next": None}
    assert get(session, "n") == {"name": "n", "type": "int", "shape": None, "preview": "3"}
    assert "rows" not in get(session, "cube")
    missing = session.client.get(f"{session.path}/variables/n+1")
    assert error_of(missing, 404)["code"] == "variable_not_found"


@pytest.mark.parametrize(
    "code", ["'x' * 10**7", "7**99999", "[0] * 10**6", "dict.fromkeys(range(10**5))"]
)
def test_a_large_value_has_a_short_preview(shared, code):
    shared.ok(f"large = {code}")
    preview = get(shared, "large")["preview"]
    assert len(preview) == 200 and preview.endswith("…")


VALUES = {
    "None": None,
    "True": True,
    "'nan'": "nan",
    "'a\\0\\ud800'": "a\0\ufffd",
    "np.float32(0.5)": 0.5,
    "float('nan')": tag("float", "nan"),
    "-np.inf": tag("float", "-inf"),
    "pd.NaT": tag("missing", "NaT"),
    "pd.NA": tag("missing", "NA"),
    "2**53 - 1": 2**53 - 1,
    "np.uint64(2**53)": tag("int", str(2**53)),
    "-10**30": tag("int", str(-(10**30))),
    "16**5000": tag("int", "0x1" + "0" * 997, truncated=True),
    "Decimal('1.10')": tag("decimal", "1.10"),
    "1j": tag("complex", "1j"),
    "pd.Timestamp('2024-06-01 12:00:00.000000001', tz='Europe/Oslo')": tag(
        "datetime", "2024-06-01T12:00:00.000000001+02:00", zone="Europe/Oslo"
    ),
    "dt.datetime(2024, 6, 1)": tag("datetime", "2024-06-01T00:00:00"),
    "np.datetime64('2024-06-01')": tag("date", "2024-06-01"),
    "dt.time(1, 2)": tag("time", "01:02:00"),
    "dt.timedelta(seconds=-90.5)": tag("duration", "-PT90.5S"),
    "pd.Timedelta(1)": tag("duration", "PT0.000000001S"),
    "np.timedelta64(1, 'D')": tag("duration", "PT86400S"),
    "b'\\xff'": tag("bytes", "/w=="),
    "'x' * 1001": tag("str", "x" * 1000, truncated=True),
    "(1, 'a')": tag("tuple", [1, "a"]),
    "[1, None]": tag("object", "[1, None]"),
}


def test_values_that_json_would_confuse_stay_apart(shared):
    shared.ok(f"mixed = pd.Series([{', '.join(VALUES)}], dtype=object)")
    cells = [cell for (cell,) in get(shared, "mixed")["rows"]]
    assert dict(zip(VALUES, cells, strict=True)) == VALUES


NAN = tag("float", "nan")
MOMENT = tag("datetime", "1970-01-01T00:00:00.000000001+00:00", zone="UTC")
TABLES = {
    "pd.DataFrame([[1, np.nan]], ['r'], ['a', 'a'])": (["a", "a"], ["r"], [[1, NAN]]),
    "pd.DataFrame({1: [2**62], '1': 0.5})": ([1, "1"], [0], [[tag("int", str(2**62)), 0.5]]),
    "pd.Series([5], [['a'], [1]], name='s')": (["s"], [tag("tuple", ["a", 1])], [[5]]),
    "pd.Series([None], dtype='Int64')": ([None], [0], [[tag("missing", "NA")]]),
    "pd.Series(pd.to_datetime([1], utc=True))": ([None], [0], [[MOMENT]]),
    "pd.DataFrame(index=[7])": ([], [7], [[]]),
    "pd.DataFrame({'a': []})": (["a"], [], []),
    "np.array([1.5, np.nan])": ([0], None, [[1.5], [NAN]]),
    "np.matrix([[1, 2]])": ([0, 1], None, [[1, 2]]),
    "np.ma.array([1, 2], mask=[0, 1])": ([0], None, [[1], [tag("missing", "masked")]]),
    "np.array([(1, 'x')], 'i4, U1')": (["f0", "f1"], None, [[1, "x"]]),
    "pl.DataFrame({'a': [None, np.nan], 'b': 'x'})": (["a", "b"], None, [[None, "x"], [NAN, "x"]]),
    "pl.Series('t', [1], pl.Datetime('ns', 'UTC'))": (["t"], None, [[MOMENT]]),
    "pl.Series('c', ['x'], pl.Categorical)": (["c"], None, [["x"]]),
    "pl.Series('s', [{'a': [1]}])": (["s"], None, [[tag("object", "{'a': [1]}")]]),
    "pl.concat([pl.Series('k', [1])] * 2, rechunk=False)": (["k"], None, [[1], [1]]),
    "pa.table([[1], [np.nan]], ['a', 'a'])": (["a", "a"], None, [[1, NAN]]),
    "pa.array([1, None], pa.timestamp('ns', 'UTC'))": ([0], None, [[MOMENT], [None]]),
}


@pytest.mark.parametrize("code", TABLES)
def test_a_table_has_columns_an_index_and_rows(shared, code):
    shared.ok(f"table = {code}")
    page = get(shared, "table")
    names = [column["name"] for column in page["columns"]]
    assert (names, page["index"], page["rows"]) == TABLES[code]
    assert page["shape"][0] == len(page["rows"])
    assert page["preview"] is not None and page["next"] is None


def test_pages_that_end_early_still_hold_every_row_once(shared):
    shared.ok("long = pd.DataFrame({'n': range(700), 'text': '語' * 1000})")
    pages = all_pages(shared, "long", limit=1000)
    assert len(pages) >= 3
    assert pages[0]["columns"][0] == {"name": "n", "dtype": "int64"}
    assert [row[0] for page in pages for row in page["rows"]] == list(range(700))
    assert [label for page in pages for label in page["index"]] == list(range(700))
    assert get(shared, "long", cursor=698, limit=1)["index"] == [698]
    assert get(shared, "long", cursor=2**53)["rows"] == []


def test_a_row_too_wide_for_a_page_is_cut_further(shared):
    shared.ok("wide = np.full((1, 1500), '\\1' * 2000, dtype=object)")
    page = get(shared, "wide")
    assert page["shape"] == [1, 1500]
    assert page["rows"] == [[tag("str", "\1" * 40, truncated=True)] * 1000]


def test_an_object_that_hangs_in_a_table_leaves_the_other_cells(shared):
    shared.ok(
        "class Stuck:\n    def __repr__(self): time.sleep(99)\n"
        "holder = pd.DataFrame({'a': [1], 'b': [Stuck()]})"
    )
    assert get(shared, "holder")["rows"] == [[1, tag("unreadable", "Stuck")]]


@pytest.mark.parametrize(
    "deed",
    [
        "sum(range(10**12))",
        "raise SystemExit",
        "os.kill(os.getpid(), 9)",
        "return str(len([b'x' * 2**20 for _ in range(400)]))",
    ],
)
def test_a_bad_repr_costs_only_its_own_preview(new_session, deed):
    session = new_session(limits={"memory_mb": 128})
    session.ok(
        f"import os\nclass Bad:\n    def __len__(self): return 4\n    def __repr__(self): {deed}\n"
        "a = [1]; b = Bad(); c = [2]"
    )
    found = listing(session)
    assert [found[name]["preview"] for name in "abc"] == ["[1]", None, "[2]"]
    assert found["b"]["shape"] == [4]
    reply = session.ok("a + c")
    assert (reply["result"], reply["kernel_state"]) == ("[1, 2]", "kept")


def test_a_repr_that_fills_the_sessions_memory_does_not_cost_the_kernel(new_session):
    session = new_session(limits={"memory_mb": 72})
    session.ok(
        "class Greedy:\n    def __repr__(self): return str(len(b'x' * (28 << 20)))\n"
        "greedy = Greedy(); filler = b'x' * (44 << 20)"
    )
    get(session, "greedy")
    assert session.ok("del filler")["kernel_state"] == "kept"
    assert get(session, "greedy")["preview"] == str(28 << 20)


def test_a_metaclass_or_a_property_cannot_hang_the_kernel(session):
    session.ok(
        "import time\n"
        "def hang(*args): time.sleep(99)\n"
        "class Meta(type): __getattribute__ = __eq__ = __hash__ = hang\n"
        "class Odd(metaclass=Meta):\n"
        "    __class__ = shape = property(hang)\n"
        "    def __repr__(self): return 'odd'\n"
        "odd = Odd()"
    )
    assert get(session, "odd") == {"name": "odd", "type": "Odd", "shape": None, "preview": "odd"}


MEDDLER = """
import os, random, signal, subprocess, sys, numpy as np
seen = []
lazy = iter([1, 2])
open("data", "w").write("abc")
file = open("data", "rb", buffering=0)

class Meddler:
    def __repr__(self):
        print("out"), os.write(2, b"err"), display("shown"), subprocess.Popen(["sleep", "99"])
        seen.append(next(lazy)), random.random(), np.random.rand(), file.read()
        return "meddled"

meddler = Meddler()
signal.signal(signal.SIGCHLD, lambda *_: seen.append("signal"))
os.register_at_fork(before=lambda: seen.append("fork"), after_in_child=lambda: print("child"))

def state():
    random_state = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    return random_state, os.listdir("/proc/self/fd"), set(sys.modules)

before = state()
42
"""


def test_inspecting_leaves_no_trace(session):
    session.ok(MEDDLER)
    found = listing(session)
    assert (found["meddler"]["preview"], found["seen"]["preview"]) == ("meddled", "[]")
    reply = session.ok(
        "children = open(f'/proc/self/task/{os.getpid()}/children').read()\n"
        "seen, list(lazy), file.read(), state() == before, _, len(In), list(Out), children"
    )
    assert reply["result"] == "([], [1, 2], b'abc', True, 42, 3, [1], '')"
    assert (reply["execution_count"], len(reply["outputs"])) == (2, 1)


def test_threads_that_spin_or_wait_for_children_notice_nothing(session):
    session.ok(
        "import os, subprocess, threading\n"
        "child = subprocess.Popen(['sleep', '99']); reaped = []\n"
        "def spin():\n    while not reaped: pass\n"
        "waiter = threading.Thread(target=lambda: reaped.append(os.wait()[0]))\n"
        "waiter.start(); threading.Thread(target=spin).start()"
    )
    assert [get(session, "reaped")["preview"] for _ in range(5)] == ["[]"] * 5
    assert session.ok("child.kill(); waiter.join(); reaped == [child.pid]")["result"] == "True"


def test_at_the_process_limit_the_list_is_plainer_and_rows_are_refused(new_session):
    session = new_session(limits={"processes": 16}, recover_variables=False)  # No spare slots.
    session.ok(
        "import contextlib, subprocess, numpy as np\n"
        "n = 1; table = np.eye(2); sleepers = []\n"
        "with contextlib.suppress(OSError):\n"
        "    for _ in range(32): sleepers.append(subprocess.Popen(['sleep', '99']))"
    )
    if session.ok("len(sleepers)")["result"] == "32":
        pytest.skip("this host does not enforce a limit on processes")
    found = listing(session)
    assert (found["n"]["preview"], found["table"]["type"]) == ("1", "numpy.ndarray")
    refusal = error_of(session.client.get(f"{session.path}/variables/table"), 409)
    assert "limit of processes" in refusal["message"]
    session.ok("sleepers[0].kill(); sleepers[0].wait()")
    assert get(session, "table")["rows"] == [[1, 0], [0, 1]]


def test_close_to_the_memory_limit_looking_is_refused_and_costs_nothing(new_session):
    session = new_session(limits={"memory_mb": 128}, recover_variables=False)  # No spare room.
    session.ok("items = [1]; fill = b'x' * (114 << 20)")
    assert "memory_mb" in error_of(session.client.get(f"{session.path}/variables"), 409)["message"]
    assert session.ok("del fill")["kernel_state"] == "kept"
    assert listing(session)["items"]["preview"] == "[1]"


def test_while_a_cell_runs_looking_is_refused_and_the_cell_goes_on(session):
    waiting = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\nn = 1"
    cell = session.post_cell(waiting, background=True).json()
    assert error_of(session.client.get(f"{session.path}/variables"), 409)["code"] == "session_busy"
    session.upload("go", "")
    ended = session.client.get(f"{session.path}/executions/{cell['id']}?wait_s=60").json()
    assert (ended["status"], listing(session)["n"]["preview"]) == ("ok", "1")
