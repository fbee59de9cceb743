"""Libraries that had started threads or processes still work after a rollback, time after time."""

import pytest

from .containment import value_of
from .harness import wait_until
from .rollback import crash

# A cell that sets something up, a cell that uses it, and the value of that.
USES = {
    "blas": ("ones = np.ones((400, 400))", "int((ones @ ones).sum())", 400**3),
    "scikit-learn": (
        "from sklearn.cluster import KMeans; points = np.repeat([[0.0], [8.0]], 2000, axis=0)",
        "sorted(KMeans(2).fit(points).cluster_centers_.round().ravel().tolist())",
        [0, 8],
    ),
    "pyarrow": (
        "import pyarrow as pa, pyarrow.parquet as pq; table = pa.table({'a': [0, 1] * 50000})",
        "pq.write_table(table, 't'); len(pq.read_table('t').group_by('a').aggregate([]))",
        2,
    ),
    "duckdb": (
        "import duckdb; db = duckdb.connect()\n"
        "for each in db, duckdb: each.execute('CREATE TABLE t AS FROM range(300000)')",
        """
for each in db, duckdb:
    each.execute("COPY t TO 't.parquet'")
with duckdb.connect() as other:
    read = other.execute("SELECT count(DISTINCT range) FROM 't.parquet'").fetchone()
read, duckdb.execute("SELECT count(*) FROM t").fetchone()""",
        ((300000,), (300000,)),
    ),
    "polars-imported": ("import polars as pl; frame = pl.DataFrame({'a': [1]})", "len(frame)", 1),
    "matplotlib": (
        "import io, matplotlib.pyplot as plt",
        "plt.title('t'); png = io.BytesIO(); plt.savefig(png); plt.close(); png.getvalue()[1:4]",
        b"PNG",
    ),
    "await": (
        """
import asyncio
questions, answers = asyncio.Queue(), asyncio.Queue()
async def serve():
    while True:
        answers.put_nowait(await asyncio.to_thread(abs, await questions.get()))
task = asyncio.create_task(serve())
await asyncio.sleep(0)""",
        "questions.put_nowait(-3); await answers.get()",
        3,
    ),
    "asyncio": ("import asyncio", "asyncio.run(asyncio.to_thread(abs, -3))", 3),
    "multiprocessing": (
        "import multiprocessing",
        "with multiprocessing.Pool(2) as pool: result = pool.map(abs, [-1, -2])\nresult",
        [1, 2],
    ),
    "forkserver": (
        "import multiprocessing; context = multiprocessing.get_context('forkserver')",
        "child = context.Process(target=int); child.start(); child.join(); child.exitcode",
        0,
    ),
    "executors": (
        "from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor",
        """
with ProcessPoolExecutor(2) as processes, ThreadPoolExecutor(2) as threads:
    futures = [processes.submit(abs, -1), threads.submit(abs, -2)]
[future.result() for future in futures]""",
        [1, 2],
    ),
    "joblib": (
        "from joblib import Parallel, delayed",
        "Parallel(n_jobs=2)(delayed(abs)(-n) for n in range(3))",
        [0, 1, 2],
    ),
    "tqdm": (
        "import io; from tqdm import tqdm; bar = tqdm(file=io.StringIO())",
        "bar.refresh(); sum(tqdm(range(4), file=io.StringIO()))",
        6,
    ),
    "logging": (
        "import logging; logging.basicConfig(filename='log'); log = logging.getLogger('mine')",
        "log.error(mark := os.urandom(8).hex()); open('log').read().count(mark)",
        1,
    ),
    "tempfile": (
        "import gc, tempfile; folder = tempfile.TemporaryDirectory()\n"
        "file = tempfile.NamedTemporaryFile(dir=folder.name)",
        "gc.collect(); os.path.exists(file.name), os.path.exists(tempfile.mkdtemp())",
        (True, True),
    ),
    "subprocess": (
        "import subprocess; subprocess.Popen(['sleep', '600']) and None",
        "child = subprocess.Popen('exit 3', shell=True); child.wait()",
        3,
    ),
}


@pytest.mark.parametrize("library", USES)
def test_it_carries_on_in_the_twin(session, library):
    setup, use, expected = USES[library]
    # No generator can be saved, so this one would be lost in a move to a fresh kernel.
    session.ok(f"import os, numpy as np\nwitness = (n for n in [1])\n{setup}")
    assert value_of(session, use) == expected
    for _ in range(2):
        assert crash(session, use) == []
        assert value_of(session, use) == expected


def test_polars_works_again_in_a_fresh_kernel(session):
    use = "frame.group_by('a').len().sort('a')['len'].to_list()"
    session.ok("import polars as pl; frame = pl.DataFrame({'a': [1, 1, 2]})")
    for _ in range(2):
        assert value_of(session, f"witness = (n for n in [1]); {use}") == [2, 1]
        assert crash(session, "frame = None") == ["witness"]
    assert value_of(session, use) == [2, 1]


def test_an_unknown_pool_of_threads_works_again_in_a_fresh_kernel(session):
    use = "int(scipy.fft.fft2(ones, workers=2).real.sum())"
    session.ok("import numpy as np, scipy.fft; ones = np.ones((512, 512))")
    session.ok(f"witness = (n for n in [1]); {use}")
    assert crash(session, "ones[:] = 0") == ["witness"]
    assert value_of(session, use) == 512 * 512


def test_a_lost_pools_workers_do_not_linger(session):
    session.ok("""
import concurrent.futures, os
executor = concurrent.futures.ProcessPoolExecutor(1)
worker = executor.submit(os.getpid).result()""")
    exists = "os.path.exists(f'/proc/{worker}')"
    assert value_of(session, exists)
    assert crash(session) == ["executor"]
    wait_until(lambda: not value_of(session, exists), "the worker has gone")


def test_the_fork_handler_of_a_library_that_a_cell_loaded_runs_in_the_twin(new_session):
    session = new_session()
    session.ok(
        "import ctypes; libc, loaded = ctypes.CDLL(None), ctypes.CDLL('libanl.so.1')\n"
        "libc.srand(1); draws = [libc.rand(), libc.rand()]; libc.srand(1)\n"
        "libc['__register_atfork'](None, None, libc.rand, None)"
    )
    crash(session)
    assert value_of(session, "draws.index(libc.rand())") == 1
