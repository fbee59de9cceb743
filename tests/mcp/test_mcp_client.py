"""The official Python client, in both generations of the protocol."""

import base64
import uuid

import mcp
import pytest

from tests.api.running_cells import until_file, wait_for_file
from tests.mcp.clients import HANDSHAKE, STATELESS, Official, new_tenant

NOISE = """
import io, numpy, PIL.Image
noise = PIL.Image.fromarray(numpy.random.default_rng(1).integers(0, 256, (700, 700, 3), "uint8"))
noise.save("noise.png")
display(noise)
"""


def test_an_analysis_with_every_tool(official, server):
    listed = official.portal.call(official.client.list_tools).tools
    assert len(listed) == 6
    assert "persist" in official.client.instructions

    sales = "region,amount\nnorth,3\nsouth,4\nnorth,5\n"
    official.ok("write_file", path="data/sales.csv", content=sales)
    assert official.ok("read_file", path="/home/user/data/sales.csv").text == sales.strip()
    assert official.ok("list_files", path="data").text == "data/sales.csv (38 bytes)"
    assert official.ok("search_files", pattern="^s").text == "data/sales.csv:3:south,4"
    assert official.ok("run_command", command="wc -l <data/sales.csv").text == "4"
    official.python("import pandas; totals = pandas.read_csv('data/sales.csv').groupby('region')")
    assert official.python("print('north'); int(totals.sum().amount.north)").text == "north\n8"

    result = official.python("totals.sum().to_csv('résumé 1.csv'); totals.sum().plot.bar();")
    [image] = result.images
    assert image["mimeType"] == "image/png"
    assert base64.b64decode(image["data"]).startswith(b"\x89PNG")
    assert result.facts is None, "some clients would show that instead of the image"

    link = result.links["résumé 1.csv"]
    download = server.client_for(None).get(link["uri"])
    assert download.text == "region,amount\nnorth,8\nsouth,4\n"
    assert (link["mimeType"], link["size"]) == ("text/csv", len(download.content))
    assert link["uri"] in result.text


def test_variables_persist_with_no_session_named(server, version):
    with Official(server, version) as client:
        first = client.python("kept = 41")
        second = client.python("kept + 1")
    assert (second.text, second.session, second.is_new) == ("42", first.session, False)
    assert second.facts["session"] == first.session and second.facts["text"] == second.whole_text


def test_each_connection_has_a_session_that_ends_with_it(server):
    with Official(server, HANDSHAKE) as one, Official(server, HANDSHAKE) as other:
        own = one.python("mine = 1").session
        named = one.python("mine = 2", session="outlives").session
        assert "NameError" in other.error("run_python", code="mine")
    assert server.client.get(f"/v1/sessions/{own}").status_code == 410
    assert server.client.get(f"/v1/sessions/{named}").status_code == 200


def test_stateless_clients_share_a_session_by_their_name(server):
    def session_of(name):
        info = mcp.Implementation(name=name, version="1")
        with Official(server, STATELESS, client_info=info) as client:
            return client.native().id

    long_name = "x" + "é" * 200
    assert session_of(long_name) == session_of(long_name) != session_of("another")


def test_a_session_is_chosen_by_name_by_id_or_in_the_url(official, server, version):
    name = str(uuid.uuid4())
    made = official.python("chosen = 7", session=name)
    assert made.is_new
    assert "NameError" in official.error("run_python", code="chosen")
    assert official.python("chosen", session=name).text == "7"
    assert official.python("chosen", session=made.session).text == "7"
    with Official(server, version, f"?session={name}") as client:
        assert client.python("chosen").text == "7"
    assert official.native(session=name).ok("chosen")["result"] == "7"


def test_another_tenant_reaches_nothing_by_name_or_id(official, server, version):
    ours = official.python("secret = 1; open('secret.txt', 'w').close()").session
    name = official.native().get()["name"]
    with Official(server, version, key=new_tenant(server, f"other-{version}")) as stranger:
        for session in (name, ours):
            assert "NameError" in stranger.error("run_python", code="secret", session=session)
            assert "there is no" in stranger.error("read_file", path="secret.txt", session=session)
    assert official.python("secret", session=ours).text == "1"
    official.ok("read_file", path="secret.txt", session=ours)


def test_progress_has_the_last_line_printed(official):
    session, heard = official.native(), []

    def on_progress(progress, message):
        heard.append((progress, message))
        if message == "step 2" and len(heard) > 1:
            session.upload("heard", b"")

    code = "print('step 1'); print('step 2')\n" + until_file("heard")
    assert official.call("run_python", code=code, on_progress=on_progress).text.startswith("step 1")
    assert heard[-1][1] == "step 2"
    assert [progress for progress, _ in heard] == list(range(1, len(heard) + 1))


@pytest.mark.parametrize("on_progress", [None, lambda *_: None], ids=["json", "stream"])
def test_cancelling_frees_the_kernel_and_keeps_its_variables(official, on_progress):
    session, marker = official.native(), str(uuid.uuid4())
    code = f"kept = {marker!r}; open(kept, 'w').close()\n" + until_file("never")
    call = official.start("run_python", on_progress, code=code, timeout_s=3600)
    wait_for_file(session, marker)
    call.cancel()
    assert official.python("print(kept)").text == marker


def test_a_large_image_arrives_or_can_be_fetched(official):
    """The client drops any event of over 1 MiB, and progress needs events."""
    assert len(official.python(NOISE).images[0]["data"]) > 1 << 20

    streamed = official.call("run_python", code=NOISE, on_progress=lambda *_: None)
    assert not streamed.images and "use read_file" in streamed.text
    [image] = official.call("read_file", path="noise.png", on_progress=lambda *_: None).images
    assert base64.b64decode(image["data"]) == official.native().download("noise.png")


def test_an_unknown_tool_is_an_error_of_the_protocol(official):
    with pytest.raises(mcp.MCPError, match="tools/list"):
        official.call("run_ruby", code="1")
    assert "ZeroDivisionError" in official.error("run_python", code="1 / 0")
