"""A server on a real file system of its own, whose power a test can cut."""

import fcntl
import os
import shutil
import signal
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from .harness import LAUNCH_PREFIX, PATIENCE, Server, finish, wait_until

# The same numbers in ext4 and XFS.
FS_IOC_SHUTDOWN = 0x8004587D
FS_SHUTDOWN_FLAGS_NOLOGFLUSH = 2

# The least that XFS accepts. The image is sparse.
IMAGE_BYTES = 300 << 20

# Left to itself, ext4 would commit its journal every 5 s, and hide a sync that is missing.
MOUNT_OPTIONS = {"ext4": "loop,commit=600", "xfs": "loop"}


class ServerOnDisk(Server):
    """Mounts an image in a namespace of its own, so the loop device goes when the server does."""

    def __init__(self, folder, kind, *flags):
        self.image = folder / "image"
        script = f'mount -t {kind} -o {MOUNT_OPTIONS[kind]} "$0/image" "$0/state" && exec "$@"'
        self.mounting = ["unshare", "--mount", "sh", "-c", script, folder]
        flags = ("--pool", 0, "--timeout-s", 60 * PATIENCE, "--min-free-disk-mb", 0, *flags)
        super().__init__(folder, *flags, prefix=[*LAUNCH_PREFIX, *self.mounting])

    def disk(self):
        """The state folder, as the running server sees it."""
        return Path(f"/proc/{self.pid}/cwd")

    def wait_until_detached(self):
        command = ["losetup", "--associated", self.image]
        wait_until(lambda: not subprocess.check_output(command), "the loop device is detached")

    def lose_power(self):
        """Drops all that has not reached the disk, and starts the server again."""
        (self.disk() / "unsynced").write_text("lost")
        state = os.open(self.disk(), os.O_RDONLY)
        try:
            fcntl.ioctl(state, FS_IOC_SHUTDOWN, struct.pack("I", FS_SHUTDOWN_FLAGS_NOLOGFLUSH))
        finally:
            os.close(state)
        self.stop(signal.SIGKILL)
        self.wait_until_detached()
        self.start()
        with (self.disk() / "unsynced").open("a+") as unsynced:
            unsynced.seek(0)
            assert unsynced.read() != "lost", "the cut lost nothing, so it proves nothing"
        (self.disk() / "unsynced").unlink()


@contextmanager
def serving_on(kind, folder, *flags):
    if os.geteuid() != 0:
        pytest.skip("only root can mount an image")
    if shutil.which(f"mkfs.{kind}") is None:
        pytest.skip(f"mkfs.{kind} is not installed")
    server = ServerOnDisk(folder, kind, *flags)
    server.state.mkdir()
    try:
        with server.image.open("wb") as image:
            image.truncate(IMAGE_BYTES)
        subprocess.run([f"mkfs.{kind}", "-q", server.image], check=True)
        trial = subprocess.run(
            [*server.mounting, "true"], capture_output=True, text=True, check=False
        )
        if trial.returncode != 0:
            pytest.skip(f"cannot mount {kind} on a loop device: {trial.stderr.strip()}")
        server.wait_until_detached()
        yield server.start()
    finally:
        finish(server)
        server.wait_until_detached()
        server.image.unlink()
