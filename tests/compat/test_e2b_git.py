"""`sandbox.git`, between repositories in one sandbox. Each test runs with both SDKs."""

import inspect

import pytest
from e2b import CommandExitException, GitUpstreamException

pytestmark = pytest.mark.anyio


class Awaitable:
    """Lets a test await the methods of the sync SDK too."""

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        async def call(*arguments, **options):
            result = getattr(self.inner, name)(*arguments, **options)
            return await result if inspect.isawaitable(result) else result

        return call


@pytest.fixture(params=["sync", "async"])
def git(request, shared, async_shared):
    return Awaitable((shared if request.param == "sync" else async_shared).git)


@pytest.fixture
def sh(shared):
    shared.commands.run("rm -rf ~/* ~/.git*")
    return lambda command: shared.commands.run(command).stdout


async def test_changes_are_staged_committed_and_undone(git, sh):
    await git.init("a 語", initial_branch="main")
    sh("echo one > 'a 語/file'")
    assert (await git.status("a 語")).untracked_count == 1
    await git.add("a 語")
    assert (await git.status("a 語")).staged_count == 1
    await git.commit("a 語", "it's $HOME", author_name="Zoë", author_email="z@example.invalid")
    assert sh("git -C 'a 語' log --format='%an: %s'") == "Zoë: it's $HOME\n"

    sh("echo two > 'a 語/file'")
    await git.add("a 語", files=["file"])
    await git.reset("a 語", paths=["file"])
    assert (await git.status("a 語")).unstaged_count == 1
    await git.restore("a 語", ["file"])
    assert (await git.status("a 語")).is_clean
    with pytest.raises(CommandExitException, match="not a git repository"):
        await git.status("/tmp")


async def test_branches_come_and_go(git, sh):
    await git.init("repo", initial_branch="main")
    await git.commit("repo", "first", allow_empty=True)
    await git.create_branch("repo", "topic")
    found = await git.branches("repo")
    assert (found.branches, found.current_branch) == (["main", "topic"], "topic")
    await git.checkout_branch("repo", "main")
    await git.delete_branch("repo", "topic")
    assert sh("git -C repo branch") == "* main\n"


async def test_commits_travel_through_a_remote(git, sh):
    await git.init("hub", bare=True, initial_branch="main")
    await git.init("here", initial_branch="main")
    await git.commit("here", "first", allow_empty=True)
    await git.remote_add("here", "origin", "/home/user/hub")
    assert await git.remote_get("here", "origin") == "/home/user/hub"
    with pytest.raises(GitUpstreamException):
        await git.pull("here")
    await git.push("here", remote="origin", branch="main")

    await git.clone("/home/user/hub", path="there")
    await git.commit("there", "second", allow_empty=True)
    await git.push("there")
    await git.pull("here")
    assert sh("git -C here log --format=%s") == "second\nfirst\n"


async def test_settings_and_credentials_are_kept(git, sh):
    assert await git.get_config("pull.rebase") is None
    await git.set_config("pull.rebase", "true")
    assert await git.get_config("pull.rebase") == "true"
    await git.configure_user("Zoë", "z@example.invalid")
    assert sh("git config user.name") == "Zoë\n"
    await git.dangerously_authenticate("me", "secret", host="localhost")
    assert "password=secret" in sh("echo url=https://localhost | git credential fill")
