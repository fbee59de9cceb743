"""What the tests of containment share: a bystander, and a census of what a server holds."""

import os
import socket
import subprocess
from ast import literal_eval
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from .harness import (
    ADMIN_KEY,
    ISOLATION,
    LAUNCH_PREFIX,
    PATIENCE,
    SEEN_UNDER_GVISOR,
    Server,
    error_of,
    finish,
    read_proc,
    wait_until,
)
from .running_cells import has_file, in_background

MIB = 1 << 20
UNDER_GVISOR = "open('/proc/mounts').read().startswith('none / 9p')"

# Of a sandbox, as the host sees it.
FIRST_PROCESS = "warmcell-keeper" if ISOLATION == "gvisor" else "warmcell-init"

# How far a cell may get beyond `memory_mb`. See docs/gvisor.md.
SLACK_MB = 192 if ISOLATION == "gvisor" else 0

# No pool, and time to spare: with the usual grace, a stalled machine turns "kept" to "rolled_back".
QUIET_AND_PATIENT = ("--pool", 0, "--timeout-s", 60 * PATIENCE, "--grace-s", 3 * PATIENCE)

# The end of a cell that is there to be stopped.
LINGER = f"\nimport time; time.sleep({25 * PATIENCE})"


def value_of(session, code, **fields):
    """The value of a cell's last expression, which must be a literal."""
    return literal_eval(session.ok(code, **fields)["result"])


def too_much(mb):
    """Code for bytes that are too many for a `memory_mb` of less than `mb`."""
    return f"b'x' * ({mb + SLACK_MB} << 20)"


def message_of(reply, status):
    """The message of a cell that must have ended with this status."""
    assert reply["status"] == status, (reply["status"], reply["error"], reply["stderr"])
    return reply["error"]["message"]


def refusal(response, status, code):
    """The message of a request that must have been refused in this way."""
    error = error_of(response, status)
    assert error["code"] == code, error
    if status in (429, 503):
        assert int(response.headers["Retry-After"]) > 0
    return error["message"]


def set_limits(session, **limits):
    response = session.client.patch(session.path, json={"limits": limits})
    assert response.status_code == 200, response.text
    assert response.json()["limits"].items() >= limits.items()


def start_cell(session, code=LINGER, **fields):
    """Returns the future response, once the cell is running."""
    session.client.delete(session.file_url("begun"))
    future = in_background(session.post_cell, f"open('begun', 'w').close()\n{code}", **fields)
    wait_until(lambda: future.done() or has_file(session, "begun"), "the cell has begun")
    return future


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30 * PATIENCE)


def request_head(method, path, length=0):
    return (
        f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ADMIN_KEY}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
    ).encode()


def status_on(connection):
    """The status of the next reply, or None if the server closes the connection instead."""
    with suppress(ConnectionError), connection.makefile("rb") as reply:
        if line := reply.readline():
            return int(line.split()[1])
    return None


def unfinished_uploads(server):
    return os.listdir(server.state / "incoming")


def start_upload(server, session, path):
    """Sends half of a 4 MiB file, and returns the connection once some of that is on disk."""
    connection = connect(server)
    connection.sendall(request_head("PUT", session.file_url(path), 4 * MIB) + bytes(2 * MIB))
    wait_until(lambda: unfinished_uploads(server), "the upload has begun")
    return connection


