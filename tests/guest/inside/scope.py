import os
import tempfile
from pathlib import Path

from tests.api.harness import Server

CGROUPS = Path("/sys/fs/cgroup")
USER = 4321


def is_as_new(cgroup):
    """Whether it has no children, and hands down no controllers."""
    children = [path for path in cgroup.iterdir() if path.is_dir()]
    return not children and not (cgroup / "cgroup.subtree_control").read_text().split()


class Scope:
    """A new cgroup, and servers that start in it."""

    def __init__(self, parent):
        self.path = Path(tempfile.mkdtemp(prefix="scope-", dir=parent))
        self.path.chmod(0o755)
        self.servers = []

    def delegate(self):
        for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
            os.chown(self.path / name, USER, USER)

    def prefix(self, uid):
        join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self.path]
        return [*join, "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]

    def server(self, uid):
        folder = tempfile.mkdtemp()
        os.chown(folder, uid, uid)
        self.servers.append(Server(folder, "--pool", 0, prefix=self.prefix(uid)))
        return self.servers[-1]

    def read(self, name):
        return (self.path / name).read_text().split()

    def is_as_new(self):
        return is_as_new(self.path)

    def close(self):
        (self.path / "cgroup.kill").write_text("1")
        for server in self.servers:
            print(server.log())
