"""Arrays, tables, models and figures come back from a pause as they were, and in little memory."""

import pytest

from .saved import round_trip

# Each is a cell before the pause, and one after it. One session takes them all.
CASES = {
    "arrays of every layout": (
        """
def make_arrays():
    cube = np.arange(2400.0).reshape(10, 12, 20)
    return [
        cube.copy(), np.asfortranarray(cube), cube.transpose(1, 0, 2).copy('K'), np.array(5),
        np.zeros((0, 3)), np.arange(500).astype('M8[s]'), np.arange(300, dtype='>i4'),
        np.array(['ab', 'c']), np.array(['ab', 'c'], 'T'), np.array([1, 'a', None], object),
        np.ones(400, 'i1, f8'), np.rec.array([(1, 2.0)]), np.matrix([[1, 2]]),
        np.ndarray((300,), 'u1', bytearray(range(200)) * 3, strides=(2,)),
    ]
arrays = make_arrays()
frozen = np.arange(3); frozen.flags.writeable = False
masked, unmasked = np.ma.array(np.arange(500), mask=np.arange(500) % 2), np.ma.array([1, 2])
class Tagged(np.ndarray): pass
tagged = np.arange(3).view(Tagged); tagged.unit = 'm'
""",
        """
for got, made in zip(arrays, make_arrays(), strict=True):
    assert (type(got), got.dtype, got.tolist()) == (type(made), made.dtype, made.tolist())
    assert got.flags.writeable
assert arrays[1].flags.f_contiguous
assert arrays[2].strides == make_arrays()[2].strides and not frozen.flags.writeable
assert masked.sum() == 62250 and unmasked.mask is np.ma.nomask and tagged.unit == 'm'
""",
    ),
    "views": (
        """
grid = np.zeros((40, 50))
column, backwards, as_bytes = grid[:, 3], grid[::-1], {'v': grid.view('u1')}
windows = np.lib.stride_tricks.sliding_window_view(grid[0], 5)
things = np.array([1, 'a', None], object); last_things = things[1:]
""",
        """
column[0] = 7; last_things[0] = 'b'
assert grid[0, 3] == backwards[-1, 3] == windows[1, 2] == 7 and as_bytes['v'].any()
assert things[1] == 'b'
""",
    ),
    "a mapped file": (
        "mapped = np.memmap('mapped.bin', 'u1', 'w+', shape=4); mapped[0] = 1; tail = mapped[2:]",
        "tail[0] = 3; mapped.flush(); assert open('mapped.bin', 'rb').read() == b'\\1\\0\\3\\0'",
    ),
    "pandas": (
        """
def make_frame():
    n = np.arange(600)
    half = pd.DataFrame({
        'n': n, 'text': [f'row {i}' for i in n], 'kind': pd.Categorical(n % 3),
        'when': pd.date_range('2024', periods=600, tz='Europe/Oslo'),
        'maybe': pd.array([1, None] * 300, 'Int64'), 'thing': [[i] for i in n],
    })
    return pd.concat([half, half]).set_index(['kind', 'n'])
frame = make_frame(); empty = frame[:0]; grouped = frame.groupby('kind', observed=True)
""",
        """
pd.testing.assert_frame_equal(frame, make_frame())
pd.testing.assert_frame_equal(empty, make_frame()[:0])
assert grouped.size().tolist() == [400] * 3
frame.iloc[0, 0] = 'changed'
""",
    ),
    "pandas still copies on write": (
        """
source = pd.DataFrame({'a': np.arange(500), 'b': np.arange(500)})
renamed, series, index = source.rename(columns=str.upper), source['a'], pd.Index(source['b'])
lone = pd.Series(np.arange(500)); lone_index = pd.Index(lone)
""",
        """
assert np.shares_memory(source['a'].values, renamed['A'].values)
renamed.iloc[0, 0] = -1; series.iloc[1] = -2; source.iloc[2] = -3; lone.iloc[0] = -4
assert source['a'].tolist()[:3] == [0, 1, -3] and renamed['A'].tolist()[:3] == [-1, 1, 2]
assert series.tolist()[:3] == [0, -2, 2] and index[2] == 2 and lone_index[0] == 0
""",
    ),
    "pyarrow": (
        """
import pyarrow as pa
def make_table(): return pa.table({'n': range(900), 's': [str(i) for i in range(899)] + [None]})
table = make_table(); part = table.slice(5, 10)
""",
        """
assert table.equals(make_table()) and part.equals(make_table().slice(5, 10))
assert part['n'].chunk(0).buffers()[1].address == table['n'].chunk(0).buffers()[1].address
""",
    ),
    "a model": (
        """
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
X = np.random.rand(200, 3)
model = make_pipeline(FunctionTransformer(lambda x: x * 2), RandomForestRegressor(3))
predicted = model.fit(X, X[:, 0]).predict(X)
""",
        "assert (model.predict(X) == predicted).all()",
    ),
    "a workbook": (
        "import openpyxl; book = openpyxl.Workbook(); book.active['A1'] = 5",
        """
book.active.column_dimensions['B'].width = 3; book.save('book.xlsx')
assert openpyxl.load_workbook('book.xlsx').active['A1'].value == 5
""",
    ),
    "a figure": (
        """
import io, matplotlib.pyplot as plt
def picture():
    figure.savefig(png := io.BytesIO())
    return png.getvalue()
figure, axes = plt.subplots(figsize=(2, 2)); axes.plot([1, 3, 2]); drawn = picture()
""",
        "assert picture() == drawn and axes.figure is figure and not plt.get_fignums()",
    ),
}

