"""Sessions, the service, and errors."""

import dataclasses
import pickle
from datetime import UTC, datetime

import nbformat
import pytest
import warmcell
from warmcell import Client

from .proxy import refusal, reply


def test_with_deletes_only_a_nameless_session_that_it_created(client):
    with client.session() as temporary, client.session("kept") as named:
        named.run("x = 1")
        with client.attach(temporary.id):
            pass
        for listed in client.sessions():
            with listed:
                pass
        assert temporary.refresh().state == "idle"
    with pytest.raises(warmcell.SessionEndedError):
        temporary.refresh()
    with client.session("kept") as again:
        assert (again.id, again.run("x").result) == (named.id, "1")
    named.delete()
    named.delete()


def test_with_deletes_after_an_exception_too(client):
    with pytest.raises(ZeroDivisionError), client.session() as session:
        raise ZeroDivisionError
    with pytest.raises(warmcell.SessionEndedError):
        session.refresh()


def test_settings_are_given_changed_and_searched(client):
    labels = {"user": "a&b=ü #", "old": "1"}
    with client.session(metadata=labels, env={"A": "b"}, max_lifetime_s=500) as session:
        assert session.command("echo $A").stdout == "b\n"
        assert [s.id for s in client.sessions(metadata={"user": "a&b=ü #"})] == [session.id]
        assert list(client.sessions(metadata=labels, state="paused")) == []
        info = session.update(
            limits={"memory_mb": 900}, metadata={"old": None}, max_lifetime_s=None
        )
        assert (info.limits["memory_mb"], info.max_lifetime_s) == (900, None)
        assert session.info.metadata == {"user": "a&b=ü #"}
        assert session.refresh().usage["processes"] > 0
        assert abs(datetime.now(UTC) - info.created_at).total_seconds() < 3600


def test_pause_fork_and_restart(client, session):
    session.run("x = [1]")
    session.write("kept.txt", "é")
    assert session.pause().state == "paused"
    left, right = session.fork(2, metadata={"try": "1"})
    with left, right:
        assert (left.info.parent_id, left.info.metadata) == (session.id, {"try": "1"})
        assert left.run("x.append(2); x").result == "[1, 2]"
        assert right.read("kept.txt") == "é".encode()
    with pytest.raises(warmcell.SessionEndedError):
        left.refresh()
    resumed = session.run("x")
    assert resumed.result == "[1]" and "[kernel_state: restored]" in resumed.to_text()
    session.restart()
    assert session.run("x").error.name == "NameError"


def test_variables_history_and_notebook(session):
    session.run("import pandas as pd; df = pd.DataFrame({'n': [1, 2, 3]}); größe = 5")
    session.command(["echo", "a b"])
    assert {v.name: v.type for v in session.variables()}["größe"] == "int"
    assert session.variable("größe").preview == "5"
    page = session.variable("df", limit=2)
    assert page.rows + session.variable("df", cursor=page.next).rows == [[1], [2], [3]]
    cell, command = session.history()
    assert cell.code.startswith("import pandas") and command.command == "echo 'a b'"
    notebook = nbformat.from_dict(session.notebook())
    nbformat.validate(notebook)
    assert notebook.cells[0].source == cell.code


def test_lists_go_through_every_page(shared):
    shared.run("for i in range(250): globals()[f'v{i}'] = i")
    assert {f"v{i}" for i in range(250)} <= {each.name for each in shared.variables()}


def test_events_resume_and_end_with_the_session(proxy, proxied):
    session = proxied.session()
    cut = proxy.plan(b"/events", at=b"second")
    events = session.events(after="0")
    assert next(events).type == "gap"
    session.write("first", "")
    assert next(events).data == {"path": "first"}
    session.write("second", "")
    cut.wait()
    assert next(events).data == {"path": "second"}
    session.delete()
    assert [event.type for event in events] == ["ended"]


