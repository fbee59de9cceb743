"""A session as a model's tools."""

import base64
import json
from types import SimpleNamespace

import jsonschema
import pytest
import warmcell
from warmcell import Tools

from tests.api.harness import ROOT

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
ENCODED = base64.b64encode(PNG).decode()
SHOW = f"display({{'image/png': {ENCODED!r}}}, raw=True)"
DATA_URL = f"data:image/png;base64,{ENCODED}"


@pytest.fixture
def call(shared):
    return lambda name, **arguments: Tools(shared, "anthropic").call(name, arguments)


def as_objects(value):
    """As the model's own SDK would give it."""
    return json.loads(json.dumps(value), object_hook=lambda fields: SimpleNamespace(**fields))


def test_the_tools_are_those_of_mcp(shared):
    def shape(schema):
        types = {name: each["type"] for name, each in schema["properties"].items()}
        return {name: kind for name, kind in types.items() if name != "session"}, schema.get(
            "required", []
        )

    mcp = json.loads((ROOT / "server/mcp/tools.json").read_text())
    mcp = [tool for tool in mcp if tool["name"] != "install_packages"]  # Not every server lists it.
    schemas = {
        "anthropic": lambda tool: (tool["name"], tool["input_schema"]),
        "openai-chat": lambda tool: (tool["function"]["name"], tool["function"]["parameters"]),
        "openai-responses": lambda tool: (tool["name"], tool["parameters"]),
    }
    for api, schema_of in schemas.items():
        ours = dict(map(schema_of, Tools(shared, api).definitions))
        assert {name: shape(schema) for name, schema in ours.items()} == {
            tool["name"]: shape(tool["inputSchema"]) for tool in mcp
        }
        for schema in ours.values():
            jsonschema.Draft202012Validator.check_schema(schema)


def test_anthropic(shared):
    tools = Tools(shared, "anthropic")
    content = [
        {"type": "text", "text": "Let me see."},
        {"type": "tool_use", "id": "a", "name": "run_python", "input": {"code": SHOW}},
        {"type": "tool_use", "id": "b", "name": "run_command", "input": {"command": "exit 2"}},
    ]
    (message,) = tools.handle({"content": content})
    shown, failed = message["content"]
    source = {"type": "base64", "media_type": "image/png", "data": ENCODED}
    assert (message["role"], shown["tool_use_id"], shown["is_error"]) == ("user", "a", False)
    assert shown["content"][1] == {"type": "image", "source": source}
    assert failed == {
        "type": "tool_result",
        "tool_use_id": "b",
        "content": [{"type": "text", "text": "[status: error, exit code 2]"}],
        "is_error": True,
    }
    assert tools.handle(as_objects({"content": content[:1]})) == []


def test_openai_chat_puts_images_after_every_tools_message(shared):
    tools = Tools(shared, "openai-chat")
    calls = [
        {"id": "a", "function": {"name": "run_python", "arguments": json.dumps({"code": SHOW})}},
        {"id": "b", "function": {"name": "run_python", "arguments": '{"code": "1'}},
    ]
    shown, failed, images = tools.handle(
        as_objects({"choices": [{"message": {"tool_calls": calls}}]})
    )
    assert shown == {"role": "tool", "tool_call_id": "a", "content": "[image/png]"}
    assert failed["tool_call_id"] == "b" and failed["content"].startswith("Error: The arguments")
    assert images["role"] == "user" and images["content"][1]["image_url"] == {"url": DATA_URL}
    assert tools.handle({"content": "Done.", "tool_calls": None}) == []
    (blind,) = Tools(shared, "openai-chat", images=False).handle(calls[:1])
    assert "cannot be shown" in blind["content"]


def test_openai_responses(shared):
    def function_call(call_id, code):
        arguments = json.dumps({"code": code})
        return {
            "type": "function_call",
            "call_id": call_id,
            "name": "run_python",
            "arguments": arguments,
        }

    output = [{"type": "reasoning"}, function_call("a", SHOW), function_call("b", "6 * 7")]
    shown, plain = Tools(shared, "openai-responses").handle(as_objects({"output": output}))
    assert shown["output"][1] == {"type": "input_image", "image_url": DATA_URL}
    assert plain == {"type": "function_call_output", "call_id": "b", "output": "42"}


