"""What is asyncio's own. The rest is the same code as the blocking client's."""

import asyncio
import runpy

import pytest
import warmcell
from warmcell import AsyncClient, AsyncTools

from tests.api.harness import ROOT

from .support import gate, statuses, wait_for_file


def test_the_blocking_client_is_generated_from_the_async_one():
    generated = runpy.run_path(str(ROOT / "sdk/generate_sync.py"))["generate"]()
    assert len(generated) > 5
    for path, text in generated.items():
        assert path.read_text() == text, "run sdk/generate_sync.py"


def test_the_same_shape_with_await(server, proxy, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text("é")
    seen = []

    async def on_output(output):
        seen.append(output.text)

    async def main():
        async with AsyncClient(proxy.url, server.key) as client:
            async with client.session() as s:
                for request in (b"PUT", b"/execute", b"/events", b"/archive?path=in&format"):
                    proxy.plan(request)
                await s.upload("in")
                run = await s.run("print(open('in/a.txt').read(), end='')", on_output=on_output)
                assert seen == [run.stdout] == ["é"]
                assert (await s.download("in", "out") / "a.txt").read_text() == "é"
                job = await asyncio.create_task(s.start_command("echo hi"))
                assert [output.text async for output in job.stream()] == ["hi\n"]
                assert [each.path async for each in s.files("in")] == ["in/a.txt"]
                call = {"type": "tool_use", "id": "1", "name": "read_file"}
                tools = AsyncTools(s, "anthropic")
                (message,) = await tools.handle([call | {"input": {"path": "in/a.txt"}}])
                assert message["content"][0]["content"][0]["text"] == "é"
            with pytest.raises(warmcell.SessionEndedError):
                await s.refresh()

    asyncio.run(main())
    assert not proxy.faults


@pytest.mark.parametrize("when", ["running", "queued", "unanswered"])
def test_cancelling_a_task_cancels_its_execution_and_no_other(server, proxy, session, when):
    async def main():
        async with AsyncClient(proxy.url, server.key) as client:
            s = await client.attach(session.id)
            start_other = s.start if when == "queued" else s.start_command
            other = await start_other(
                gate("go") if when == "queued" else ["python", "-c", gate("go")]
            )
            held = proxy.plan(b"/execute", hold=True) if when == "unanswered" else None
            task = asyncio.create_task(s.run(f"open('began', 'w')\n{gate('never')}"))
            if when == "queued":
                while len(statuses(session)) < 2:
                    await asyncio.sleep(0.01)
            else:
                await asyncio.to_thread(wait_for_file, session, "began")
            if held:
                held.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert statuses(session) == ["running", "interrupted"]
            await s.write("go", "")
            assert (await other.wait()).ok

    asyncio.run(main())
