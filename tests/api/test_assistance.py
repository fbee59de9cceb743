"""What an editor asks of the live kernel: completions and explanations."""

import pytest

from .harness import error_of

SETUP = """
import os
import pandas as pd
sales = pd.DataFrame({"region": ["north"], "unit price": [1.5]})
settings = {"colour": "red", 7: None}
größe = 1
def greet(name, *, loudly=False):
    "Says hello."
    return "the source"
os.makedirs("data files")
open("data files/2024.csv", "w").close()
for n in range(1500):
    open(f"data files/many{n}", "w").close()
with open("noisy.py", "w") as module:
    module.write("open('imported', 'w').close()\\ndef tidy(): pass")

calls = []
def note(what):
    calls.append(what)
    print(what)
class Meddling:
    def __dir__(self):
        note("dir")
        return ["meddled"]
    def __str__(self):
        note("str")
        return "meddled"
class Crashing:
    def __dir__(self): os.abort()
    def __str__(self): os.abort()
class Vast:
    def __dir__(self): return ["a" * 100_000] + [f"a{n}" for n in range(5000)]
def wordy(): pass
wordy.__doc__ = "word " * 1_000_000
meddling, crashing, vast = Meddling(), Crashing(), Vast()
"""


@pytest.fixture(scope="module")
def editor(new_module_session):
    session = new_module_session()
    session.ok(SETUP)
    return session


def ask(session, route, code, **fields):
    """`|` marks the cursor, which is otherwise at the end."""
    before, _, after = code.partition("|")
    body = {"code": before + after, "cursor": len(before), **fields}
    response = session.client.post(f"{session.path}/{route}", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def completed(session, code):
    """The code as each match would leave it, with that match's type."""
    answer = ask(session, "complete", code)
    code = code.replace("|", "")
    head, tail = code[: answer["start"]], code[answer["end"] :]
    return {head + match["text"] + tail: match["type"] for match in answer["matches"]}


@pytest.mark.parametrize(
    ("code", "expected", "kind"),
    [
        ("sal", "sales", "variable"),
        ("gre", "greet", "function"),
        ("whi", "while", "keyword"),
        ("print(sales.gro|, 1)", "print(sales.groupby, 1)", "function"),
        ("sales.reg", "sales.region", "property"),
        ("sales['un", "sales['unit price", "key"),
        ("sales['region'].str.upp", "sales['region'].str.upper", "function"),
        ("sales.head().reg", "sales.head().region", "property"),
        ('settings["c', 'settings["colour', "key"),
        ("greet('a', lou", "greet('a', loudly=", "param"),
        ("pd.read_csv(\n  '(',\n  na_v", "pd.read_csv(\n  '(',\n  na_values=", "param"),
        ("open('noi", "open('noisy.py", "path"),
        ("open('data files/20", "open('data files/2024.csv", "path"),
        ("open('a', \"data f", "open('a', \"data files/", "path"),
        ("!cat noi", "!cat noisy.py", "path"),
        ("f'{sales.reg", "f'{sales.region", "property"),
        ("%timei", "%timeit", "magic"),
        ("import os, skle", "import os, sklearn", "module"),
        ("from sklearn.linear_m", "from sklearn.linear_model", "module"),
        ("from sklearn.svm import LinearSVC|", "from sklearn.svm import LinearSVC", "variable"),
        ("from os import getcw", "from os import getcwd", "variable"),
        ("import numpy as np\r\nnp.linal", "import numpy as np\r\nnp.linalg", "module"),
        ("def f(amount):\n  return amo", "def f(amount):\n  return amount", "variable"),
        ("'😀😀'; grö| # é", "'😀😀'; größe # é", "variable"),
    ],
)
def test_completes(editor, code, expected, kind):
    assert completed(editor, code).get(expected) == kind


def test_a_long_import_above_is_no_obstacle(editor):
    names = ", ".join(["os"] * 60)
    code = f"import {names}\nfrom os import {names}\nsal"
    assert f"{code}es" in completed(editor, code)


def test_offers_only_what_belongs(editor):
    assert list(completed(editor, "tim")) == []
    assert list(completed(editor, "# sal")) == []
    assert "sales._repr_html_" not in completed(editor, "sales.")
    assert "sales._repr_html_" in completed(editor, "sales._")


def test_explains_the_call_that_the_cursor_is_in(editor):
    brief = ask(editor, "explain", "greet('a', |)")
    assert brief["found"]
    assert "greet(name, *, loudly=False)" in brief["text"]
    assert "Says hello." in brief["text"]
    assert "the source" not in brief["text"]
    assert "\x1b" not in brief["text"]
    assert "the source" in ask(editor, "explain", "greet", detail=1)["text"]
    assert "JSON" in ask(editor, "explain", "import json\njson.loads")["text"]
    assert ask(editor, "explain", "unheard_of") == {"found": False, "text": ""}


def test_asking_changes_nothing(editor):
    count = editor.ok("names = set(globals()) | {'names'}")["execution_count"]
    assert "meddling.meddled" in completed(editor, "meddling.me")
    assert "meddled" in ask(editor, "explain", "meddling")["text"]
    assert "from noisy import tidy" in completed(editor, "from noisy import ti")
    completed(editor, "import noisy, json\nopen('opened', 'w').wr")
    assert completed(editor, "crashing.") == {}
    assert not ask(editor, "explain", "crashing")["found"]

    after = editor.ok("calls, set(globals()) - names, sorted(os.listdir())")
    assert after["result"] == "([], set(), ['data files', 'noisy.py'])"
    assert (after["stdout"], after["kernel_state"]) == ("", "kept")
    assert after["execution_count"] == count + 1


def test_a_bash_kernel_does_not_answer_in_python(editor):
    kernel = editor.client.post(f"{editor.path}/kernels", json={"language": "bash"}).json()
    body = {"code": "pri", "kernel": kernel["id"]}
    assert (
        "Python"
        in error_of(editor.client.post(f"{editor.path}/complete", json=body), 400)["message"]
    )
    assert "print" in completed(editor, "pri")


def test_answers_are_bounded(editor):
    matches = completed(editor, "vast.a")
    assert 100 <= len(matches) <= 1000
    assert max(map(len, matches)) < 1000
    assert len(completed(editor, "open('data files/many")) == 1000
    assert 10_000 < len(ask(editor, "explain", "wordy")["text"]) <= 100_000
