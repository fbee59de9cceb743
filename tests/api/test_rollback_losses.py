"""What a rollback cannot bring back is named, raises when it is used, and does no harm."""

import pytest

from .containment import value_of
from .rollback import crash, raised_by

PRELUDE = """
import concurrent.futures as futures, fcntl, gc, mmap, multiprocessing, os, queue, select, socket
import asyncio, sqlite3, subprocess, sys, threading, time
from multiprocessing import shared_memory
import numpy as np

def started(thread):
    thread.start()
    return thread

def held_by_a_thread(lock):
    held = threading.Event()
    started(threading.Thread(target=lambda: (lock.acquire(), held.set(), time.sleep(600))))
    held.wait()
    return lock

def used(executor):
    executor.submit(int).result()
    return executor

def locked(file):
    fcntl.flock(file, fcntl.LOCK_EX)
    return file

def elsewhere(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
"""

# How each is made, and a use of it.
DOOMED = {
    "popen": ("subprocess.Popen(['sleep', '600'])", "{}.poll()"),
    "async_process": ("await asyncio.create_subprocess_exec('sleep', '600')", "await {}.wait()"),
    "thread": ("started(threading.Thread(target=time.sleep, args=[600]))", "{}.join()"),
    "timer": ("started(threading.Timer(600, int))", "{}.is_alive()"),
    "lock": ("held_by_a_thread(threading.Lock())", "with {}: pass"),
    "rlock": ("held_by_a_thread(threading.RLock())", "{}.acquire()"),
    "thread_executor": ("used(futures.ThreadPoolExecutor())", "{}.submit(int)"),
    "future": ("futures.ThreadPoolExecutor().submit(time.sleep, 600)", "{}.result()"),
    "process_executor": ("used(futures.ProcessPoolExecutor(1))", "{}.submit(int)"),
    "pool": ("multiprocessing.Pool(1)", "{}.apply(int)"),
    "pool_result": ("multiprocessing.Pool(1).apply_async(time.sleep, [600])", "{}.get()"),
    "process": ("started(multiprocessing.Process(target=time.sleep, args=[600]))", "{}.join()"),
    "process_lock": ("multiprocessing.Lock()", "{}.acquire()"),
    "process_queue": ("multiprocessing.Queue()", "{}.put(1)"),
    "process_value": ("multiprocessing.Value('i')", "{}.value"),
    "raw_array": ("multiprocessing.RawArray('i', 3)", "{}[0]"),
    "proxy": ("multiprocessing.Manager().list()", "{}.append(1)"),
    "pipe_end": ("multiprocessing.Pipe()[0]", "{}.send(1)"),
    "pipe": ("open(os.pipe()[1], 'w')", "{}.write('x')"),
    "listener": ("socket.create_server(('127.0.0.1', 0))", "{}.accept()"),
    "epoll": ("select.epoll()", "{}.poll(0)"),
    "locked_file": ("locked(open('lock', 'w'))", "{}.write('x')"),
    "mapping": ("mmap.mmap(-1, 16)", "{}[0]"),
    "shared": ("shared_memory.SharedMemory(create=True, size=16)", "{}.buf"),
    "shared_array": ("np.ndarray(2, buffer=mmap.mmap(-1, 16))[1:]", "np.sum({})"),
    "connection": ("sqlite3.connect('db')", "{}.execute('SELECT 1')"),
    "cursor": ("sqlite3.connect('db').execute('SELECT 1')", "{}.fetchall()"),
}

SURVIVORS = """
finished = started(threading.Thread(target=int)); finished.join()
unstarted = multiprocessing.Process(target=int)
free_lock, jobs = threading.Lock(), queue.Queue()
started(threading.Thread(target=jobs.get)) and None
private = mmap.mmap(-1, 16, mmap.MAP_PRIVATE)
on_disk = np.memmap('array', mode='w+', shape=4)
in_memory = sqlite3.connect(':memory:')
in_memory.executescript('CREATE TABLE t(a); INSERT INTO t VALUES (1)')
"""
USE_SURVIVORS = """
unstarted.start(); unstarted.join(); jobs.put(5)
(finished.is_alive(), unstarted.exitcode, free_lock.acquire(), jobs.get(), private[0],
 int(on_disk[0]), in_memory.execute('SELECT * FROM t').fetchall())
"""


