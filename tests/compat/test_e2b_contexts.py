"""Contexts: kernels that share a sandbox."""

import pytest
from e2b import NotFoundException, SandboxException

from tests.api.running_cells import until_file
from tests.compat.e2b_cells import ok, printed, start


def listed(contexts):
    return [(context.language, context.cwd) for context in contexts]


def test_a_context_has_its_own_variables_and_folder(sandbox):
    context = sandbox.create_code_context(cwd="new földer")
    assert listed([context]) == [("python", "/home/user/new földer")]
    ok(sandbox, "x = 1; open('shared', 'w').write('both');")

    assert sandbox.run_code("x", context=context).error.name == "NameError"
    execution = ok(sandbox, "open('../shared').read()", context=context)
    assert (execution.text, execution.execution_count) == ("both", 2)
    assert ok(sandbox, "x", language="python").text == "1"


def test_contexts_are_listed_restarted_and_removed(sandbox):
    shell = sandbox.create_code_context(language="bash", cwd="/tmp")
    ok(sandbox, "x=1", context=shell)
    assert printed(sandbox, "echo $x$PWD", language="bash") == "/home/user\n"
    main, *others = sandbox.list_code_contexts()
    assert listed([main, *others]) == [
        ("python", "/home/user"),
        ("bash", "/tmp"),
        ("bash", "/home/user"),
    ]

    ok(sandbox, "kept = 1")
    sandbox.restart_code_context(shell)
    assert printed(sandbox, "echo $x$PWD", context=shell) == "/tmp\n"
    sandbox.remove_code_context(shell.id)
    assert [context.id for context in sandbox.list_code_contexts()] == [main.id, others[1].id]
    for use in sandbox.restart_code_context, sandbox.remove_code_context:
        with pytest.raises(NotFoundException):
            use(shell)
    with pytest.raises(NotFoundException):
        sandbox.run_code("true", context=shell)

    with pytest.raises(SandboxException, match="restart it instead"):
        sandbox.remove_code_context(main)
    assert ok(sandbox, "kept", context=main).text == "1"
    sandbox.restart_code_context(main)
    assert sandbox.run_code("kept").error.name == "NameError"


@pytest.mark.anyio
async def test_the_async_sdk_manages_contexts(async_shared):
    context = await async_shared.create_code_context()
    assert context in await async_shared.list_code_contexts()
    await async_shared.run_code("x = 1", context=context)
    assert (await async_shared.run_code("x", context=context)).text == "1"
    await async_shared.restart_code_context(context)
    assert (await async_shared.run_code("x", context=context)).error.name == "NameError"
    await async_shared.remove_code_context(context)
    assert context not in await async_shared.list_code_contexts()


def test_contexts_run_side_by_side(server, shared):
    other = shared.create_code_context()
    waiting = start(server, shared, until_file("from-the-other"))
    ok(shared, "open('from-the-other', 'w').close()", context=other)
    assert waiting.result().error is None


def test_removing_a_context_ends_its_cell_with_an_error(server, shared):
    context = shared.create_code_context()
    running = start(server, shared, "time.sleep(3600)", context=context)
    shared.remove_code_context(context)
    assert running.result().error is not None


def test_a_context_in_another_language_is_refused(shared):
    before = shared.list_code_contexts()
    with pytest.raises(SandboxException, match=r"does not support the language.*java"):
        shared.create_code_context(language="java")
    assert shared.list_code_contexts() == before


def test_contexts_survive_a_pause_and_a_fork(sandbox):
    context = sandbox.create_code_context(cwd="/home/user/inner")
    ok(sandbox, "x = 'main'")
    ok(sandbox, "import os; x = 'other'", context=context)
    ok(sandbox, "mkdir sub; cd sub; x=bash; f() { echo $x $PWD $E2B_SANDBOX_ID; }", language="bash")
    sandbox.pause()
    sandbox.connect()

    (child,) = sandbox.fork()
    with child:
        for each in sandbox, child:
            assert ok(each, "x").text == "main"
            assert printed(each, "print(x, os.getcwd())", context=context) == (
                "other /home/user/inner\n"
            )
            assert printed(each, "f", language="bash") == f"bash /home/user/sub {each.sandbox_id}\n"
