"""Starts a cluster of three nodes on this machine's loopback, until Ctrl-C, and then removes it.

There is one Nomad server, and each node is a Nomad client that runs the jobs in this folder. The
first has the proxy too. `./run cluster` finds the programs and calls this.
"""

import argparse
import json
import os
import random
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

JOBS = Path(__file__).resolve().parent
BUILD = JOBS.parents[1] / "build"
NODES = ("0001", "0002", "0003")
VARIABLE = "var/nomad/jobs/warmcell"
PORTS_PER_AGENT = 8  # Nomad's three, and some for it to give to the server.
PATIENCE_S = 120

# Not the ones that ask a cloud's metadata service, Consul or Vault.
FINGERPRINTS = "arch,cgroup,cpu,host,memory,network,nomad,signal,storage"

# As root, Nomad would make cgroups at the top of the host's tree. It looks only in the usual place,
# whereas warmcell finds the tree wherever it is mounted, and keeps beneath the cgroup it is in.
HIDE_CGROUPS = 'mount --move /sys/fs/cgroup "$0" && exec "$@"'


class ClusterError(Exception):
    pass


def find_program(name: str) -> str | None:
    folders = [os.environ.get("PATH", ""), "/usr/sbin", BUILD / "nomad/bin", BUILD / "haproxy"]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def is_free(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
        return True
    return False


def free_ports(count: int) -> range:
    """Below those that Linux hands out, so that none is taken while its node is down."""
    while True:
        first = random.randrange(20000, 32000)
        if all(map(is_free, ports := range(first, first + count))):
            return ports


def fetch(url: str, headers: dict[str, str], method: str = "GET", body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(
        urllib.request.Request(url, data, headers, method=method), timeout=30
    ) as reply:
        return json.loads(reply.read() or "null")


def read_proc(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def running_since(pid: int) -> str | None:
    """The clock tick that tells a process from a later one with its id. None once it has ended."""
    fields = read_proc(pid, "stat").rpartition(") ")[2].split()
    return fields[19] if fields and fields[0] not in "ZX" else None


def with_descendants(pid: int) -> Iterator[int]:
    yield pid
    with suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            for child in read_proc(pid, f"task/{task}/children").split():
                yield from with_descendants(int(child))


class Agent:
    """A Nomad agent, with all that it starts."""

    def __init__(self, cluster: "Cluster", id: str, ports: range) -> None:
        self.cluster = cluster
        self.id = id
        self.ports = ports
        self.folder = cluster.folder / id
        self.family = "ipv4"  # Of its server's address.
        self.process: subprocess.Popen[bytes] | None = None

    def role(self) -> dict[str, Any]:
        if self is self.cluster.server:
            return {"server": {"enabled": True, "bootstrap_expect": 1}}
        has_proxy = self.id == NODES[0]
        return {
            "client": {
                "enabled": True,
                "servers": [f"127.0.0.1:{self.cluster.server.ports[1]}"],
                "network_interface": "lo",
                "preferred_address_family": self.family,
                "min_dynamic_port": self.ports[3],
                "max_dynamic_port": self.ports[-1],
                "max_kill_timeout": "10m",
                "cpu_total_compute": 4000,
                "meta": {"warmcell_node": self.id, "warmcell_proxy": str(has_proxy).lower()},
                "options": {"fingerprint.allowlist": FINGERPRINTS, "driver.allowlist": "raw_exec"},
            },
            "plugin": {"raw_exec": {"config": {"enabled": True}}},
        }

    def configuration(self) -> dict[str, Any]:
        return self.role() | {
            "name": self.id,
            "data_dir": str(self.folder / "nomad"),
            "bind_addr": "127.0.0.1",
            "advertise": dict.fromkeys(("http", "rpc", "serf"), "127.0.0.1"),
            "ports": dict(zip(("http", "rpc", "serf"), self.ports, strict=False)),
            "disable_update_check": True,
            "acl": {"enabled": True},  # Or any user of this machine could run jobs.
            "consul": dict.fromkeys(
                ("auto_advertise", "server_auto_join", "client_auto_join"), False
            ),
        }

    def start(self) -> None:
        (self.folder / "cgroup").mkdir(parents=True, exist_ok=True)
        config = self.folder / "agent.json"
        config.write_text(json.dumps(self.configuration()))
        command = [self.cluster.nomad, "agent", "-config", str(config)]
        if os.geteuid() == 0:
            cgroups = str(self.folder / "cgroup")
            command = ["unshare", "--mount", "sh", "-c", HIDE_CGROUPS, cgroups, *command]
        with (self.folder / "nomad.log").open("a") as log:
            self.process = subprocess.Popen(
                command,
                env=self.cluster.env
                | dict.fromkeys(("WARMCELL_LOCAL_AGENT", "TMPDIR"), str(self.folder)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def processes(self) -> set[int]:
        """Nomad's tasks outlive their agent, so they are known by a variable that they inherit."""
        mark = f"WARMCELL_LOCAL_AGENT={self.folder}"
        every = (int(name) for name in os.listdir("/proc") if name.isdigit())
        marked = (pid for pid in every if mark in read_proc(pid, "environ").split("\0"))
        return {found for pid in marked for found in with_descendants(pid)}

    def kill(self) -> None:
        """As if its machine had died. The server's janitor is spared, to remove its cgroups."""
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        while doomed := {pid: running_since(pid) for pid in self.processes()}:
            for pid in doomed:
                if not read_proc(pid, "comm").startswith("warmcell-jani"):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            while any(since and running_since(pid) == since for pid, since in doomed.items()):
                time.sleep(0.05)

    def log(self) -> str:
        logs = [self.folder / "nomad.log", *self.folder.glob("nomad/alloc/*/alloc/logs/*.stderr.*")]
        return "".join(
            f"--- {path}\n{path.read_text(errors='replace')[-2000:]}"
            for path in logs
            if path.is_file()
        )


class Cluster:
    """`command` is the server with its flags. With no `port`, the proxy gets a free one."""

    def __init__(self, folder: Path, command: Sequence[str], port: int | None = None) -> None:
        nomad, haproxy = find_program("nomad"), find_program("haproxy")
        if nomad is None or haproxy is None:
            raise ClusterError(f"{'haproxy' if nomad else 'nomad'} is not installed")
        if port is not None and not is_free(port):
            raise ClusterError(f"port {port} is in use; choose another with --port")
        self.nomad, self.haproxy = nomad, haproxy
        self.folder = folder
        self.command = command
        ports = free_ports(1 + (1 + len(NODES)) * PORTS_PER_AGENT)
        self.agents = [
            Agent(self, id, ports[1 + number * PORTS_PER_AGENT :][:PORTS_PER_AGENT])
            for number, id in enumerate(("server", *NODES))
        ]
        self.server, *self.nodes = self.agents
        self.port = port or ports[0]
        self.url = f"http://127.0.0.1:{self.port}"
        self.token = f"e2b_{secrets.token_hex(20)}"
        self.nomad_url = f"http://127.0.0.1:{self.server.ports[0]}"
        self.nomad_token = ""
        foreign = ("NOMAD_", "CONSUL_", "VAULT_", "WARMCELL_TOKEN")
        self.env = {name: text for name, text in os.environ.items() if not name.startswith(foreign)}
        self.env["CHECKPOINT_DISABLE"] = "1"

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while True:
            with suppress(OSError):
                if condition():
                    return
            died = any(one.process is not None and one.process.poll() == 1 for one in self.agents)
            if time.monotonic() > deadline or died:
                logs = "".join(agent.log() for agent in self.agents)
                raise ClusterError(f"gave up waiting until {what}\n{logs}")
            time.sleep(0.2)

    def ask_nomad(self, method: str, path: str, body: object = None) -> Any:
        return fetch(
            f"{self.nomad_url}/v1/{path}", {"X-Nomad-Token": self.nomad_token}, method, body
        )

    def run_nomad(self, *arguments: str) -> None:
        env = self.env | {"NOMAD_ADDR": self.nomad_url, "NOMAD_TOKEN": self.nomad_token}
        done = subprocess.run(
            [self.nomad, *arguments], cwd=JOBS, env=env, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise ClusterError(f"nomad {shlex.join(arguments)}: {done.stdout}{done.stderr}")

    def run_job(self, file: str, **variables: object) -> None:
        flags = [f"-var={name}={value}" for name, value in variables.items()]
        self.run_nomad("job", "run", "-detach", *flags, file)

    def ports_of_nodes(self) -> dict[str, int]:
        return {one["Tags"][0]: one["Port"] for one in self.ask_nomad("GET", "service/warmcell")}

    def is_whole(self) -> bool:
        """Whether the proxy reaches every node, and each of them reaches the others."""
        for node in self.nodes:
            fetch(f"{self.url}/healthz", {"Warmcell-Node": node.id})
        key = {"Authorization": f"Bearer {self.token}"}
        hosts = {one.id: "[::1]" if one.family == "ipv6" else "127.0.0.1" for one in self.nodes}
        ports = self.ports_of_nodes().items()
        lists = [f"http://{hosts[id]}:{port}/v1/sessions?limit=1" for id, port in ports]
        return len(lists) == len(self.nodes) and not any(
            fetch(url, key).get("unavailable_nodes") for url in lists
        )

    def is_deployed(self) -> bool:
        """Until then Nomad refuses to restart the job."""
        deployment = self.ask_nomad("GET", "job/warmcell/deployment")
        return not deployment or deployment["Status"] == "successful"

    def start(self) -> None:
        self.server.start()
        self.wait_until(lambda: self.ask_nomad("GET", "status/leader"), "Nomad has a leader")
        self.nomad_token = self.ask_nomad("POST", "acl/bootstrap")["SecretID"]
        items = {"Items": {"token": self.token, "nodes": " ".join(NODES)}}
        self.wait_until(lambda: self.ask_nomad("PUT", VARIABLE, items), "Nomad takes variables")
        for node in self.nodes:
            node.start()
        self.run_job(
            "warmcell.nomad.hcl",
            command=json.dumps(self.command),
            state_dir=f"{self.folder}/${{meta.warmcell_node}}/state",
            memory_mb=1024,
        )
        self.run_job(
            "proxy.nomad.hcl",
            haproxy=self.haproxy,
            bind=f"127.0.0.1:{self.port}",
            user="nobody" if os.geteuid() == 0 else "",
        )
        self.wait_until(self.is_whole, "every node answers")
        self.wait_until(self.is_deployed, "Nomad takes every node for healthy")

    def remove(self) -> None:
        for agent in self.agents:
            agent.kill()
        subprocess.run(["chmod", "-Rf", "u+rwX", self.folder], check=False)
        subprocess.run(["rm", "-rf", "--one-file-system", self.folder], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./run cluster",
        description=__doc__.splitlines()[0],
        epilog="Other flags go to each server.",
        allow_abbrev=False,
    )
    parser.add_argument("--port", type=int, default=8420, help="the proxy's (8420)")
    options, flags = parser.parse_known_args()
    prefix = shlex.split(os.environ.get("WARMCELL_LAUNCH_PREFIX", ""))
    binary = os.environ.get("WARMCELL_BINARY", str(BUILD / "release/warmcell"))
    if subprocess.run([binary, *flags, "--help"], stdout=subprocess.DEVNULL).returncode != 0:
        sys.exit(2)  # It has said why. Nomad would only start it again and again.
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: sys.exit(0))

    folder = Path(tempfile.gettempdir()) / f"warmcell-cluster-{secrets.token_hex(4)}"
    cluster = Cluster(folder, [*prefix, binary, "serve", *flags], options.port)
    folder.mkdir(0o700)
    try:
        cluster.start()
        print(f"export WARMCELL_URL={cluster.url} WARMCELL_TOKEN={cluster.token}")
        print(f"export NOMAD_ADDR={cluster.nomad_url} NOMAD_TOKEN={cluster.nomad_token}")
        print(f"# Three nodes are ready, in {folder}. Ctrl-C deletes them.", flush=True)
        signal.pause()
    finally:
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, signal.SIG_IGN)
        cluster.remove()


if __name__ == "__main__":
    try:
        main()
    except ClusterError as error:
        sys.exit(f"cluster: {error}")