@pytest.mark.parametrize(
    ("name", "arguments", "says"),
    [
        ("python", {}, "Use one of: run_python, run_command"),
        ("run_python", {}, "`code` is missing. Call run_python again with"),
        ("run_python", "[1]", "not an object"),
        ("run_python", {"code": 1}, "`code` must be of type string"),
        ("run_python", {"code": "1", "timeout": 1}, "timeout_s (number, optional)"),
        ("run_python", {"code": "1", "timeout_s": True}, "must be of type number"),
        ("run_python", '{"code": "1", "timeout_s": NaN}', "must be 0 or more"),
        ("run_python", {"code": "1", "timeout_s": 1e12}, "`timeout_s`"),
        ("run_command", {"command": "a\0b"}, "NUL"),
        ("write_file", '{"path": "a", "content": "\\ud83d"}', "surrogate"),
        ("write_file", {"path": "/etc/a", "content": ""}, "/home/user"),
        ("read_file", {"path": ""}, "1 to 4096"),
        ("read_file", {"path": "missing"}, "list its files"),
        ("read_file", {"path": "a", "start_line": 0}, "must be 1 or more"),
        ("list_files", {"path": "../.."}, ".."),
        ("search_files", {"pattern": "("}, "not a regular expression"),
        ("search_files", {"pattern": "a", "path": "missing"}, "Use list_files"),
    ],
)
def test_bad_input_is_a_result_that_says_what_to_do(shared, name, arguments, says):
    result = Tools(shared, "anthropic").call(name, arguments)
    assert result.is_error and says in result.text


def test_what_a_model_cannot_mend_is_raised(session):
    session.delete()
    with pytest.raises(warmcell.SessionEndedError):
        Tools(session, "anthropic").call("list_files", "")


def test_writing_listing_reading_and_searching(call):
    text = "".join(f"line {n}\n" for n in range(1, 20001))
    assert not call("write_file", path="notes/a b.txt", content=text).is_error
    call("write_file", path="notes/b.csv", content="line 77777\n")
    listed = call("list_files", path=None, glob="**/*.csv")
    assert listed.text == "notes/b.csv (11 bytes)"
    read = call("read_file", path="notes/a b.txt", start_line=15000.0, max_lines=2)
    assert read.text == "line 15000\nline 15001\n[There is more. Go on with start_line=15002.]"
    assert call("read_file", path="notes/a b.txt", start_line=20000).text == "line 20000"
    assert "ends at line 20000" in call("read_file", path="notes/a b.txt", start_line=20001).text
    found = call("search_files", pattern=r"\b7{4,}", path="notes", glob="*.txt")
    assert found.text == "notes/a b.txt:7777:line 7777"
    assert "more matches" in call("search_files", pattern="line").text


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
def test_text_is_read_as_it_was_saved(shared, call, encoding, newline):
    shared.write("saved.csv", newline.join(["city,price", "Zürich,5 €"]).encode(encoding))
    lines = call("read_file", path="saved.csv").text.split("\n")
    assert lines[:2] == ["city,price", "Zürich,5 €"] and encoding in lines[2]
    found = call("search_files", pattern="^Zür.*€$", path="saved.csv")
    assert found.text == "saved.csv:2:Zürich,5 €"


def test_a_search_finds_decomposed_accents(call):
    call("write_file", path="mac.txt", content="Zu\u0308rich")
    assert call("search_files", pattern="Zürich", path="mac.txt").text == "mac.txt:1:Zürich"


def test_images_binaries_and_long_lines(shared, call):
    for name, content in {"dot.png": PNG, "book.xlsx": b"PK\3\4\0\0", "long": "x" * 10**6}.items():
        shared.write(name, content)
    assert call("read_file", path="dot.png").images == [warmcell.Image("image/png", PNG)]
    assert "run_python" in call("read_file", path="book.xlsx").text
    assert call("read_file", path="long").text == "x" * 2000 + "[... line cut ...]"
    result = call("run_python", code=f"display({{'image/png': 'AAAA'}}, raw=True)\n{SHOW}")
    assert len(result.images) == 1 and "1 of 2 images are not shown" in result.text


def test_a_search_skips_only_git_and_stops_at_200_matches(shared, call):
    shared.write("repo/.git/config", "needle\n")
    shared.write("repo/.github/ci", "needle\n" * 200)
    found = [f"repo/.github/ci:{n}:needle" for n in range(1, 201)]
    assert call("search_files", pattern="needle", path="repo").text.split("\n") == found
    shared.write("repo/.github/more", "needle\n")
    *lines, last = call("search_files", pattern="needle", path="repo").text.split("\n")
    assert lines == found and "more matches" in last
