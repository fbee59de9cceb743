"""Programs that drive a Jupyter kernel from a script."""

import json
import uuid

import aiohttp
import pytest
import websocket
import websockets
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_ext.code_executors.docker_jupyter import DockerJupyterCodeExecutor
from autogen_ext.code_executors.docker_jupyter._jupyter_server import JupyterConnectionInfo

from tests.api.harness import ADMIN_KEY
from tests.compat.jupyter_clients import WAIT_S, Kernel, is_idle

CHART = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()"


def count_kernels(server):
    return len(server.client.get("/api/kernels").json())


@pytest.mark.anyio
async def test_autogens_executor(server, tmp_path):
    before = count_kernels(server)
    place = JupyterConnectionInfo("127.0.0.1", use_https=False, port=server.port, token=ADMIN_KEY)
    async with DockerJupyterCodeExecutor(place, timeout=WAIT_S, output_dir=tmp_path) as executor:

        async def run(*cells):
            blocks = [CodeBlock(code, "python") for code in cells]
            return await executor.execute_code_blocks(blocks, CancellationToken())

        done = await run("total = 6 * 7", "total", "print('søk')")
        assert (done.exit_code, done.output.split()) == (0, ["42", "søk"])
        (chart,) = (await run(CHART)).output_files
        assert chart.read_bytes().startswith(b"\x89PNG")

        failed = await run("total / 0")
        assert failed.exit_code == 1 and "ZeroDivisionError: division by zero" in failed.output
        assert (await run("total")).output == "42"
        await executor.restart()
        assert (await run("1")).output == "1"
        assert "NameError" in (await run("total")).output
        assert count_kernels(server) == before + 1
    assert count_kernels(server) == before


@pytest.mark.anyio
async def test_open_webuis_sequence(server):
    """A kernel for each run, the key in the query, no body for the create, and an empty date."""
    before = count_kernels(server)
    key = {"token": ADMIN_KEY}
    header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "date": ""}
    content = {"code": f"print('hei')\n{CHART}\n1 + 2", "store_history": True, "allow_stdin": False}
    asked = {"header": header, "parent_header": {}, "content": content, "channel": "shell"}
    heard = {}
    async with aiohttp.ClientSession(base_url=server.url, raise_for_status=True) as http:
        async with http.post("/api/kernels", params=key) as created:
            path = f"/api/kernels/{(await created.json())['id']}"
        url = f"ws://127.0.0.1:{server.port}{path}/channels?token={ADMIN_KEY}"
        async with websockets.connect(url, proxy=None) as socket:
            await socket.send(json.dumps(asked))
            while not is_idle(message := json.loads(await socket.recv())):
                assert message["parent_header"]["msg_id"] == header["msg_id"]
                heard.setdefault(message["msg_type"], []).append(message["content"])
        (await http.delete(path, params=key)).release()

    assert "".join(piece["text"] for piece in heard["stream"]) == "hei\n"
    assert heard["display_data"][0]["data"]["image/png"].startswith("iVBOR")
    assert heard["execute_result"][0]["data"] == {"text/plain": "3"}
    assert count_kernels(server) == before


def test_a_new_socket_for_each_cell_as_smolagents_opens_them(server):
    def run(code):
        url = f"ws://127.0.0.1:{server.port}{kernel.path}/channels?token={ADMIN_KEY}"
        socket = websocket.create_connection(url, WAIT_S, http_no_proxy=["127.0.0.1"])
        header = {"msg_id": "1", "msg_type": "execute_request"}
        socket.send(json.dumps({"header": header, "content": {"code": code}}))
        messages = [json.loads(socket.recv())]
        while not is_idle(messages[-1]):
            messages.append(json.loads(socket.recv()))
        socket.close()
        return {message["msg_type"]: message["content"] for message in messages}

    with Kernel(server) as kernel:
        run("class FinalAnswerException(BaseException): pass")
        error = run("raise FinalAnswerException('x' * 20_000)")["error"]
        assert (error["ename"], error["evalue"]) == ("FinalAnswerException", "x" * 20_000)
