"""Cells and commands: their results, streams, and cancellation."""

import pickle
import signal
import subprocess

import pytest
import warmcell
from warmcell import Client

from tests.api.harness import wait_until

from .proxy import reply
from .support import gate, python, statuses, wait_for_file


def test_a_failed_cell_is_a_value(shared):
    run = shared.run("print('before'); 1 / 0")
    assert (run.ok, run.stdout, run.error.name) == (False, "before\n", "ZeroDivisionError")
    with pytest.raises(warmcell.ExecutionError, match="division by zero") as caught:
        run.raise_for_status()
    assert pickle.loads(pickle.dumps(caught.value)).execution == run
    assert shared.run("6 * 7").raise_for_status().result == "42"


def test_commands_take_text_or_arguments(shared):
    run = shared.command("echo $A $PWD; exit 3", env={"A": "a"}, cwd="/tmp")
    assert (run.stdout, run.exit_code, run.ok) == ("a /tmp\n", 3, False)
    assert shared.command(["sort"], stdin="b\na\n").stdout == "a\nb\n"


def test_output_arrives_while_the_cell_runs(shared):
    seen = []

    def on_output(output):
        seen.append((output.type, output.text))
        shared.write("heard", "")

    run = shared.run(f"print('a\\u2028b', end='')\n{gate('heard')}7", on_output=on_output)
    assert seen == [("stdout", "a\u2028b"), ("result", "7")] and run.result == "7"


def test_a_stream_is_whole_however_late_it_is_read_and_has_only_its_own(shared):
    job = shared.start_command("seq 20000")
    shared.run("print('another')")
    assert job.wait().truncated
    numbers = "".join(f"{n}\n" for n in range(1, 20001))
    assert "".join(output.text for output in job.stream()) == numbers
    assert list(job.stream()) == []
    assert job.wait(max_output_chars=10**6).stdout == numbers


def test_a_stream_has_updates_and_clears(shared):
    code = """
from IPython.display import clear_output
display(1, display_id=True).update(2)
clear_output()
"""
    outputs = [(each.type, each.text) for each in shared.start(code).stream()]
    assert outputs == [("display", "1"), ("update", "2"), ("clear", "")]


def test_a_stream_whose_events_are_gone_begins_with_the_output_so_far(shared):
    job = shared.start("for _ in range(6): display({'text/html': 'x' * 10**6}, raw=True)\n1 / 0")
    job.wait()
    types = [output.type for output in job.stream()]
    assert types == ["display"] * 6 + ["error"]


def test_a_reader_that_falls_behind_is_told_and_gets_the_end(proxy, proxied, shared):
    job = proxied.attach(shared.id).start(f"print(1, end='')\n{gate('behind')}1 / 0")
    outputs = job.stream()
    assert next(outputs).text == "1"
    outputs.close()
    shared.write("behind", "")
    job.wait()
    proxy.plan(b"/events", answer=reply(200, b"event: gap\ndata: {}\n\n"))
    assert [output.type for output in job.stream()] == ["gap", "error"]


def test_a_job_can_be_found_joined_and_waited_for(client, shared):
    started = shared.start(f"print('early')\n{gate('joined')}print('late')")
    wait_until(lambda: started.wait(wait_s=0.01).stdout == "early\n", "it has printed")
    assert not started.execution.done
    job = client.attach(shared.id).job(started.id)
    outputs = job.stream()
    assert next(outputs).text == "early\n"
    shared.write("joined", "")
    assert "".join(each.text for each in outputs) == "late\n"
    assert job.execution.ok and started.wait().ok


def test_cancel_interrupt_and_leaving_a_job(session):
    running = session.start(f"open('began', 'w')\n{gate('never')}")
    assert session.start("1").cancel().status == "interrupted"
    with session.start("2"):
        wait_for_file(session, "began")
    assert statuses(session) == ["running", "interrupted", "interrupted"]
    session.interrupt()
    assert running.wait().status == "interrupted"


def test_a_callback_that_raises_cancels_the_cell(session):
    with pytest.raises(ZeroDivisionError):
        session.run(f"print(1)\n{gate('never')}", on_output=lambda output: 1 / 0)
    assert statuses(session) == ["interrupted"]


def test_a_one_shot_run_streams_and_leaves_its_files(client, tmp_path):
    seen = []
    run = client.run("print('hi'); open('ü #?%.txt', 'w').write('x');", on_output=seen.append)
    assert "".join(output.text for output in seen) == "hi\n"
    assert client.download(run.artifacts[0], tmp_path) == tmp_path / "ü #?%.txt"
    assert (tmp_path / "ü #?%.txt").read_text() == "x"
    assert client.start(gate("never")).cancel().status == "interrupted"


