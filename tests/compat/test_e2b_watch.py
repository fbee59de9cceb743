"""Watching folders: the sync SDK asks for events, and the async one has a stream."""

import asyncio

import pytest
from e2b import (
    AsyncSandbox,
    FileNotFoundException,
    InvalidArgumentException,
    SandboxNotRunningException,
    TimeoutException,
)

from tests.api.harness import ADMIN_KEY, PATIENCE, Server, finish, wait_until
from tests.compat.e2b_cells import native
from tests.compat.e2b_clients import options
from tests.compat.e2b_files import kernel_watches, shell


@pytest.fixture
def watch(shared, folder):
    """Starts watching the folder, and gives a function that returns what is new."""
    handles = []

    def start(path=folder, **more):
        handle = shared.files.watch_dir(path, **more)
        handles.append(handle)
        return lambda: list(dict.fromkeys(map(describe, handle.get_new_events())))

    yield start
    for handle in handles:
        handle.stop()


def describe(event):
    return f"{event.type.value} {event.name}"


class Stream:
    async def start(self, sandbox, path, **more):
        self.queue = asyncio.Queue()
        put = self.queue.put_nowait
        self.handle = await sandbox.files.watch_dir(path, put, on_exit=put, **more)
        return self

    async def next(self):
        return await asyncio.wait_for(self.queue.get(), 30 * PATIENCE)


def test_changes_through_the_api_are_seen(server, shared, folder, watch):
    news = watch()
    assert news() == []
    shared.files.write(f"{folder}/é", "x")
    assert news() == ["create é", "write é"]
    shared.files.rename(f"{folder}/é", f"{folder}/b")
    shared.files.remove(f"{folder}/b")
    shared.files.make_dir(f"{folder}/d")
    shared.files.write(f"{folder}/d/too deep", "x")
    assert news() == ["rename é", "create b", "remove b", "create d"]
    native(server, shared).upload(f"{folder}/native", "x")
    assert news() == ["create native", "write native"]


def test_changes_by_cells_and_commands_are_seen(server, shared, folder, watch):
    shell(shared, f"mkdir /tmp/{folder}; ln -s /tmp/{folder} {folder}/link")
    news = watch(f"{folder}/link")
    native(server, shared).ok(f"open('/tmp/{folder}/a', 'w').write('x')")
    assert news() == ["create a", "write a"]
    shell(shared, f"cd /tmp/{folder}; cat a; chmod 600 a; mv a b; rm b")
    assert news() == ["chmod a", "rename a", "create b", "remove b"]
    shell(shared, f"rmdir /tmp/{folder}")
    assert news() == ["remove ."]


def test_a_recursive_watch_follows_folders_as_they_come_and_go(server, shared, folder, watch):
    def after(command):
        shell(shared, f"cd {folder}; {command}")
        return news()

    shell(shared, f"mkdir -p {folder}/old/sub")
    before = kernel_watches(server)
    news = watch(recursive=True)
    assert after("echo > old/sub/f") == ["create old/sub/f", "write old/sub/f"]
    assert set(after("mkdir -p a/b/c; echo > a/b/c/f")) == {
        *("create a", "create a/b", "create a/b/c", "create a/b/c/f", "write a/b/c/f")
    }
    assert after("mv a old/z") == ["rename a", "create old/z"]
    assert after("echo >> old/z/b/c/f") == ["write old/z/b/c/f"]
    assert after("mv old/z ../out; echo >> ../out/b/c/f") == ["rename old/z"]
    assert after("ln -s ../out link; echo >> link/b/c/f") == ["create link"]
    assert after("mv ../out/b/c in") == ["create in", "create in/f", "write in/f"]
    assert after("rm -r in") == ["remove in/f", "remove in"]
    assert len(kernel_watches(server) - before) == 3


def test_a_burst_of_new_folders_loses_no_file(shared, folder, watch):
    news = watch(recursive=True)
    shell(shared, f"cd {folder}; mkdir -p {{1..30}}/{{1..5}} && touch {{1..30}}/{{1..5}}/f")
    assert set(news()) >= {f"create {a}/{b}/f" for a in range(1, 31) for b in range(1, 6)}


