"""Each example, run as its reader would run it."""

import base64
import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import jsonschema
import pytest

from tests.api.harness import ROOT

from .wcell import environment

SALES = "region,amount\nnorth,3\nsouth,4\nnorth,\nnorth,11\n"
LOAD = "import pandas as pd; df = pd.read_csv('sales.csv')"
CHART = "totals = df.groupby('region').amount.sum(); totals.plot.bar(); print(totals.idxmax())"


@pytest.fixture
def example(server, client):
    def run(name, *arguments, status=0, **variables):
        env = environment(server.state)
        env = {key: value for key, value in env.items() if not key.startswith("ANTHROPIC_")}
        before = {each.id for each in client.sessions()}
        command = [sys.executable, ROOT / "examples" / name, *arguments]
        done = subprocess.run(command, env=env | variables, capture_output=True)
        assert done.returncode == status, done.stderr.decode()
        assert {each.id for each in client.sessions()} <= before
        return done.stdout.decode(), done.stderr.decode()

    return run


def results_in(request, *calls):
    """The answers to the last turn's calls, which must have the shape that the real API demands."""
    *_, asked, answered = request["messages"]
    assert (asked["role"], answered["role"]) == ("assistant", "user")
    assert [block for block in asked["content"] if block["type"] == "tool_use"] == list(calls)
    assert [block["tool_use_id"] for block in answered["content"]] == [each["id"] for each in calls]
    for block in answered["content"]:
        assert block["type"] == "tool_result"
        assert block.keys() <= {"type", "tool_use_id", "content", "is_error"}
        for part in block["content"]:
            if part["type"] == "text":
                assert part.keys() == {"type", "text"} and part["text"].strip()
            else:
                assert part["type"] == "image" and part.keys() == {"type", "source"}
                assert part["source"].keys() == {"type", "media_type", "data"}
                assert part["source"]["type"] == "base64" and not block.get("is_error")
    return answered["content"]


def analyst():
    """A model's side of the conversation. It is sent each request, and yields its content."""
    request = yield
    assert "sales.csv" in request["messages"][0]["content"]
    schemas = {tool["name"]: tool["input_schema"] for tool in request["tools"]}

    def use(id, name, **arguments):
        jsonschema.validate(arguments, schemas[name])
        return {"type": "tool_use", "id": id, "name": name, "input": arguments}

    calls = use("a", "read_file", path="sales.csv"), use("b", "run_python", code=f"{LOAD}; df.sum_")
    request = yield [{"type": "text", "text": "First, a look."}, *calls]
    read, mistake = results_in(request, *calls)
    assert "south,4" in read["content"][0]["text"] and not read["is_error"]
    assert "AttributeError" in mistake["content"][0]["text"] and mistake["is_error"]

    call = use("c", "run_python", code=CHART)
    request = yield [call]
    text, image = results_in(request, call)[0]["content"]
    assert image["source"]["media_type"] == "image/png"
    assert base64.b64decode(image["source"]["data"], validate=True).startswith(b"\x89PNG")
    yield [{"type": "text", "text": f"It is {text['text'].split()[0]}."}]


@contextmanager
def stand_in(model):
    """The Messages API on loopback. A failed check is a 400, which fails the example."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                assert self.path == "/v1/messages" and "pretend" in str(self.headers)
                content = model.send(request)
            except Exception as error:
                self.answer(400, type="error", error={"type": "bad", "message": repr(error)})
                return
            self.answer(
                200,
                id="msg",
                type="message",
                role="assistant",
                model=request["model"],
                content=content,
                stop_reason="tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
                usage={"input_tokens": 1, "output_tokens": 1},
            )

        def answer(self, status, **body):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    next(model)
    with HTTPServer(("127.0.0.1", 0), Handler) as api:
        threading.Thread(target=api.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{api.server_port}"
        finally:
            api.shutdown()


def test_the_data_agent(example):
    Path("sales.csv").write_text(SALES)
    with stand_in(analyst()) as url:
        api = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "pretend"}
        out, _ = example("data_agent.py", "sales.csv", "Which region sells most?", **api)
    assert out == "It is north.\n"


def git(folder, *arguments, **options):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(["git", "-C", folder, *identity, *arguments], env=env, check=True, **options)


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(("folder", "operator", "status"), [("main", "*", 1), ("a tree", "+", 0)])
def test_the_coding_task(example, folder, operator, status):
    git(".", "init", "-q", "main")
    Path("main/calc.py").write_text("def add(a, b):\n    return a - b\n")
    Path("main/.gitignore").write_text(".env\n")
    git("main", "add", ".")
    git("main", "commit", "-qm", "Add")
    git("main", "worktree", "add", "-q", "-b", "side", "../a tree")
    Path(folder, ".env").write_text("secret")
    Path(folder, "test_calc.py").write_text("import calc\ndef test(): assert calc.add(1, 2) == 3\n")
    before = snapshot()

    change = f"test ! -e .env && sed -i 's/-/{operator}/' calc.py && git log --format=%s > NEWS"
    diff, report = example("coding_task.py", folder, change, status=status)
    assert ("1 failed" if status else "1 passed") in report
    assert snapshot() == before
    assert diff.count("diff --git") == 2
    git(folder, "apply", input=diff.encode())
    assert f"a {operator} b" in Path(folder, "calc.py").read_text()
    assert Path(folder, "NEWS").read_text() == "Add\n"


def test_the_forked_analyses(example):
    Path("sales.csv").write_text(SALES)
    out, _ = example("fork_analyses.py", "sales.csv", "amount")
    assert out.splitlines() == [
        "dropped: mean 6 of 3 values",
        "zero: mean 4.5 of 4 values",
        "median: mean 5.5 of 4 values",
        "original: 4 rows, mean 6 of 3 values",
    ]
