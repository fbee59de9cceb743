"""The bounds on E2B's files and watchers, on a server where they are small."""

import pytest
from e2b import RateLimitException, Sandbox, SandboxException

from tests.api.containment import as_flags, covers
from tests.api.harness import ADMIN_KEY, Server, finish, wait_until
from tests.compat.e2b_clients import LONG, options, plain_client
from tests.compat.e2b_files import kernel_watches, new_folder, shell

LIMITS = {
    "pool": 0,
    "max_watchers": 3,
    "max_watched_folders": 5,
    "max_watch_events_per_s": 600,
    "max_event_bytes": 65536,
    "max_signature_tries_per_s": 2,
    "max_files": 350,
    "max_archive_entries": 3,
    "max_buffered_bytes": 2**20,
}


@pytest.fixture(scope="module")
def small(server, tmp_path_factory):
    own = Server(tmp_path_factory.mktemp("small"), *as_flags(LIMITS))
    try:
        yield own.start()
    finally:
        finish(own)


@pytest.fixture(scope="module")
def box(small):
    with Sandbox.create(timeout=LONG, **options(small, ADMIN_KEY)) as sandbox:
        yield sandbox


@covers("max_watchers")
def test_a_sandbox_has_only_so_many_watchers(small, box):
    handles = [box.files.watch_dir(".") for _ in range(3)]
    with pytest.raises(RateLimitException, match="max_watchers"):
        box.files.watch_dir(".")
    with Sandbox.create(**options(small, ADMIN_KEY)) as other:
        other.files.watch_dir(".").stop()
    handles.pop().stop()
    for handle in [*handles, box.files.watch_dir(".")]:
        handle.stop()


@covers("max_watched_folders")
def test_they_cover_only_so_many_folders(small, box):
    folder = new_folder(box)
    box.files.make_dir(f"{folder}/2/3/4/5")
    handle = box.files.watch_dir(folder, recursive=True)
    with pytest.raises(RateLimitException, match="max_watched_folders"):
        box.files.watch_dir("/tmp")
    box.files.make_dir(f"{folder}/6")
    assert [event.name for event in handle.get_new_events()] == ["6"]
    with pytest.raises(RateLimitException, match="max_watched_folders"):
        handle.get_new_events()
    assert not kernel_watches(small)
    handle.stop()
    box.files.watch_dir("/tmp").stop()


def test_a_watcher_that_is_never_asked_fails_after_what_it_has(box):
    folder = new_folder(box)
    handle = box.files.watch_dir(folder)
    shell(box, f"cd {folder}; mkdir {'n' * 250}{{100..399}}")
    assert 200 < len(handle.get_new_events()) < 300
    with pytest.raises(RateLimitException, match="max_event_bytes"):
        handle.get_new_events()
    handle.stop()


@covers("max_watch_events_per_s")
def test_a_flood_of_changes_ends_only_its_own_sandboxs_watcher(small, box):
    def has_failed():
        shell(flooder, "touch a b; chmod 600 $(yes a b | head -n 350)")
        try:
            flooded.get_new_events()
        except RateLimitException as error:
            return str(error)

    folder = new_folder(box)
    calm = box.files.watch_dir(folder)
    with Sandbox.create(**options(small, ADMIN_KEY)) as flooder:
        flooded = flooder.files.watch_dir(".")
        assert "max_watch_events_per_s" in wait_until(has_failed, "the watcher fails")
        box.files.make_dir(f"{folder}/seen")
        assert [event.name for event in calm.get_new_events()] == ["seen"]
    calm.stop()


@covers("max_signature_tries_per_s")
def test_wrong_signatures_get_only_so_much_work(small, box):
    box.files.write("f", "x")
    with plain_client(small, {}) as anyone:

        def status(url):
            return anyone.get(url).status_code

        wrong = "/files?path=f&signature=v1_" + "A" * 43
        assert status(wrong) == 401
        wait_until(lambda: status(wrong) == 429, "they are refused unread")
        assert box.files.read("f") == "x"
        wait_until(lambda: status(box.download_url("f")) == 200, "a right one works again")


def test_a_form_holds_only_so_many_files(box):
    files = [{"path": f"many/{n}", "data": ""} for n in range(4)]
    assert len(box.files.write_files(files[:3])) == 3
    with pytest.raises(SandboxException, match="max_archive_entries"):
        box.files.write_files(files)


def test_new_folders_count_as_files(small):
    with Sandbox.create(**options(small, ADMIN_KEY)) as sandbox:
        for name in "abcd":
            sandbox.files.make_dir(f"{name}/" * 100)
        with pytest.raises(SandboxException, match="no room for a new folder"):
            sandbox.files.make_dir("more")
        with pytest.raises(SandboxException, match="no room for a new folder"):
            sandbox.files.rename("a", "more/a")
        assert not sandbox.files.make_dir("a")
        sandbox.files.rename("a", "b/a")
        sandbox.files.remove("b")
        assert sandbox.files.make_dir("more")


def test_uploads_work_with_little_memory(box):
    data = bytes(range(256)) * 4000
    for way in {}, {"gzip": True}:
        box.files.write("large", data, **way)
        assert box.files.read("large", format="bytes") == data
