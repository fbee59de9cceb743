"""A real warmcell server for a test, and a small client for it."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path
from unittest import SkipTest
from urllib.parse import quote

import httpx

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("WARMCELL_BINARY", ROOT / "build/release/warmcell")).resolve()
LAUNCH_PREFIX = shlex.split(os.environ.get("WARMCELL_LAUNCH_PREFIX", ""))
ADMIN_KEY = "admin-key-for-tests"

# The back end of every server's templates. gVisor's is the one on the PATH, or else Debian's.
ISOLATION = os.environ.get("WARMCELL_TEST_ISOLATION", "namespaces")
RUNSC = shutil.which("runsc") or shutil.which(ROOT / "build/runsc/usr/bin/runsc")
# No pool unless a test asks for one, since each sandbox that is started in vain costs seconds.
GVISOR_FLAGS = ["--isolation", "gvisor", "--runsc", RUNSC, "--pool", 0]
ISOLATION_FLAGS = GVISOR_FLAGS if ISOLATION == "gvisor" else []
SEEN_UNDER_GVISOR = [f"warmcell-{part}" for part in ("anchor", "janito", "keeper", "launch")]

# Multiplies every wait, for slow machines such as an emulator. No test asserts on speed.
PATIENCE = float(os.environ.get("WARMCELL_TEST_PATIENCE", "1"))


def runsc_lets_go():
    """Whether it can be made to close a file that was deleted from outside."""
    version = subprocess.run([RUNSC, "--version"], capture_output=True, text=True, check=True)
    return not re.search(r"202[0-3]\d{4}", version.stdout)


def wait_until(condition, what, seconds=30):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds * PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01 * PATIENCE)
    return value


def error_of(response, status):
    """The `error` object of a response that must have failed with this status."""
    assert response.status_code == status, response.text
    return response.json()["error"]


class Pid(int):
    """A process id that knows when its process began, since Linux gives ids out again."""

    def __init__(self, _number):
        self.began = stat_of(self)[1]


def children_of(pid):
    found = []
    try:
        for task in Path(f"/proc/{pid}/task").iterdir():
            found += map(Pid, (task / "children").read_text().split())
    except (FileNotFoundError, ProcessLookupError):
        pass
    return found


def descendants_of(pid):
    return [found for child in children_of(pid) for found in (child, *descendants_of(child))]


def read_proc(pid, name):
    """A file of /proc/PID, or "" if the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def stat_of(pid):
    """A process's state and the clock tick at which it began, or two Nones."""
    fields = read_proc(pid, "stat").rpartition(") ")[2].split()
    return (fields[0], int(fields[19])) if fields else (None, None)


def is_running(pid):
    state, began = stat_of(pid)
    return state not in (None, "Z", "X") and began == getattr(pid, "began", began)


def wait_until_gone(pids, seconds=30):
    try:
        wait_until(lambda: not any(map(is_running, pids)), "the processes have gone", seconds)
    except AssertionError as failure:
        left = [read_proc(pid, "stat")[:60] for pid in pids if is_running(pid)]
        raise AssertionError(f"{failure}: {left}") from None


def kill_and_wait(pid):
    os.kill(pid, signal.SIGKILL)
    wait_until_gone([pid])


class Session:
    def __init__(self, client, description):
        self.client = client
        self.description = description
        self.id = description["id"]
        self.path = f"/v1/sessions/{self.id}"

    def post_cell(self, code, **fields):
        return self.client.post(f"{self.path}/execute", json={"code": code, **fields})

    def run(self, code, **fields):
        """The reply to a cell, however the cell ended."""
        response = self.post_cell(code, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    def ok(self, code, **fields):
        reply = self.run(code, **fields)
        assert reply["status"] == "ok", reply["error"]
        return reply

    def file_url(self, path):
        return f"{self.path}/files/{quote(path)}"

    def upload(self, path, content):
        response = self.client.put(self.file_url(path), content=content)
        assert response.status_code == 201, response.text
        return response.json()

    def download(self, path):
        response = self.client.get(self.file_url(path))
        assert response.status_code == 200, response.text
        return response.content

    def get(self):
        response = self.client.get(self.path)
        assert response.status_code == 200, response.text
        return response.json()

    def delete(self):
        assert self.client.delete(self.path).status_code == 204


class Client(httpx.Client):
    def session(self, **settings):
        response = self.post("/v1/sessions", json=settings)
        assert response.status_code == 201, response.text
        return Session(self, response.json())


class Server:
    """Keeps its state and its log in `folder`. Can be started again after it has stopped."""

    def __init__(self, folder, *flags, env=None, prefix=LAUNCH_PREFIX):
        self.state = Path(folder) / "state"
        self.log_path = Path(folder) / "log"
        self.env = {"WARMCELL_TOKEN": ADMIN_KEY} if env is None else env
        self.command = [*prefix, BINARY, "serve", "--listen", "127.0.0.1:0"]
        self.command += ["--state-dir", self.state, *map(str, (*ISOLATION_FLAGS, *flags))]
        self.process = None
        self.clients = []

    def launch(self):
        env = {name: value for name, value in os.environ.items() if name != "WARMCELL_TOKEN"}
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                self.command, env=env | self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.pid = self.process.pid

    def start(self):
        def announcement():
            assert self.process.poll() is None, self.log()
            return re.search(r'ready at (http://\S+:(\d+))["\n]', self.log())

        self.launch()
        self.url, port = wait_until(announcement, "the server is ready", 60).groups()
        self.port = int(port)
        self.client = self.client_for(self.env.get("WARMCELL_TOKEN"))
        return self

    def client_for(self, key):
        client = Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=100 * PATIENCE,
            limits=httpx.Limits(max_connections=None),
            trust_env=False,
            verify=False,  # There is no TLS here, and loading certificates is slow.
        )
        self.clients.append(client)
        return client

    def session(self, **settings):
        return self.client.session(**settings)

    def log(self):
        return self.log_path.read_text(errors="replace")

    def processes(self, name=None):
        """The ids of the server's descendants, or of those with this name in /proc/PID/comm."""
        if ISOLATION == "gvisor" and name not in (None, *SEEN_UNDER_GVISOR):
            raise SkipTest("under gVisor, the host cannot see a sandbox's processes")
        found = descendants_of(self.pid)
        return [pid for pid in found if name in (None, read_proc(pid, "comm").strip())]

    def stop(self, signal_number=signal.SIGTERM):
        """Returns the exit status, once every process of the server's has gone too."""
        left = self.processes() if self.process.poll() is None else []
        self.process.send_signal(signal_number)
        try:
            status = self.process.wait(60 * PATIENCE)
        finally:
            self.process.kill()
            for client in self.clients:
                client.close()
        wait_until_gone(left)
        return status


def finish(server):
    """Stops a server that still runs, which must go cleanly, and removes its state."""
    try:
        if server.process is not None and server.process.returncode is None:
            status = server.stop()
            assert status == 0, f"exit status {status} after\n{server.log()[-4000:]}"
    finally:
        subprocess.run(["chmod", "-Rf", "u+rwX", server.state], check=False)
        subprocess.run(["rm", "-rf", server.state], check=True)
