"""A variable that cannot be saved or loaded is named, and costs no other."""

from .saved import pause, resume, round_trip

# Has the hang that follows noticed at once, rather than after seconds.
IMPATIENT = (
    "vars(sys.modules['warmcell_kernel.saves.watchdog'])"
    ".update(_idle_ticks=10**6, _module_count=len(sys.modules))"
)

SHARING = """
import numpy as np
class Harmless: pass
shared, dtype = [Harmless()], np.dtype([('field', 'i4')])
def with_shared(bad): return [bad, 'a shared string', shared, dtype]
before = {'shared': shared}
"""
AFTER = "after = [Harmless(), 'a shared string', shared, np.zeros(1, dtype)]"
STILL_SHARED = """
assert before['shared'] is shared is after[2] and type(after[0]) is type(shared[0]) is Harmless
assert after[1] == 'a shared string' and after[3].dtype == dtype
"""


def assert_only_lost(session, lost, expected):
    assert lost == sorted(expected)
    session.ok(f"assert not globals().keys() & {set(expected)}")
    session.ok(STILL_SHARED)


def test_what_cannot_be_saved(session):
    bad = {
        "generator": "(x for x in [1])",
        "lock": "threading.Lock()",
        "listener": "socket.socket()",
        "database": "sqlite3.connect(':memory:')",
        "text_file": "open('/etc/passwd')",
        "binary_file": "open('out', 'wb')",
        "pipe": "multiprocessing.Pipe()[0]",
        "process": "subprocess.Popen('true')",
        "window": "memoryview(bytearray(1))",
        "raises": "Reduces(lambda: 1 / 0)",
        "exits": "Reduces(sys.exit)",
        "interrupts": "Reduces(lambda: signal.default_int_handler(2, None))",
        "spins": "Reduces(spin)",
        "sleeps": "Reduces(sleep)",
        "too_deep": "functools.reduce(lambda inner, _: [inner], range(20_000), [])",
        "fails_late": "[*map(str, range(100_000)), threading.Lock()]",
    }
    tools = f"""
import functools, multiprocessing, signal, socket, sqlite3, subprocess, sys, threading, time
class Reduces:
    def __init__(self, how): self.how = how
    def __reduce__(self): return self.how()
def spin():
    {IMPATIENT}
    while True:
        try: sum(range(100))
        except Exception: pass
def sleep():
    {IMPATIENT}
    time.sleep(1000)
"""
    cells = [f"{name} = with_shared({value})" for name, value in bad.items()]
    more = "alias = lock; holder = [fails_late]; large = [fails_late[0][:-1], shared]"
    lost = round_trip(session, SHARING, tools, "\n".join(cells), more, AFTER)
    assert_only_lost(session, lost, [*bad, "alias", "holder"])
    session.ok("assert large[0][-1] == '99999' and large[1] is shared")


def test_more_crashes_while_saving_than_there_are_attempts(session):
    cell = """
import ctypes
class Crashes:
    def __reduce__(self): ctypes.string_at(0)
a, b, c, d, e = (with_shared(Crashes()) for _ in range(5))
"""
    assert_only_lost(session, round_trip(session, SHARING, cell, AFTER), "abcde")


def test_what_cannot_be_loaded(session):
    session.upload("goes.py", b"class Gone: pass")
    session.upload("changes.py", b"class Renamed: pass")
    cell = f"""
import ctypes, goes, changes, sys, time
class Loads:
    def __init__(self, how): self.how = how
    def __setstate__(self, state): state['how']()
def sleep():
    {IMPATIENT}
    time.sleep(1000)
gone, renamed = with_shared(goes.Gone()), with_shared(changes.Renamed())
hangs = with_shared(Loads(sleep))
parent = Harmless()
parent.child, parent.bad, parent.good = Harmless(), Loads(lambda: 1 / 0), [np.arange(500), {{}}]
parent.child.parent = parent
child, good, part = parent.child, parent.good, parent.good[1]
a, b, c, d, e = (with_shared(Loads(lambda: ctypes.string_at(0))) for _ in range(5))
"""
    for code in SHARING, cell, AFTER:
        session.ok(code)
    assert pause(session) == []
    session.upload("changes.py", b"class AnotherName: pass")
    assert session.client.delete(session.file_url("goes.py")).status_code == 204

    expected = ["goes", "gone", "renamed", "hangs", "parent", "child", *"abcde"]
    assert_only_lost(session, resume(session), expected)
    session.ok("assert good[0].sum() == 124750 and good[1] is part and changes.AnotherName")


def test_code_of_another_python_is_never_run(session):
    cell = """
class WithMethod:
    def method(self): pass
instance = WithMethod()
import importlib.util
importlib.util.MAGIC_NUMBER = b'\\0\\0\\r\\n'
"""
    for code in SHARING, cell, AFTER:
        session.ok(code)
    assert pause(session) == []
    assert_only_lost(session, resume(session), ["WithMethod", "instance", "with_shared"])


def test_random_graphs_lose_exactly_the_variables_that_reach_a_bad_object(session):
    """Any object may be shared with any other, in cycles too."""
    cell = """
import random
class Node: pass
class Bad:
    def __reduce__(self): return int, ('not a number',)
def parts(x):
    if callable(x): return [x.__closure__[0].cell_contents]
    if isinstance(x, Node): return list(vars(x).values())
    return list(x.values()) if isinstance(x, dict) else x if isinstance(x, list | tuple) else []
def reach(*roots):
    found, pending = {}, list(roots)
    for x in pending:
        if id(x) not in found:
            found[id(x)] = x
            pending += parts(x)
    return list(found.values())
def shape(*roots):
    found = reach(*roots)
    number = {id(x): n for n, x in enumerate(found)}
    return [(type(x).__name__, [number[id(part)] for part in parts(x)]) for x in found]
def build(seed):
    rng = random.Random(seed)
    holders = [rng.choice([list, dict, Node])() for _ in range(12)]
    pool = [*holders, Bad(), Bad(), f'text {seed}']
    for _ in range(5):
        pool.append((*rng.sample(pool, rng.randint(1, 4)),))
        pool.append((lambda held: lambda: held)(rng.choice(pool)))
    for key in range(20):
        holder, part = rng.choice(holders), rng.choice(pool)
        if isinstance(holder, list): holder.append(part)
        else: getattr(holder, '__dict__', holder)[f'k{key}'] = part
    return {f'v{seed}_{n}': x for n, x in enumerate(rng.sample(pool, 10))}
for seed in range(60): globals().update(build(seed))
"""
    session.ok(cell)
    assert pause(session) == []
    lost = resume(session)
    assert 100 < len(lost) < 500
    session.ok(f"""
lost = {lost}
for seed in range(60):
    made = build(seed)
    good = [name for name, x in made.items() if Bad not in map(type, reach(x))]
    assert good == [name for name in made if name not in lost], seed
    assert shape(*map(made.get, good)) == shape(*map(globals().get, good)), seed
""")
