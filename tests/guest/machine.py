"""Boots the guest: emulated, with no network device, and able to write to one folder only."""

import contextlib
import json
import os
import platform
import shutil
import subprocess
from dataclasses import asdict, dataclass
from xml.etree import ElementTree

from tests.api.harness import BINARY, PATIENCE, ROOT

from .kernel import ensure_kernel, make_initramfs, run

TIME_LIMIT_S = 900 * PATIENCE
GUEST_PATIENCE = 10 * PATIENCE
MEMORY_MB = 3072
DISK_MB = 8192  # Sparse.
KERNEL_OPTIONS = (
    *("console=ttyS0", "loglevel=3", "panic=-1", "no_timer_check"),
    # For speed. None changes what a system call does.
    *("mitigations=off", "init_on_alloc=0", "tsc=reliable", "cryptomgr.notests"),
)

# Debian keeps mkfs.ext4 off an ordinary user's PATH.
SEARCH_PATH = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
PACKAGES = {
    "qemu-system-x86_64": "qemu-system-x86",
    "busybox": "busybox-static",
    "cpio": "cpio",
    "mkfs.ext4": "e2fsprogs",
}


@dataclass
class Suite:
    """One run of pytest in the guest."""

    as_root: bool
    arguments: list[str]


def obstacle():
    """Why this host cannot run the guest, or None."""
    if platform.machine() != "x86_64":
        return "the guest runs the host's programs, which must be for x86-64"
    if platform.freedesktop_os_release()["ID"] != "debian":
        return "the guest's kernel comes from apt, so the host must be Debian"
    for program, package in PACKAGES.items():
        if shutil.which(program, path=SEARCH_PATH) is None:
            return f"the guest needs the package {package}"
    return None


def escaped(path):
    return str(path).replace(",", ",,")


def share(tag, path, writable=False):
    options = f"local,path={escaped(path)},mount_tag={tag},security_model=none,multidevs=remap"
    return ["-virtfs", options if writable else f"{options},readonly=on"]


class Guest:
    def __init__(self, folder, *qemu_options):
        self.folder = folder
        self.qemu_options = qemu_options
        self.exchange = folder / "exchange"
        self.console_path = folder / "console"
        self.disk = folder / "disk"

    def run(self, suites):
        """Boots, runs the suites, and returns once the guest is off or out of time."""
        plan = {
            "checkout": str(ROOT),
            "uid": ROOT.stat().st_uid or 1000,
            "patience": GUEST_PATIENCE,
            "suites": {name: asdict(suite) for name, suite in suites.items()},
        }
        self.exchange.mkdir()
        (self.exchange / "plan.json").write_text(json.dumps(plan))
        mkfs = shutil.which("mkfs.ext4", path=SEARCH_PATH)
        run(mkfs, "-q", "-E", "lazy_itable_init,lazy_journal_init", self.disk, f"{DISK_MB}M")
        try:
            with (
                self.console_path.open("w") as console,
                contextlib.suppress(subprocess.TimeoutExpired),
            ):
                subprocess.run(
                    self.command(),
                    stdin=subprocess.DEVNULL,
                    stdout=console,
                    stderr=console,
                    timeout=TIME_LIMIT_S,
                    check=False,
                )
        finally:
            self.disk.unlink()

    def command(self):
        return [
            *("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot"),
            # One processor, because on a busy host each of several spins waiting for the others.
            *("-accel", "tcg", "-cpu", "Nehalem", "-smp", "1", "-m", str(MEMORY_MB)),
            *("-nic", "none", "-display", "none", "-serial", "stdio"),
            *("-kernel", ensure_kernel(), "-initrd", make_initramfs(self.folder)),
            *("-append", " ".join(KERNEL_OPTIONS)),
            *("-drive", f"file={escaped(self.disk)},format=raw,if=virtio,cache=unsafe"),
            *share("root", "/"),
            *share("checkout", ROOT),
            *share("programs", BINARY.parent),
            *share("exchange", self.exchange, writable=True),
            *self.qemu_options,
        ]

    def console(self):
        return self.console_path.read_text(errors="replace")

    def mishaps(self, suite):
        """Says of each test that did not pass why not."""
        report = self.exchange / f"{suite}.xml"
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
        if not cases:
            return [f"the guest ended, or ran out of time, at: {self.console()[-300:]}"]
        return [
            f"{case.get('name')}: {part.tag}: {part.get('message')}"
            for case in cases
            for part in case
            if part.tag in ("failure", "error", "skipped")
        ]