def test_an_event_can_carry_its_entry(shared, folder):
    handle = shared.files.watch_dir(folder, include_entry=True, allow_network_mounts=True)
    shared.files.write(f"{folder}/f", "abc", metadata={"a": "b"})
    assert handle.get_new_events()[-1].entry == shared.files.get_info(f"{folder}/f")
    shared.files.remove(f"{folder}/f")
    shared.files.write(f"{folder}/f", "another")
    assert [event.entry is None for event in handle.get_new_events()] == [True, False, False]
    handle.stop()


def test_watchers_of_one_folder_are_independent(shared, folder, watch):
    stopped, news = shared.files.watch_dir(folder), watch()
    shared.files.make_dir(f"{folder}/a")
    assert len(stopped.get_new_events()) == 1
    stopped.stop()
    shared.files.make_dir(f"{folder}/b")
    assert news() == ["create a", "create b"]


def test_a_watcher_is_its_own_sandboxs(shared, sandbox, traffic, folder):
    ours, theirs = shared.files.watch_dir(folder), sandbox.files.watch_dir(".")
    for method in "GetWatcherEvents", "RemoveWatcher":
        for handle, status in (ours, 200), (theirs, 404):
            message = {"watcherId": handle._watcher_id}
            response = traffic.post(f"/filesystem.Filesystem/{method}", json=message)
            assert response.status_code == status


@pytest.mark.anyio
async def test_only_a_folder_can_be_watched(shared, async_shared, folder):
    shared.files.write(f"{folder}/file", "x")
    for name, kind in ("file", InvalidArgumentException), ("missing", FileNotFoundException):
        with pytest.raises(kind, match=name):
            shared.files.watch_dir(f"{folder}/{name}")
        with pytest.raises(kind, match=name):
            await Stream().start(async_shared, f"{folder}/{name}")


@pytest.mark.anyio
async def test_a_stream_has_events_until_it_is_stopped(server, async_shared, folder):
    before = kernel_watches(server)
    stream = await Stream().start(async_shared, folder, recursive=True, include_entry=True)
    await async_shared.files.make_dir(f"{folder}/d")
    assert describe(await stream.next()) == "create d"
    await async_shared.files.write(f"{folder}/d/f", "abc")
    event = await stream.next()
    assert (describe(event), event.entry.size) == ("create d/f", 3)
    assert kernel_watches(server) - before

    await stream.handle.stop()
    wait_until(lambda: not kernel_watches(server) - before, "the watches are given back")


@pytest.mark.anyio
async def test_a_stream_ends_at_its_timeout(async_shared, folder):
    with pytest.raises(TimeoutException):
        raise await (await Stream().start(async_shared, folder, timeout=0.5)).next()


@pytest.mark.anyio
@pytest.mark.parametrize("ending", ["kill", "pause"])
async def test_watchers_end_with_their_sandbox(server, sandbox, ending):
    before = kernel_watches(server)
    asked = sandbox.files.watch_dir(".")
    stream = await Stream().start(await AsyncSandbox.connect(sandbox.sandbox_id), ".")
    getattr(sandbox, ending)()
    error = await stream.next()
    assert isinstance(error, SandboxNotRunningException)
    assert str(error).count("The sandbox was not found") == 1
    with pytest.raises(SandboxNotRunningException):
        asked.get_new_events()
    wait_until(lambda: not kernel_watches(server) - before, "the watches are given back")


@pytest.mark.anyio
async def test_a_stream_says_that_the_server_is_stopping(server, tmp_path):
    own = Server(tmp_path, "--pool", 0)
    try:
        sandbox = await AsyncSandbox.create(**options(own.start(), ADMIN_KEY))
        stream = await Stream().start(sandbox, ".")
        assert own.stop() == 0
        assert "the server is stopping" in str(await stream.next())
    finally:
        finish(own)
