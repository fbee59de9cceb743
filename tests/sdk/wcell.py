"""The command line as a real process, with pipes or on a terminal."""

import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

from tests.api.harness import PATIENCE, ROOT, read_proc, wait_until

COMMAND = [sys.executable, "-m", "warmcell._cli"]
TAKE_TERMINAL = ["setsid", "--ctty"]


def environment(state, **more):
    """It can find no server but that folder's, and can start none."""
    own = {
        "PYTHONPATH": str(ROOT / "sdk/src"),
        "WARMCELL_STATE_DIR": str(state),
        "WARMCELL_COMMAND": "false",
        "XDG_STATE_HOME": os.path.abspath("user-state"),
        "PYTHONUNBUFFERED": "",
        "PYTHONDONTWRITEBYTECODE": "",
        "INPUTRC": os.devnull,
        "TERM": "xterm",
    }
    return os.environ | own | more


def heed_ctrl_c():
    """A shell has its background jobs ignore it, and the tests may be one."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Wcell:
    def __init__(self, state, **variables):
        self.env = environment(state, **variables)

    @contextmanager
    def start(self, *words, prefix=(), **streams):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        command = [*prefix, *COMMAND, *words]
        with subprocess.Popen(command, env=self.env, preexec_fn=heed_ctrl_c, **streams) as process:
            try:
                yield process
            finally:
                process.kill()

    def __call__(self, *words, input=b"", status=0):
        """Returns its stdout and stderr, with their line ends as they came."""
        with self.start(*words) as process:
            out, err = (each.decode() for each in process.communicate(input))
        assert process.returncode == status, out + err
        return out, err

    def refusal(self, *words, **options):
        out, err = self(*words, status=125, **options)
        assert out == "" and err.startswith("wcell: ") and err.count("\n") == 1, out + err
        return err

    @contextmanager
    def on_terminal(self, *words):
        ours, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with (
            open(ours, "r+b", 0) as device,
            self.start(*words, prefix=TAKE_TERMINAL, **streams) as process,
        ):
            os.close(theirs)
            yield Terminal(device, process)


class Terminal:
    def __init__(self, device, process):
        self.device, self.process = device, process
        self.unread = b""

    def read_more(self):
        assert select.select([self.device], [], [], 60 * PATIENCE)[0], self.unread
        try:
            self.unread += self.device.read(1 << 16)
        except OSError:
            return False
        return True

    def expect(self, text):
        """Returns what came before it."""
        while text.encode() not in self.unread:
            assert self.read_more(), f"it ended without {text!r}: {self.unread}"
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def type(self, text):
        self.device.write(text.encode())

    def enter(self, line, prompt=">>> "):
        """Returns what was shown between the line's echo and the next prompt."""
        self.type(f"{line}\r")
        self.expect("\n")
        return self.expect(prompt)

    def wait_until_asleep(self):
        """Python's readline misses a signal that comes just before it waits for a key."""
        wait_until(lambda: ") S " in read_proc(self.process.pid, "stat"), "it waits for a key")

    def rest(self, status=0):
        while self.read_more():
            pass
        assert self.process.wait() == status, self.unread
        return self.unread.decode()
