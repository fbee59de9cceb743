"""The OpenAPI document describes this server: its routes, its replies and its refusals."""

import json
import re

import hypothesis
import jsonschema
import openapi_spec_validator
import pytest
import requests
import schemathesis
from schemathesis.specs.openapi import checks

from .containment import in_background
from .harness import ADMIN_KEY, PATIENCE, ROOT, Server, finish, wait_until
from .route_tables import route_tables

DOCUMENT = json.loads((ROOT / "server/api/openapi.json").read_text())
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation)
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}
EVENTS = {"Accept": "text/event-stream"}
SERVER_FLAGS = ("--package-index", "http://index.test")
EXAMPLES = 15
CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


def resolve(node):
    while "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        node = DOCUMENT["components"][section][name]
    return node


def closed(node):
    """Clients must allow new fields, but here one that is not documented is a failure."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    extra = {"additionalProperties": False} if "properties" in node and "type" in node else {}
    return extra | {key: closed(value) for key, value in node.items()}


def validate(value, schema):
    validator = jsonschema.Draft202012Validator
    whole = closed(schema | {"components": DOCUMENT["components"]})
    validator(whole, format_checker=validator.FORMAT_CHECKER).validate(value)


def events_by_name(schema):
    kinds = [resolve(kind)["properties"] for kind in resolve(schema)["oneOf"]]
    return {name: kind["data"]["contentSchema"] for kind in kinds for name in kind["event"]["enum"]}


def check_reply(name, response):
    """Returns the names of the events in it."""
    documented = resolve(OPERATIONS[name][2]["responses"][str(response.status_code)])
    assert all(header in response.headers for header in documented.get("headers", {}))
    content = documented.get("content")
    if content is None or "*/*" in content:
        assert bool(response.content) == bool(content)
        return set()
    media_type = response.headers["Content-Type"]
    schema = content[media_type].get("schema")
    if media_type != "text/event-stream":
        if schema is not None:
            validate(response.json(), schema)
        return set()
    events = re.findall(r"^event: (.*)\ndata: (.*)$", response.text, re.MULTILINE)
    for event, data in events:
        validate(json.loads(data), events_by_name(schema)[event])
    return {event for event, _ in events}


def test_the_document_is_valid_openapi_3_1():
    openapi_spec_validator.OpenAPIV31SpecValidator(DOCUMENT).validate()


def test_the_server_gives_the_document_without_a_key(server):
    assert server.client_for(None).get("/openapi.json").json() == DOCUMENT


def test_the_document_has_the_routes_of_the_route_table():
    def shape(path):
        return re.sub(r"\{(?!path)\w+\}", "{}", path)

    source = route_tables()
    table = {}
    for row in re.findall(r'^ *\{ ("[A-Z]+",.*) \},$', source, re.MULTILINE):
        method, path, _, access, body, query, *_ = (cell.strip(' "') for cell in row.split(","))
        path = re.sub(r'^SESSION( ")?', "/v1/sessions/{id}", path)
        table[method, shape(path)] = {
            "query": {name.rstrip(".") for name in query.split()},
            "needs a key": access not in ("ACCESS_PUBLIC", "ACCESS_LINK"),
            "has a body": body != "BODY_NONE",
        }

    documented = {}
    for method, path, operation in OPERATIONS.values():
        parameters = map(resolve, operation.get("parameters", []))
        documented[method, shape(path)] = {
            "query": {each["name"] for each in parameters if each["in"] == "query"},
            "needs a key": operation.get("security") != [],
            "has a body": "requestBody" in operation,
        }
    assert len(table) == source.count("ACCESS_")
    assert documented == table


def test_the_document_lists_every_error_code():
    source = (ROOT / "base/error.c").read_text() + (ROOT / "server/http/reply.c").read_text()
    codes = set(re.findall(r'(?:= \{|\(request,) \d+, "(\w+)"', source))
    assert set(DOCUMENT["components"]["schemas"]["ErrorCode"]["enum"]) == codes


def test_only_the_operations_documented_as_public_answer_without_a_key(server):
    stranger = server.client_for(None)
    for name, (method, path, operation) in OPERATIONS.items():
        response = stranger.request(method, re.sub(r"\{\w+\}", "x", path))
        assert (response.status_code == 401) == ("security" not in operation), name
        check_reply(name, response)


EVERY_OUTPUT = """
import sys
from IPython.display import HTML, clear_output, display
print("gone", flush=True)
clear_output()
print("warning", file=sys.stderr)
display(HTML("<b>1</b>"), display_id=True).update(HTML("<b>2</b>"))
open("made.txt", "w").write("text")
"""

A_TABLE = """
import pandas as pd
table = pd.DataFrame(
    {"x": [1.5, float("nan")], "big": [1, 2**70], "at": [pd.Timestamp(0, tz="UTC"), None]},
    index=pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]),
)
"""


def test_every_documented_success_happens_and_fits_its_schema(server, session):
    seen = set()
    ids = {"id": session.id, "path": "made.txt"}

    def note(name, response):
        assert response.status_code < 400, response.text
        events = check_reply(name, response)
        seen.update((name, each) for each in (str(response.status_code), *events))
        return response

    def call(name, at=None, **options):
        method, path, operation = OPERATIONS[name]
        if "json" in options:
            validate(
                options["json"], operation["requestBody"]["content"]["application/json"]["schema"]
            )
        return note(name, server.client.request(method, path.format(**ids | (at or {})), **options))

    for name in ("getHealth", "getOpenApi", "getInfo", "listTemplates", "listServices"):
        call(name)
    call("setDrain", json={"draining": False})
    call("getReadiness")
    call("getMetrics")
    ids["key_id"] = call("createKey", json={"tenant": "documented"}).json()["id"]
    call("listKeys")
    call("revokeKey")
    call("listAudit")

    opened = call("sendMcp", json={"jsonrpc": "2.0", "id": 1, "method": "initialize"})
    call("sendMcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"})
    call("closeMcp", headers={"Mcp-Session-Id": opened.headers["Mcp-Session-Id"]})

    settings = {"name": "documented", "env": {"A": "b"}, "metadata": {"c": "d"}}
    settings |= {"template": "default", "recover_variables": False, "on_idle": "delete"}
    named = call("createSession", json=settings).json()
    call("createSession", json=settings)
    call("listSessions", params={"limit": 1})
    call("deleteSession", {"id": named["id"]})

    with server.client.stream("GET", f"{session.path}/events") as watched:
        call("updateSession", json={"max_lifetime_s": 3600.5, "limits": {"cpus": 1.5}})
        for name in ("restartSession", "interruptSession", "getSession"):
            call(name)

        for name in ("runCell", "runOnce"):
            call(name, json={"code": EVERY_OUTPUT}, headers=EVENTS)
            call(name, json={"code": "1 / 0", "background": True})
        call("runOnce", json={"code": "1", "template": "default"})
        call("runCell", json={"code": "import os; os.remove('made.txt'); 1 / 0"})
        call("runCommand", json={"argv": ["cat"], "stdin": "text"}, headers=EVENTS)
        call("runCommand", json={"command": "exit 3"})
        unusable = {"requirements": ["?"]}  # It fails before any index is asked.
        call("installPackages", json=unusable, headers=EVENTS)
        call("installPackages", json=unusable | {"background": True})
        call("installPackages", json={"lock_file": "?"})
        endless = call("runCommand", json={"command": "sleep 1000", "background": True})
        ids["execution_id"] = endless.json()["id"]
        for name in ("getExecution", "listExecutions", "cancelExecution", "exportNotebook"):
            call(name)
        call("getExecution", headers=EVENTS)

        asking = {"json": {"code": "input()", "allow_input": True, "tag": "x"}, "headers": EVENTS}
        streamed = in_background(call, "runCell", **asking)
        wait_until(lambda: call("listExecutions").json()["executions"][-1].get("prompt"), "it asks")
        asked = call("listExecutions").json()["executions"][-1]["id"]
        call("sendInput", {"execution_id": asked}, json={"text": "an answer"})
        streamed.result()

        ids["kernel_id"] = call("createKernel", json={"language": "bash", "cwd": "in"}).json()["id"]
        call("runCell", json={"code": "true", "kernel": ids["kernel_id"], "after": asked})
        for name in ("listKernels", "restartKernel", "deleteKernel"):
            call(name)

        session.ok(A_TABLE)
        assert call("completeCode", json={"code": "tab", "cursor": 3}).json()["matches"]
        call("explainCode", json={"code": "table", "detail": 1})
        call("listVariables")
        assert call("getVariable", {"name": "table"}).json()["rows"]
        call("getVariable", {"name": "table"}, params={"limit": 1})

        crashed = call("runCell", json={"code": "os._exit(1)"}).json()
        assert crashed["kernel_state"] == "rolled_back"
        session.ok("unsaved = (row for row in table)")
        paused = call("pauseSession").json()
        assert (paused["state"], paused["lost_variables"]) == ("paused", ["unsaved"])
        for child in call("forkSession", json={"count": 2, "on_idle": "pause"}).json()["sessions"]:
            assert child["parent_id"] == session.id
            call("deleteSession", {"id": child["id"]})
        resumed = call("runCell", json={"code": "1"}).json()
        assert (resumed["kernel_state"], resumed["lost_variables"]) == ("restored", ["unsaved"])

        etag = call("putDocument", json={}, headers={"If-None-Match": "*"}).headers["ETag"]
        call("getDocument")
        call("getDocument", headers={"If-None-Match": etag})

        call("uploadFile", content=b"0123456789")
        call("listFiles")
        link = call("createLink", json={"path": "made.txt"}).json()["url"]
        signed = dict(re.findall(r"[?&](\w+)=(\w+)", link))
        for name, query in (("downloadFile", {}), ("downloadLink", signed)):
            etag = call(name, params=query).headers["ETag"]
            call(name, params=query, headers={"Range": "bytes=2-3"})
            call(name, params=query, headers={"If-None-Match": etag})
        call("downloadArchive", params={"format": "tar.gz"})
        call("uploadArchive", content=call("downloadArchive").content)
        call("deleteFile")

        with server.client.stream("GET", watched.url, headers={"Last-Event-ID": "1"}) as late:
            call("deleteSession")
            for stream in (watched, late):
                stream.read()
                note("watchSession", stream)

    assert seen >= {
        (name, status)
        for name, (_, _, operation) in OPERATIONS.items()
        for status in operation["responses"]
        if status < "400"
    }
    seen.add(("runCell", "gap"))  # It takes a reader that is megabytes behind.
    for name, schema in (("runCell", "ExecutionEvent"), ("watchSession", "SessionEvent")):
        events = events_by_name(DOCUMENT["components"]["schemas"][schema])
        assert seen >= {(name, event) for event in events}


def bound(case, real):
    """Points a generated request at things that exist, and keeps it short and harmless."""
    name = case.operation.definition.raw["operationId"]
    path = case.path_parameters or {}
    if "id" in path:
        path["id"] = real["id"]
    for key in path.keys() & {"execution_id", "kernel_id", "name", "path"}:
        if len(str(path[key])) % 2:  # The rest stay as generated, to be refused or not found.
            path[key] = real[key]

    body = case.body if isinstance(case.body, dict) else {}
    # Random text is never run. The execution that exists has ended, so no wait_s waits.
    for key, harmless in (("code", "1"), ("command", "true")):
        if isinstance(body.get(key), str):
            body[key] = harmless
    if isinstance(body.get("argv"), list) and body["argv"]:
        body["argv"][0] = "true"
    if type(body.get("count")) in (int, float) and 2 < body["count"] <= 32:
        body["count"] = 2
    if body.get("draining") is True:
        body["draining"] = False
    if name == "updateSession":  # Or the session would end under the test.
        for key in ("idle_timeout_s", "max_lifetime_s"):
            if type(body.get(key)) in (int, float) and 0 < body[key] < 600:
                body[key] += 600


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory):
    own = Server(tmp_path_factory.mktemp("openapi"), "--pool", 1)
    try:
        yield own.start()
    finally:
        finish(own)


# A session's event stream never ends. The test above reads one.
@pytest.mark.parametrize("name", [name for name in OPERATIONS if name != "watchSession"])
def test_generated_requests_get_documented_replies(fuzzed, name):
    method, path, _ = OPERATIONS[name]
    # With the security scheme, a third of the requests would be spent on bad keys.
    operation = schemathesis.openapi.from_dict(DOCUMENT | {"security": []})[path][method]
    real = {}
    if "{id}" in path:
        session = fuzzed.session()
        session.upload("real.txt", b"0123456789")
        cell = session.ok("real = [1, 2]")
        real = {"id": session.id, "execution_id": cell["id"], "name": "real", "path": "real.txt"}
        real["kernel_id"] = fuzzed.client.post(f"{session.path}/kernels").json()["id"]

    @hypothesis.seed(1)
    @hypothesis.settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(
        hypothesis.strategies.one_of(map(operation.as_strategy, schemathesis.GenerationMode))
    )
    def send(case):
        bound(case, real)
        case.call_and_validate(
            base_url=fuzzed.url,
            headers={"Authorization": f"Bearer {ADMIN_KEY}"},
            checks=CHECKS,
            session=http,
            timeout=100 * PATIENCE,
        )

    with requests.Session() as http:
        http.trust_env = False
        send()
    for left in fuzzed.client.get("/v1/sessions").json()["sessions"]:
        fuzzed.client.delete(f"/v1/sessions/{left['id']}")
