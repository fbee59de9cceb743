"""A root file system booted under qemu, with Debian's kernel and systemd, and no way out."""

import json
import shlex
import socket
import subprocess
from pathlib import Path

from tests.api.harness import PATIENCE, Client, wait_until
from tests.guest.machine import KERNEL_OPTIONS, escaped

from .roots import run

PACKAGES = "dbus initramfs-tools iproute2 linux-image-cloud-amd64 runc systemd-sysv"
AGENT_UNIT = """\
[Service]
ExecStart=/usr/bin/python3 -I /root/agent.py
[Install]
WantedBy=multi-user.target
"""
NETWORK = "ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up"


def make_disk(root, disk):
    root.write("/root/agent.py", Path(__file__).with_name("agent.py").read_text())
    root.write("/etc/systemd/system/agent.service", AGENT_UNIT)
    root.write("/etc/fstab", "/dev/vda / ext4 defaults 0 0\n")
    root.run(
        "export DEBIAN_FRONTEND=noninteractive; apt-get update && "
        f"apt-get install --yes --no-install-recommends {PACKAGES} && systemctl enable agent"
    )
    run("mkfs.ext4", "-q", "-d", root.path, disk, "12G")  # Sparse.


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Machine:
    """`url` leads to its port 8420."""

    def __init__(self, root, disk):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.console = disk.with_name("console")
        ours, theirs = socket.socketpair()
        ours.settimeout(300 * PATIENCE)
        self.line = ours.makefile("rw")
        options = [*KERNEL_OPTIONS, "root=/dev/vda", "rw", "net.ifnames=0"]
        command = [
            *("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot"),
            *("-accel", "tcg", "-cpu", "Nehalem", "-smp", "1", "-m", "4096", "-display", "none"),
            *("-nic", f"user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:8420"),
            *("-serial", f"file:{self.console}", "-chardev", f"socket,id=a,fd={theirs.fileno()}"),
            *("-serial", "chardev:a", "-append", " ".join(options)),
            *("-kernel", root.path / "vmlinuz", "-initrd", root.path / "initrd.img"),
            *("-drive", f"file={escaped(disk)},format=raw,if=virtio,cache=unsafe,snapshot=on"),
        ]
        with theirs:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )

    def __enter__(self):
        try:
            assert self.line.readline(), self.console.read_text(errors="replace")
            self.run(NETWORK)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    def attempt(self, script):
        """Runs it as root, and returns its status and all that it printed."""
        print(json.dumps(script), file=self.line, flush=True)
        return json.loads(self.line.readline())

    def run(self, script):
        status, printed = self.attempt(script)
        assert status == 0, printed + self.attempt("journalctl --lines 40")[1]
        return printed.strip()

    def write(self, path, text):
        self.run(f"printf %s {shlex.quote(text)} >{path}")

    def client_for(self, key):
        headers = {"Authorization": f"Bearer {key}"}
        return Client(base_url=self.url, headers=headers, timeout=100 * PATIENCE, trust_env=False)

    def wait_until(self, script, what):
        wait_until(lambda: self.attempt(f"sleep 5; {script}")[0] == 0, what, 120)