def cgroups_of(pid):
    """The folder of a process's cgroup for each v1 controller, and under "" for v2."""
    mounts = [line.split() for line in read_proc("self", "mounts").splitlines()]
    folders = {}
    for line in read_proc(pid, "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        for name in controllers.split(","):
            for _, folder, kind, options, *_ in mounts:
                if (kind == "cgroup" and name in options.split(",")) if name else kind == "cgroup2":
                    folders.setdefault(name, Path(folder + path))
    return folders


def processes_of(server, session, name=None):
    return [pid for pid in server.processes(name) if session.id in read_proc(pid, "cgroup")]


def the_process(server, session, name):
    """Waits until there is just one: an earlier one, or a copy, may still be on its way out."""
    return wait_until(
        lambda: len(found := processes_of(server, session, name)) == 1 and found[0],
        f"the session has one {name}",
    )


def sandbox_cgroups(server, session):
    init = the_process(server, session, FIRST_PROCESS)
    return {name: path for name, path in cgroups_of(init).items() if session.id in path.name}


def descriptors_of(pid):
    """How many are open besides clients' connections, or None if we may not look."""
    sockets = [line.split() for line in read_proc(pid, "net/tcp").splitlines()[1:]]
    open_connections = {f"socket:[{fields[9]}]" for fields in sockets if fields[3] == "01"}
    try:
        targets = []
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                targets.append(os.readlink(link))
    except PermissionError:
        return None
    return sum(target not in open_connections and not is_dial(target) for target in targets)


def is_dial(target):
    """The server keeps a few such files open for whichever live sandboxes ran last."""
    return target.startswith("/sys/fs/cgroup/") and os.path.isfile(target)


PARTS = ["anchor", "init", "janito", "launch", "templ", "twin"]
AT_REST = ["python\n", *(f"warmcell-{part}\n" for part in PARTS)]
if ISOLATION == "gvisor":
    AT_REST = [f"{name}\n" for name in SEEN_UNDER_GVISOR]


def process_names(server):
    """Without gVisor's own, which come and go."""
    names = sorted(read_proc(pid, "comm") for pid in server.processes())
    return [name for name in names if ISOLATION != "gvisor" or name.startswith("warmcell-")]


class Bystander:
    """A session that minds its own business, on a server with no pool."""

    def __init__(self, server):
        self.server = server
        self.session = server.session()
        self.session.upload("notes.txt", b"mine")
        self.session.ok("answer = 42")
        cgroups = set(sandbox_cgroups(server, self.session).values())
        self.cgroup_parents = {path.parent for path in cgroups}

        # Stated and not counted, since the trial sandbox and the twin's maker take a while to go.
        known = {"folders": [self.session.id], "processes": AT_REST, "cgroups": cgroups}
        self.usual = wait_until(
            lambda: (found := self.census()).items() >= known.items() and found,
            "the server is at rest",
        )

    def census(self):
        server = self.server
        return {
            "folders": os.listdir(server.state / "sessions"),
            "uploads": unfinished_uploads(server),
            "processes": process_names(server),
            "descriptors": descriptors_of(server.pid),
            "mounts": read_proc(server.pid, "mounts").count("\n"),
            "cgroups": {
                path for parent in self.cgroup_parents for path in parent.iterdir() if path.is_dir()
            },
        }

    def finds_the_usual(self, but=()):
        """The first census may have counted a descriptor that was about to be closed."""
        found = self.census()
        if found["descriptors"] is not None:
            self.usual["descriptors"] = min(self.usual["descriptors"], found["descriptors"])
        return all(found[name] == self.usual[name] for name in found.keys() - but)

    def assert_unharmed(self):
        reply = self.session.ok("answer, open('notes.txt').read()")
        assert (reply["result"], reply["kernel_state"]) == ("(42, 'mine')", "kept")
        assert reply["stderr"] == ""

    def assert_no_trace(self):
        """Deletes every other session, after which the server must hold what it held at first."""
        client = self.server.client
        for listed in client.get("/v1/sessions").json()["sessions"]:
            if listed["id"] != self.session.id:
                assert client.delete(f"/v1/sessions/{listed['id']}").status_code == 204
        self.assert_unharmed()
        with suppress(AssertionError):
            wait_until(self.finds_the_usual, "nothing is left behind")
            return
        for name, held in self.census().items():
            assert held == self.usual[name], f"{name}: {held}, and at first {self.usual[name]}"


@contextmanager
def serving(tmp_path_factory, *flags, **options):
    """A server for a fixture that outlives one test. It has no pool."""
    server = Server(tmp_path_factory.mktemp("server"), *QUIET_AND_PATIENT, *flags, **options)
    try:
        yield server.start()
    finally:
        finish(server)


def start_on_own_disk(new_server, megabytes, *flags):
    """A server whose state folder is a small tmpfs that nothing else writes to, or sees."""
    unshare = ["unshare", "--mount"]
    if os.geteuid() != 0:
        unshare += ["--map-current-user", "--keep-caps"]
    script = (
        f'mount -t tmpfs -o size={megabytes}m,mode=700 state "$0" && '
        'exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
    )
    server = new_server(*QUIET_AND_PATIENT, *flags)
    server.state.mkdir()
    prefix = [*unshare, "sh", "-c", script, server.state]
    trial = subprocess.run([*prefix, "true"], capture_output=True, text=True, check=False)
    if trial.returncode != 0:
        pytest.skip(f"cannot mount a tmpfs in a mount namespace: {trial.stderr.strip()}")
    server.command[len(LAUNCH_PREFIX) : len(LAUNCH_PREFIX)] = prefix
    return server.start()


def covers(*names):
    """Marks a test as the one that tries these limits from both sides. Read from the source."""
    return lambda test: test


def as_flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
