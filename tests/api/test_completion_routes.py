"""POST /complete and POST /explain. What the kernel makes of a question is tested elsewhere."""

import pytest

from .containment import refusal
from .executions import cancel, history, json_of, printed, submit_cell
from .lifecycle import post

ROUTES = ["complete", "explain"]


@pytest.fixture(scope="module")
def session(new_module_session):
    session = new_module_session()
    session.ok('größe = 1\ndef double(n):\n    "Twice as much."\n    return n + n')
    return session


def matches(session, code, **fields):
    found = json_of(post(session, "complete", code=code, **fields))
    return [match["text"] for match in found["matches"]], found["start"], found["end"]


def test_the_cursor_counts_code_points_and_is_at_the_end_unless_given(session):
    assert matches(session, "'😀', grö") == (["größe"], 5, 8)
    assert matches(session, "'😀', grö, doub", cursor=8) == (["größe"], 5, 8)


def test_more_detail_gives_the_source(session):
    brief, whole = (json_of(post(session, "explain", code="double(", detail=n)) for n in (None, 1))
    assert brief["found"] and "Twice as much." in brief["text"] and "n + n" not in brief["text"]
    assert "n + n" in whole["text"]
    assert json_of(post(session, "explain", code="unknown")) == {"found": False, "text": ""}


def test_the_kernel_that_is_named_answers(session):
    other = json_of(post(session, "kernels"), 201)["id"]
    session.ok("grönland = 1", kernel=other)
    assert matches(session, "grö", kernel=other)[0] == ["grönland"]
    refusal(post(session, "complete", code="", kernel="gone"), 404, "kernel_not_found")


@pytest.mark.parametrize("route", ROUTES)
def test_a_question_is_in_no_history_and_can_be_repeated(session, route):
    before = history(session)
    first, second = (json_of(post(session, route, key=route, code="double")) for _ in range(2))
    assert first == second
    assert history(session) == before


@pytest.mark.parametrize("route", ROUTES)
def test_a_running_cell_is_neither_waited_for_nor_disturbed(session, route):
    cell = submit_cell(session, "import time; print(1); time.sleep(600)")
    printed(session, cell)
    refusal(post(session, route, code="double"), 409, "session_busy")
    assert history(session)[-1]["status"] == "running"
    cancel(session, cell)
    json_of(post(session, route, code="double"))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("field", "value"), [("code", None), ("cursor", 3), ("cursor", -1), ("detail", 2), ("line", 1)]
)
def test_a_bad_field_is_named(session, route, field, value):
    response = post(session, route, **{"code": "😀é", field: value})
    assert f"`{field}`" in refusal(response, 400, "invalid_request")