def test_a_variable_that_is_lost_goes_and_one_that_holds_it_stays(session):
    session.ok(PRELUDE)
    for name, (make, _) in DOOMED.items():
        session.ok(f"{name} = {make}; has_{name} = {{'data': [1], 'part': {name}}}")
    session.ok(SURVIVORS)

    lost = crash(session, "private[0] = on_disk[0] = 7; in_memory.execute('DELETE FROM t')")
    assert lost == sorted([*DOOMED, *(f"has_{name}" for name in DOOMED)])
    for name, (_, use) in DOOMED.items():
        assert raised_by(session, name) == "NameError"
        assert raised_by(session, use.format(f"has_{name}['part']")) == "RuntimeError", name
        assert value_of(session, f"has_{name}['data']") == [1]
    assert value_of(session, USE_SURVIVORS) == (False, 0, True, 5, 0, 7, [(1,)])
    assert crash(session) == []


def test_holders_of_every_shape_are_named_without_running_their_code(session):
    session.ok(f"""{PRELUDE}
calls = []
class Meta(type):
    def __hash__(cls): calls.append("hash"); return 0
class Spy(metaclass=Meta):
    def __getattribute__(self, name): calls.append(name); return object.__getattribute__(self, name)
    def __eq__(self, other): calls.append("eq")
class Slotted:
    __slots__ = ["part"]
def closure_over(part): return lambda: part
def make():
    part = sqlite3.connect("db")
    spy, slotted = Spy(), Slotted()
    spy.part = slotted.part = part
    return spy, slotted, closure_over(part), (part,), [[{{"a": [part]}}]], [*range(10**6), part]
spy, slotted, closure, in_tuple, deep, long = make()
alias = deep
many = [[n] for n in range(10**6)]
sys.in_a_module = subprocess.Popen(["sleep", "600"])
calls.clear()""")
    assert crash(session) == ["alias", "closure", "deep", "in_tuple", "long", "slotted", "spy"]
    assert value_of(session, "calls, len(many), len(long)") == ([], 10**6, 10**6 + 1)
    for part in "spy.part", "slotted.part", "closure()", "deep[0][0]['a'][0]", "long[-1]":
        assert raised_by(session, f"{part}.cursor()") == "RuntimeError"
    assert raised_by(session, "in_tuple[0].execute('SELECT 1')") == "ProgrammingError"
    assert raised_by(session, "sys.in_a_module.poll()") == "RuntimeError"


def test_a_holder_keeps_its_data_through_a_move_to_a_fresh_kernel(session):
    session.ok(f"""{PRELUDE}
import scipy.fft
scipy.fft.fft2(np.ones((512, 512)), workers=2)
holder = {{"data": [1], "part": socket.socket()}}
witness = (n for n in [1])""")
    assert crash(session) == ["holder", "witness"]
    assert value_of(session, "holder['data']") == [1]
    assert raised_by(session, "holder['part'].listen()") == "RuntimeError"


def test_files_carry_on_from_where_they_were_and_nothing_is_appended_twice(session):
    session.ok("""
reading = open("data", "wb+", 0); reading.write(b"abcdef"); reading.seek(1)
writing, flushed, untouched, doubled = open("w", "w"), *(open(name, "a") for name in "fud")
for file in writing, flushed, untouched, doubled:
    file.write("1")
flushed.flush()
del file""")
    doing = (
        "reading.read()\nfor file in writing, flushed, doubled: print(end='2', file=file, flush=1)"
    )
    assert crash(session, doing) == ["doubled"]
    session.ok("for file in writing, flushed, untouched: file.write('3'); file.close()")
    assert value_of(session, "import gc; gc.collect(); reading.read(2)") == b"bc"
    assert [session.download(name) for name in "wfud"] == [b"13", b"123", b"13", b"12"]


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_an_sqlite_file_keeps_every_commit_and_locks_again(session, journal):
    session.ok(f"""{PRELUDE}
witness = (n for n in [1])
def can_write_elsewhere():
    code = "import sqlite3; sqlite3.connect('db', timeout=0).execute('BEGIN IMMEDIATE')"
    return elsewhere(code).returncode == 0
db = sqlite3.connect("db")
db.executescript("PRAGMA journal_mode = {journal}; CREATE TABLE t(a); INSERT INTO t VALUES (1)")
db.execute("PRAGMA cache_size = 1")
db.execute("INSERT INTO t VALUES (2)") and None
kept = (db,)""")
    spill = "db.executemany('INSERT INTO t VALUES (?)', [['x' * 5000]] * 100)"
    assert crash(session, f"db.commit(); {spill}") == ["db", "kept"]

    files = "{name: open(name, 'rb').read() for name in os.listdir()}"
    assert value_of(session, f"was = {files}; kept[0].close(); gc.collect(); was == {files}")
    session.ok("db = sqlite3.connect('db'); db.execute('INSERT INTO t VALUES (3)') and None")
    assert value_of(session, "can_write_elsewhere()") is False
    assert value_of(session, "db.commit(); can_write_elsewhere()") is True
    read = "import sqlite3; print(*sqlite3.connect('db').execute('SELECT a FROM t'))"
    assert value_of(session, f"elsewhere({read!r}).stdout") == "(1,) (2,) (3,)\n"


