"""What comes back after a pause: variables, definitions, imports and settings."""

import pytest

from .saved import pause, round_trip

# Each is a cell before the pause, and one after it. One session takes them all.
CASES = {
    "plain values": (
        "number, _private, text, nothing = 10**30, {1.5, b'x'}, 'é\\ud800', None",
        "assert (number, _private, text, nothing) == (10**30, {1.5, b'x'}, 'é\\ud800', None)",
    ),
    "shared objects and cycles": (
        "a = [1]; b = a; d = {'x': a}; a.append(d); pair = (a, [d]); everything = globals()",
        """
assert b is a and d['x'] is a and a[1] is d and pair[1][0] is d
assert everything is globals()
""",
    ),
    "functions see the live globals": (
        """
rate = 2
def helper(x): return x * rate
def total(x, /, extra=1, *, more=2) -> int:
    "Adds."
    global calls
    calls = 1
    return helper(x) + extra + more
def factorial(n): return n * factorial(n - 1) if n else 1
async def later(): return rate
""",
        """
assert total(1) == 5 and calls == 1 and factorial(5) == 120
rate = 10
assert total(1) == 13 and await later() == 10
helper = lambda x: 0
assert total(1) == 3
assert (total.__doc__, total.__annotations__) == ('Adds.', {'return': int})
""",
    ),
    "closures share their cells": (
        """
def counter():
    n = 0
    def step():
        nonlocal n
        n += 1
        return step
    return step, lambda: n
step, peek = counter()
step()
""",
        "assert step() is step and peek() == 2",
    ),
    "decorators": (
        """
import contextlib, functools
@functools.lru_cache(maxsize=7, typed=True)
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
@contextlib.contextmanager
def managed(): yield 4
@functools.singledispatch
def describe(x): return 'thing'
@describe.register
def _(x: int): return 'int'
describe(1)
partial = functools.partial(fib, 10)
""",
        """
assert fib(80) == 23416728348467685 and partial() == 55 and partial.func is fib
assert fib.cache_parameters() == {'maxsize': 7, 'typed': True}
with managed() as four: assert four == 4
describe.register(str, lambda x: 'str')
assert [describe(x) for x in (1, '', 1.5)] == ['int', 'str', 'thing']
""",
    ),
    "classes": (
        """
import abc, functools
class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...
    def name(self): return 'shape'
class Square(Shape):
    class Corner: pass
    def __init__(self, side): self.side = side
    def area(self): return self.side ** 2
    def name(self): return 'square ' + super().name()
    @property
    def double(self): return self.side * 2
    @functools.cached_property
    def cached(self): return [self.side]
    @classmethod
    def unit(cls): return cls(1)
class Slim:
    __slots__ = ('x', '__y')
    def __init__(self): self.x, self.__y = 1, 2
    def y(self): return self.__y
square, slim, method = Square(3), Slim(), Square(4).area
""",
        """
assert type(square) is Square and isinstance(square, Shape) and method() == 16
assert (square.name(), square.double, Square.unit().side) == ('square shape', 6, 1)
assert square.cached is square.cached and Square.Corner.__qualname__ == 'Square.Corner'
assert Shape.__abstractmethods__ == {'area'}
assert (slim.x, slim.y()) == (1, 2) and not hasattr(slim, '__dict__')
""",
    ),
    "class hooks do not run again": (
        """
born = []
class Meta(type):
    def __new__(meta, name, bases, body, **options):
        born.append(body['tag'])
        return super().__new__(meta, name, bases, body, **options)
class Plugin(metaclass=Meta):
    tag = 'base'
    def __init_subclass__(cls, *, key): born.append(key)
class First(Plugin, key=1): tag = 'first'
""",
        """
class Second(Plugin, key=2): tag = 'second'
assert born == ['base', 'first', 1, 'second', 2] and type(First) is Meta
""",
    ),
    "dataclasses and named tuples": (
        """
import collections, dataclasses, typing
@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: int
    tags: tuple = dataclasses.field(default_factory=tuple)
Pair = collections.namedtuple('Pair', 'left right', defaults=[0])
class Row(typing.NamedTuple):
    id: int
points, twosome, row = {Point(1): 'a'}, Pair(1), Row(5)
""",
        """
assert points[Point(1)] == 'a' and dataclasses.asdict(Point(2)) == {'x': 2, 'tags': ()}
assert dataclasses.fields(Point)[0].default is dataclasses.MISSING
assert twosome._replace(right=2) == Pair(1, 2) and type(row) is Row and row.id == 5
""",
    ),
    "enums": (
        """
import enum
class Planet(enum.Enum):
    EARTH = (6, 7)
    HOME = (6, 7)
    def __init__(self, mass, radius): self.mass = mass
    def heavy(self): return self.mass > 5
    @classmethod
    def _missing_(cls, value): return cls.EARTH
class Mode(enum.IntFlag):
    R = 1; W = 2; RW = 3
class Word(enum.StrEnum):
    YES = enum.auto()
class Code(int, enum.Enum):
    def __new__(cls, number, label):
        member = int.__new__(cls, number)
        member._value_, member.label = label, label.upper()
        return member
    OK = 200, 'ok'
chosen = {Planet.EARTH: Mode.R | Mode.W, Word.YES: Code.OK}
""",
        """
assert chosen[Planet.HOME] is Mode.RW and Planet.EARTH.heavy() and Planet(0) is Planet.EARTH
assert list(Mode) == [1, 2] and Mode(9) == 9 and f'{Word.YES}' == 'yes'
assert chosen['yes'] is Code('ok') and (Code.OK + 1, Code.OK.label) == (201, 'OK')
assert repr(Planet.HOME) == '<Planet.EARTH: (6, 7)>' and Planet.__module__ == '__main__'
""",
    ),
    "typing": (
        """
import typing
T = typing.TypeVar('T')
UserId = typing.NewType('UserId', int)
class Box(typing.Generic[T]): pass
class Movie(typing.TypedDict):
    title: str
@typing.runtime_checkable
class Sized(typing.Protocol):
    def __len__(self) -> int: ...
box = Box[int]()
""",
        """
assert Box.__parameters__ == (T,) and isinstance(box, Box) and UserId(3) == 3
assert Movie.__required_keys__ == {'title'} and isinstance([], Sized) and not isinstance(1, Sized)
""",
    ),
    "objects that plain pickle gets wrong": (
        """
import weakref
class Refused(Exception):
    def __init__(self, who):
        super().__init__(f'{who} was refused')
        self.who = who
class Wrapper:
    def __init__(self, inner): self.inner = inner
    def __getattr__(self, name): return getattr(self.inner, name)
refused, wrapper, table = Refused('Ann'), Wrapper('abc'), {'k': 1}
keys, weak = table.keys(), weakref.ref(wrapper)
with open('note.txt', 'w') as closed: pass
""",
        """
assert (str(refused), refused.who, wrapper.upper()) == ('Ann was refused', 'Ann', 'ABC')
table['l'] = 2
assert list(keys) == ['k', 'l'] and weak() is wrapper
assert closed.closed and closed.name == 'note.txt'
""",
    ),
    "subclasses of containers": (
        """
import collections
class Recent(collections.OrderedDict):
    def __init__(self, most): self.most = most
    def __setitem__(self, key, value):
        super().__setitem__(key, value)
        if len(self) > self.most: self.popitem(last=False)
class Doubling(list):
    def append(self, x): super().append(x * 2)
    def extend(self, xs): super().extend(x * 2 for x in xs)
class Bunch(dict):
    def __init__(self): self.__dict__ = self
class Tally(collections.defaultdict):
    def __init__(self, title): super().__init__(int); self.title = title
recent, doubling, bunch, tally = Recent(2), Doubling([1]), Bunch(), Tally('t')
recent['a'] = recent['b'] = bunch.x = tally['n'] = 1
""",
        """
recent['c'] = bunch.y = 2
assert list(recent) == ['b', 'c'] and doubling == [1] and bunch == {'x': 1, 'y': 2}
assert (tally.title, tally['n'], tally['new']) == ('t', 1, 0)
""",
    ),
    "loading may use a later variable": (
        """
class Scaled:
    def __getstate__(self): return 2
    def __setstate__(self, state): self.value = state * defined_later
scaled = Scaled()
defined_later = 21
""",
        "assert scaled.value == 42",
    ),
    "a long chain": (
        "chain = None\nfor link in range(1500): chain = [chain]",
        "for link in range(1500): (chain,) = chain\nassert chain is None",
    ),
    "imports": (
        "import xml.dom.minidom, os.path as osp, numpy as np\nfrom fractions import Fraction as F",
        """
assert xml.dom.minidom.parseString('<a/>').firstChild.tagName == 'a'
assert osp.basename('a/b') == 'b' and F(1, 2) == 0.5 and np is __import__('numpy')
""",
    ),
    "names imported from a library are still the library's": (
        """
from os import environ, system
from sys import path, stdout
from random import choice
from numpy.random import rand
from matplotlib import rcParams
ipython = get_ipython()
""",
        """
import os, sys, random, matplotlib, numpy
assert environ is os.environ and system is os.system and path is sys.path and stdout is sys.stdout
assert choice.__self__ is random.choice.__self__ and rand.__self__ is numpy.random.rand.__self__
assert rcParams is matplotlib.rcParams and ipython is get_ipython()
""",
    ),
}