def test_the_clients_timeout_does_not_end_a_long_cell(server, shared):
    with Client(server.url, server.key, silence_s=0.25) as hasty:
        assert hasty.attach(shared.id).run("import time; time.sleep(0.7); 1").result == "1"


@pytest.mark.parametrize("queued", [False, True])
def test_ctrl_c_cancels_that_execution_and_no_other(server, session, queued):
    def in_history(count):
        wait_until(lambda: len(statuses(session)) == count, "the cell has arrived")

    if queued:
        other = session.start(gate("go"))
    callback = "print" if queued else "None"
    code = f"""
import signal, warmcell
signal.signal(signal.SIGINT, signal.default_int_handler)
warmcell.Client().attach({session.id!r}).run({gate("never")!r}, on_output={callback})
"""
    with subprocess.Popen(**python(code, server), stderr=subprocess.PIPE) as program:
        in_history(1 + queued)
        if not queued:
            other = session.start(gate("go"))
        program.send_signal(signal.SIGINT)
        assert program.stderr.read().endswith("KeyboardInterrupt\n")
    assert [each.status for each in session.history() if each.id != other.id] == ["interrupted"]
    session.write("go", "")
    assert other.wait().ok


def test_text_for_a_model_says_all_that_happened(session):
    run = session.run(
        "import sys; x = 1; open('out.csv', 'w').write('abc'); display('shown')\n"
        "print('a' * 500); print('careful', file=sys.stderr); {}['key']",
        max_output_chars=300,
    )
    for part in ["aaa", "[stderr]\ncareful", "'shown'", "[status: error]", "KeyError: 'key'"]:
        assert run.to_text().count(part) >= 1
    assert "[truncated]" in run.to_text() and "[files] out.csv (created, 3 bytes)" in str(run)
    assert session.run("x").to_text() == "1"
    assert session.run("pass").to_text() == "[no output]"
    assert session.command("exit 4").to_text() == "[status: error, exit code 4]"
    assert "`timeout_s`" in session.run(gate("never"), timeout_s=0.05).to_text()

    session.run("numbers = (n for n in range(3))")
    session.pause()
    assert "[lost variables] numbers" in session.run("x").to_text()


def test_jupyter_gets_images_and_no_markup_of_the_cells(shared):
    run = shared.run("""
print('<script>1</script>')
display({'text/html': '<script>2</script>', 'text/plain': '<script>3'}, raw=True)
display({'image/svg+xml': '<svg onload="4"/>'}, raw=True)
display({'image/png': '"><script>5'}, raw=True)
open('"><script>6', 'w')
raise ValueError('<script>7')
""")
    html = run._repr_mimebundle_(include=None, exclude=None)["text/html"]
    assert "<script" not in html and "<svg" not in html
    assert all(f"&lt;script&gt;{n}" in html for n in (1, 3, 6, 7))
    assert f'<img src="{run.images[0].data_url}"' in html and '<a href="http://' in html
    assert run.images[0].data == b'<svg onload="4"/>'


def test_its_text_cannot_drive_a_terminal(shared):
    sent = "\ra\x1b[31mb\x1b]0;c\x07\x1bd\x9b\b\x7f\te\né"
    run = shared.run(f"print({sent!r}); raise ValueError({sent!r})")
    with pytest.raises(warmcell.ExecutionError) as caught:
        run.raise_for_status()
    assert sent[1:] in run.stdout
    for text in (str(run), run.to_text(), str(caught.value)):
        assert "ab]0;cd\te\né" in text
        assert {each for each in text if not each.isprintable()} == {"\t", "\n"}


def test_a_stream_brings_a_prompt_that_can_be_answered(shared):
    with shared.start("input('Who? '), input()", allow_input=True, tag="asking") as job:
        prompts = (output.text for output in job.stream() if output.type == "prompt")
        assert next(prompts) == "Who? "
        job.send("me")
        assert next(prompts) == ""
        job.close_input()
        assert list(prompts) == []
    assert (job.execution.stdout, job.execution.error.name) == ("Who? me\n", "EOFError")
    assert job.execution.tag == "asking"


def test_a_second_kernel_has_its_own_variables(shared):
    kernel = shared.add_kernel(cwd="/tmp").id
    assert shared.run("only_here = 1", kernel=kernel).kernel == kernel
    assert [variable.name for variable in shared.variables(kernel=kernel)] == ["only_here"]
    assert shared.run("only_here").error.name == "NameError"
    shared.restart_kernel(kernel)
    assert shared.run("only_here", kernel=kernel).error.name == "NameError"
    shared.remove_kernel(kernel)
    assert [each.id for each in shared.kernels()] == ["main"]
