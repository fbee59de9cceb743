"""Broken connections and full servers."""

import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import warmcell
from warmcell import Client
from warmcell._sync import runtime

from tests.api.harness import Server, finish

from .proxy import Proxy, refusal, reply
from .support import gate, statuses, wait_for_file


@pytest.fixture
def delays(monkeypatch):
    taken = []
    monkeypatch.setattr(runtime, "sleep", taken.append)
    return taken


def keys_of(heads):
    return [re.search(rb"(?i)idempotency-key: (\w+)", head)[1] for head in heads]


def test_a_lost_reply_repeats_nothing(proxy, proxied, delays):
    for request in (b"POST /v1/sessions ", b"/execute", b"/execute", b"/executions/", b"/fork"):
        proxy.plan(request)
    with proxied.session(metadata={"test": "lost"}) as session:
        assert session.run("n = globals().get('n', 0) + 1; n").result == "1"
        assert statuses(session) == ["ok"]
        with session.fork()[0]:
            assert len(list(proxied.sessions(metadata={"test": "lost"}))) == 2
    assert not proxy.faults
    assert len(set(keys_of(proxy.seen(b"POST ")))) == 3 and len(proxy.seen(b"POST ")) == 7


def test_a_stream_that_is_cut_loses_and_repeats_nothing(proxy, proxied, shared, delays):
    cuts = [proxy.plan(b"/events", at=at) for at in (b"never", b"line 2", b"line 4", b"done")]
    seen = []

    def on_output(output):
        seen.append(output.text)
        shared.write(f"line {len(seen)}", "")

    script = 'for n in $(seq 5); do echo line $n; until [ -e "line $n" ]; do sleep .01; done; done'
    assert proxied.attach(shared.id).command(script, on_output=on_output).ok
    assert seen == [f"line {n}\n" for n in range(1, 6)]
    assert all(cut.happened.is_set() for cut in cuts[1:])


def test_a_joined_stream_that_is_cut_says_so(proxy, proxied, shared, delays):
    started = shared.start(f"print('a', end='')\n{gate('cut')}print('missed')")
    proxy.plan(b"/executions/", at=b"never")
    job = proxied.attach(shared.id).job(started.id)
    proxy.plan(b"/executions/", at=b"missed")
    outputs = job.stream()
    assert next(outputs).text == "a"
    shared.write("cut", "")
    assert next(outputs).type == "gap"
    list(outputs)
    assert job.execution.stdout == "amissed\n"


def test_ctrl_c_before_the_id_is_known_still_cancels(proxy, proxied, session):
    held = proxy.plan(b"/execute", hold=True)
    main = threading.get_ident()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=lambda: (held.wait(), signal.pthread_kill(main, signal.SIGINT))).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            proxied.attach(session.id).run(gate("never"))
    finally:
        signal.signal(signal.SIGINT, before)
    assert statuses(session) == ["interrupted"]


def test_backoff_grows_has_jitter_and_honours_retry_after(proxy, proxied, delays):
    for _ in range(4):
        proxy.plan(b"/v1/info", answer=reply(502, b"Bad Gateway"))
    proxy.plan(b"/v1/info", answer=refusal(429, "quota_exceeded", Retry_After=9))
    assert proxied.server_info().version
    for number, delay in enumerate(delays[:4]):
        assert 0.05 * 2**number < delay < 0.1 * 2**number
    assert len(delays) == 5 and 9 < delays[4] < 11


@pytest.mark.parametrize("wait", [3600, "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_wait_beyond_the_budget_is_left_to_the_caller(proxy, proxied, delays, wait):
    proxy.plan(b"/v1/info", answer=refusal(429, "quota_exceeded", Retry_After=wait))
    with pytest.raises(warmcell.QuotaError) as caught:
        proxied.server_info()
    assert caught.value.retry_after_s >= 3600 and delays == []


def test_retries_end(server, proxy):
    for _ in range(50):
        proxy.plan(b"/v1/info")
    with pytest.raises(warmcell.ConnectionFailedError, match=r"gave up after 0\.2 s"):
        Client(proxy.url, server.key, retry_for_s=0.2).server_info()
    assert 1 < len(proxy.requests) < 10


def test_a_repeated_delete_or_pause_ends_as_the_first_would(proxy, proxied, session, delays):
    far = proxied.attach(session.id)
    far.write("doomed", "")
    proxy.plan(b"DELETE")
    far.remove("doomed")
    with pytest.raises(warmcell.NotFoundError):
        far.remove("doomed")
    proxy.plan(b"/pause", answer=reply(502, b""))
    proxy.plan(b"/pause", answer=reply(200, far.info.raw))
    assert far.pause().state == "paused"


@pytest.mark.parametrize("remote", ["big", "folder"])
def test_transfers_survive_cuts(proxy, proxied, shared, tmp_path, delays, remote):
    content = os.urandom(1 << 20)
    local = tmp_path / "source" if remote == "big" else tmp_path / "source/big"
    local.parent.mkdir(exist_ok=True)
    local.write_bytes(content)
    far = proxied.attach(shared.id)
    proxy.plan(b"PUT", sent=300_000)
    far.upload("source", remote)
    proxy.plan(b"/files/big" if remote == "big" else b"/archive", after=300_000)
    copy = far.download(remote, "copy")
    assert (copy if remote == "big" else copy / "big").read_bytes() == content
    assert not proxy.faults and (b"Range: bytes=" in proxy.requests[-1]) == (remote == "big")


def test_a_file_that_changes_during_a_cut_is_not_spliced(proxy, proxied, shared, monkeypatch):
    shared.write("changing", b"a" * 10**6)
    monkeypatch.setattr(runtime, "sleep", lambda _: shared.write("changing", b"b" * 10**6))
    proxy.plan(b"/files/changing", after=300_000)
    assert proxied.attach(shared.id).read("changing") == b"b" * 10**6


def test_nothing_runs_twice_across_a_restart(tmp_path, monkeypatch):
    """Its ceiling on timeouts is also lower than the client's usual wait."""
    flags = ("--pool", 0, "--timeout-s", 24, "--max-timeout-s", 24)
    own = Server(tmp_path, *flags, env={})
    try:
        own.start()
        monkeypatch.setenv("WARMCELL_STATE_DIR", str(own.state))
        local = Client(retry_for_s=100)
        key = (own.state / "admin-key").read_text().strip()
        with local.session() as session, Proxy(own.port) as proxy, ThreadPoolExecutor() as pool:
            far = Client(proxy.url, key, retry_for_s=100).attach(session.id)
            assert session.run("x = 1").ok
            streamed = "echo ran >> streamed; echo begun; sleep 20"
            streaming = pool.submit(session.command, streamed, on_output=lambda _: None)
            wait_for_file(session, "streamed")
            held = proxy.plan(b"/commands", hold=True)
            unanswered = pool.submit(far.command, "echo ran >> unanswered")
            held.wait()
            wait_for_file(session, "unanswered")

            proxy.refuse()
            assert own.stop() == 0
            own.start()
            proxy.port = own.port

            assert streaming.result().done and unanswered.result().done
            assert len(proxy.seen(b"/commands")) == 2
            assert session.read("streamed") == session.read("unanswered") == b"ran\n"
            assert (local.url, session.run("x").result) == (own.url, "1")
    finally:
        finish(own)