def test_an_sqlite_database_in_memory_is_lost_if_it_has_a_file_attached(session):
    session.ok("""
import sqlite3
plain, copy, attached = (sqlite3.connect(":memory:") for _ in range(3))
plain.execute("CREATE TABLE t(a)")
copy.deserialize(plain.serialize())
attached.executescript("ATTACH 'db' AS other; CREATE TABLE other.t(a)") and None""")
    assert crash(session) == ["attached"]
    assert value_of(session, "copy.execute('SELECT count(*) FROM t').fetchone()") == (0,)


def test_a_duckdb_file_keeps_every_commit_and_locks_again(session):
    session.ok(f"""{PRELUDE}
import duckdb
witness = (n for n in [1])
def can_open_elsewhere():
    return elsewhere("import duckdb; duckdb.connect('db')").returncode == 0
db, in_memory = duckdb.connect("db"), duckdb.connect()
for each in db, in_memory:
    each.execute("CREATE TABLE t AS SELECT 1 AS a")
rows = db.table("t")
in_memory.execute("SELECT sum(range) FROM range(10)") and None""")
    doing = "for each in db, in_memory: each.execute('INSERT INTO t VALUES (2)')"
    assert crash(session, doing) == ["db", "rows"]
    assert value_of(session, "in_memory.fetchall()") == [(45,)]
    assert value_of(session, "in_memory.execute('FROM t').fetchall()") == [(1,)]

    session.ok("db = duckdb.connect('db'); db.execute('INSERT INTO t VALUES (3)')")
    assert value_of(session, "can_open_elsewhere()") is False
    assert value_of(session, "db.close(); can_open_elsewhere()") is True
    assert value_of(session, "duckdb.connect('db').sql('FROM t').fetchall()") == [(1,), (2,), (3,)]


def test_dropping_what_was_lost_ends_no_process(session):
    session.ok(f"{PRELUDE}\nchild = subprocess.Popen(['sleep', '600']); pid = child.pid")
    assert crash(session) == ["child"]
    assert (
        value_of(session, "gc.collect(); open(f'/proc/{pid}/cmdline').read()") == "sleep\x00600\0"
    )


def test_a_task_that_waited_for_a_socket_or_a_thread_fails_instead_of_hanging(session):
    session.ok("""
import asyncio, socket, time
async def read():
    near, far = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=near)
    await reader.read()
tasks = [asyncio.create_task(read()), asyncio.create_task(asyncio.to_thread(time.sleep, 600))]
for _ in range(9):
    await asyncio.sleep(0)""")
    assert crash(session) == ["tasks"]
    errors = "await asyncio.gather(*tasks, return_exceptions=True)"
    assert value_of(session, f"[isinstance(error, Exception) for error in {errors}]") == [True] * 2


def test_an_import_that_a_lost_thread_had_begun_can_be_done_again(session):
    session.upload("slow.py", b"import __main__ as cell\ncell.begun.set()\ncell.go.wait()\nx = 1")
    session.ok("""
import threading
begun, go = threading.Event(), threading.Event()
threading.Thread(target=__import__, args=["slow"]).start()
begun.wait()""")
    assert crash(session) == []
    assert value_of(session, "go.set(); import slow; slow.x") == 1


def test_a_thread_that_was_busy_in_c_costs_no_data(session):
    session.ok("""
import hashlib, threading
data = [1]
thread = threading.Thread(target=hashlib.pbkdf2_hmac, args=["sha256", b"", b"", 10**9])
thread.start()""")
    assert crash(session, "data.clear()") == ["thread"]
    assert value_of(session, "data") == [1]