def test_keys_info_and_templates(server, client, shared):
    assert client.server_info().limits["timeout_s"] == 60
    (template,) = client.templates()
    assert template.name == "default" and "pandas" in template.packages
    assert list(client.services()) == []
    key = client.create_key("acme")
    listed = client.keys()
    assert key.key not in repr(key) and key.id in [each.id for each in listed]
    with Client(server.url, key.key) as tenant:
        assert list(tenant.sessions()) == []
        with pytest.raises(warmcell.SessionNotFoundError):
            tenant.attach(shared.id)
        with pytest.raises(warmcell.ForbiddenError):
            tenant.create_key("acme")
        client.revoke_key(key.id)
        with pytest.raises(warmcell.AuthenticationError):
            tenant.server_info()


def test_errors_have_a_type_a_code_and_the_servers_message(shared):
    with pytest.raises(warmcell.InvalidRequestError, match="timeout") as caught:
        shared.run("1", timeout=5)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.code, copy.status, str(copy)) == ("invalid_request", 400, caught.value.message)
    with pytest.raises(warmcell.NotFoundError):
        shared.variable("missing")


@pytest.mark.parametrize(
    ("answer", "kind", "says"),
    [
        (refusal(409, "session_busy"), warmcell.SessionBusyError, "session_busy"),
        (refusal(409, "from_the_future"), warmcell.ConflictError, "from_the_future"),
        (refusal(451, "from_the_future"), warmcell.APIError, "from_the_future"),
        (refusal(500, "internal_error"), warmcell.ServerError, "internal_error"),
        (reply(413, b"<h1>Too large</h1>"), warmcell.TooLargeError, "any proxy"),
        (reply(200, b"<h1>Welcome</h1>"), warmcell.APIError, "not as warmcell does"),
        (reply(308, b"", Location="/moved"), warmcell.APIError, "/moved"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_answers_are_typed_and_not_retried(proxy, proxied, answer, kind, says):
    proxy.plan(b"/v1/info", answer=answer)
    with pytest.raises(kind, match=says) as caught:
        proxied.server_info()
    assert type(caught.value) is kind and len(proxy.requests) == 1


def test_a_newer_servers_fields_and_values_are_tolerated(proxy, proxied, shared):
    raw = shared.run("1").raw | {"status": "evicted", "kernel_state": "moved", "cost": 3}
    raw["outputs"].append({"output_type": "hologram"})
    proxy.plan(b"/execute", answer=reply(202, raw))
    proxy.plan(b"/executions/", answer=reply(200, raw))
    run = proxied.attach(shared.id).run("1")
    assert (run.done, run.ok, run.raw["cost"], run.outputs[1].type) == (True, False, 3, "hologram")
    assert "evicted" in run.to_text() and "moved" in run.to_text()


@pytest.mark.parametrize(
    ("model", "schema"),
    [
        (warmcell.SessionInfo, "Session"),
        (warmcell.Execution, "Execution"),
        (warmcell.Artifact, "Artifact"),
        (warmcell.FileInfo, "Entry"),
        (warmcell.Variable, "VariableDetail"),
        (warmcell.Service, "Service"),
        (warmcell.Template, "Template"),
        (warmcell.Key, "NewKey"),
        (warmcell.Link, "Link"),
        (warmcell.ServerInfo, "Info"),
    ],
)
def test_models_have_the_fields_of_the_openapi_document(server, model, schema):
    described = server.client.get("/openapi.json").json()["components"]["schemas"][schema]
    assert {each.name for each in dataclasses.fields(model)} == {"raw", *described["properties"]}


def test_a_narrow_key_works_in_its_session(server, client, shared):
    key = client.create_key(may=["cells"], session_id=shared.id, requests_per_minute=600)
    assert (key.may, key.session_id, key.requests_per_minute) == (["cells"], shared.id, 600)
    assert key.expires_at > key.created_at
    with Client(server.url, key.key) as holder:
        assert holder.server_info().key["may"] == ["cells"]
        assert holder.attach(shared.id).run("6 * 7").result == "42"
        with pytest.raises(warmcell.WarmcellError, match="`create`"):
            holder.session()