POLARS = """
import datetime, polars as pl
def make(rows):
    n = pl.col('n')
    half = pl.select(n=pl.int_range(rows)).with_columns(
        text=n.cast(pl.String) + ' is longer than twelve bytes', constant=pl.lit('c'),
        kind=(n % 2).cast(pl.String).cast(pl.Categorical), wide=n.cast(pl.Int128),
        level=(n % 2).cast(pl.String).cast(pl.Enum(['0', '1'])), deep=pl.struct(pl.concat_list(n)),
        when=n.cast(pl.Datetime('ms', 'Europe/Oslo')), maybe=pl.when(n > 1).then(1.5), null=None,
    )
    return pl.concat([half, half], rechunk=False)
def make_all():
    small, large = make(3), make(300_000)
    plans = [frame.lazy().filter(pl.col('n') > 1) for frame in (small, large.select('n'))]
    return [make(0), small, large, small['text'], large['level'], small['level'], *plans]
tables = make_all()
objects = pl.Series('o', [datetime.timezone.utc], pl.Object)
"""
POLARS_CHECK = """
for got, made in zip(tables, make_all(), strict=True):
    assert type(got) is type(made)
    if isinstance(got, pl.LazyFrame): got, made = got.collect(), made.collect()
    got, made = pl.DataFrame(got), pl.DataFrame(made)
    assert got.schema == made.schema and got.equals(made)
assert objects.to_list() == [datetime.timezone.utc]
"""


@pytest.fixture(scope="module")
def resumed(server):
    """It has been paused twice, since what was restored must be fit to be saved again."""
    session = server.session()
    cells = (before for before, _ in CASES.values())
    assert round_trip(session, "import numpy as np, pandas as pd", *cells) == []
    assert round_trip(session) == []
    yield session
    session.delete()


@pytest.mark.parametrize("case", CASES)
def test_comes_back(resumed, case):
    resumed.ok(CASES[case][1])


def test_polars_is_saved_even_in_a_fork_that_has_none_of_its_threads(session):
    session.ok(POLARS)
    in_fork = """
import os
from warmcell_kernel.saves import saving
if os.fork() == 0:
    print(saving.save('/tmp/from-fork', 1 << 30, 0))
    os._exit(0)
os.wait()
"""
    assert session.ok(in_fork)["stdout"] == "{'lost': []}\n"
    assert round_trip(session) == []
    session.ok(POLARS_CHECK)


def test_a_session_near_its_memory_limit_pauses_and_resumes(new_session):
    """There is no room for a second copy of any one of these."""
    session = new_session(limits={"memory_mb": 400})
    cell = """
import numpy as np, pandas as pd, pyarrow as pa
size = 80 << 20
chunk = lambda: pa.repeat(pa.scalar('x' * 1000, pa.large_string()), size // 2000)
frame = pd.DataFrame({'when': np.ones(size // 8, 'M8[s]')}, copy=False)
lazy_copy = frame.rename(columns=str.upper)
texts = pd.Series(pd.arrays.ArrowStringArray(pa.chunked_array([chunk(), chunk()])), copy=False)
raw, mutable = b'r' * size, bytearray(b'm') * size
"""
    assert round_trip(session, cell) == []
    session.ok("""
assert frame['when'].iloc[-1] == lazy_copy['WHEN'].iloc[-1] == pd.Timestamp(1, unit='s')
assert texts.iloc[-1] == 'x' * 1000 and raw.count(b'r') == mutable.count(b'm') == size
""")


def test_one_array_may_take_most_of_the_memory(new_session):
    session = new_session(limits={"memory_mb": 256})
    assert round_trip(session, "import numpy as np; most = np.ones(200 << 20, 'u1')") == []
    session.ok("most[0] = 2; assert most.sum() == (200 << 20) + 1")