@pytest.fixture(scope="module")
def resumed(server):
    """It has been paused twice, since what was restored must be fit to be saved again."""
    session = server.session()
    assert round_trip(session, *(before for before, _ in CASES.values())) == []
    assert round_trip(session) == []
    yield session
    session.delete()


@pytest.mark.parametrize("case", CASES)
def test_comes_back(resumed, case):
    resumed.ok(CASES[case][1])


def test_earlier_cells_keep_their_source_and_the_count_goes_on(session):
    source = "def divide(x):\n    return x / 0\n"
    round_trip(session, "import inspect", source, "class Thing:\n    size = 1\n")

    pause(session)
    assert session.client.get(f"{session.path}/variables").status_code == 200  # Resumes it.
    pause(session)

    reply = session.run("divide(1)")
    assert reply["execution_count"] == 5
    assert '"<cell 2>", line 2, in divide\n    return x / 0' in reply["error"]["traceback"]
    printed = session.ok("print(inspect.getsource(divide) + inspect.getsource(Thing), end='')")
    assert printed["stdout"] == source + "class Thing:\n    size = 1\n"


def test_modules_of_the_workspace_and_the_working_folder(session):
    session.upload("near.py", b"class Near: pass")
    session.upload("lib/far/__init__.py", b"")
    session.upload("lib/far/part.py", b"VALUE = 7")
    session.upload("lib/unused.py", b"VALUE = 8")
    cell = """
import os, sys, near
sys.path.append('/home/user/lib')
import far.part
thing = near.Near()
os.chdir('lib/far')
"""
    assert round_trip(session, cell) == []
    session.ok("""
import unused
assert os.getcwd() == '/home/user/lib/far' and type(thing) is near.Near
assert (far.part.VALUE, unused.VALUE) == (7, 8)
""")


def test_changes_to_the_environment(new_session):
    session = new_session(env={"KEPT": "1", "CHANGED": "1", "REMOVED": "1"})
    session.ok("import os", env={"FOR_ONE_CELL": "1"})
    round_trip(session, "os.environ.update(CHANGED='2', ADDED='2'); del os.environ['REMOVED']")
    round_trip(session)
    reply = session.ok("!echo $KEPT,$CHANGED,$ADDED,$REMOVED,$FOR_ONE_CELL")
    assert reply["stdout"].strip() == "1,2,2,,"


def test_a_forked_child_s_own_environment_wins(new_session):
    parent = new_session(env={"WHO": "parent"})
    parent.ok("import os; os.environ.update(WHO='cell', OTHER='cell', NEW='cell')")
    response = parent.client.post(f"{parent.path}/fork", json={"env": {"WHO": "a", "NEW": "b"}})
    assert response.status_code == 201, response.text
    child = type(parent)(parent.client, response.json()["sessions"][0])
    try:
        assert child.ok("!echo $WHO,$OTHER,$NEW")["stdout"].strip() == "a,cell,b"
    finally:
        child.delete()


def test_random_numbers_go_on_where_they_were(session):
    start = """
import random, numpy as np
random.seed(1); np.random.seed(2); generator = np.random.default_rng(3)
def draw(): return random.gauss(), np.random.randn(), generator.random()
draw()
"""
    session.ok(start)
    expected = session.ok("draw()")["result"]
    round_trip(session, start)
    assert session.ok("draw()")["result"] == expected


def test_settings_of_libraries(session):
    cell = """
from __future__ import annotations
import decimal, logging, sys, warnings, matplotlib.pyplot as plt, numpy as np, pandas as pd
pd.set_option('display.float_format', lambda x: f'<{x:.1f}>')
plt.rcParams['font.sans-serif'].insert(0, 'Mine')
plt.rcParams['figure.dpi'] = 37
np.set_printoptions(precision=2)
np.seterr(divide='raise')
decimal.getcontext().prec = 5
sys.setrecursionlimit(2345)
warnings.filterwarnings('ignore', 'hush')
logging.basicConfig(level=logging.INFO, format='[%(message)s]', stream=sys.stdout)
"""
    assert round_trip(session, cell) == []
    reply = session.ok("""
def lazy(x: Undefined): pass
assert '<0.3>' in repr(pd.Series([1 / 3])) and str(np.array([1 / 3])) == '[0.33]'
assert (plt.rcParams['figure.dpi'], plt.rcParams['font.sans-serif'][0]) == (37, 'Mine')
assert np.geterr()['divide'] == 'raise' and sys.getrecursionlimit() == 2345
assert str(decimal.Decimal(1) / 3) == '0.33333'
warnings.warn('hush'); warnings.warn('loud'); logging.info('logged')
""")
    assert reply["stdout"] == "[logged]\n"
    assert "Warning: loud" in reply["stderr"] and "Warning: hush" not in reply["stderr"]
