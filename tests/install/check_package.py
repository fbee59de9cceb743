"""The package and the container, as users get them. Slow, so only `./run test-install` runs this.

The Dockerfile's steps build the package from a clone of the last commit, and install it in a clean
root. The clone and all that was built are deleted, and that root is booted. It first serves as the
container's image, and then as a machine on which the package is installed, upgraded and removed.
"""

import json
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api import test_main_job as api_job
from tests.api.harness import PATIENCE, ROOT
from tests.browser import test_main_job as notebook_job
from tests.browser.harness import Profile, launch_chromium

from .container import read_service, runtime_spec
from .machine import Machine, make_disk
from .roots import Root, follow_dockerfile, run

pytestmark = pytest.mark.timeout(900 * PATIENCE)

CONFIG = "/etc/warmcell/warmcell.conf"
DROP_INS = "/run/systemd/system/warmcell.service.d"
NEWER = "999.0.0"
AS_NOBODY = "setpriv --reuid nobody --regid nogroup --clear-groups env HOME=/tmp"
RUNC = "runc --systemd-cgroup"
HAS_STOPPED = "! kill -0 $(cat /bundle/pid)"


@dataclass
class Built:
    image: Root
    disk: Path


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The image has the package in /root/first.deb, and a later version in /root/newer.deb."""
    folder = tmp_path_factory.mktemp("install")
    clone = folder / "clone"
    run("git", "clone", "--quiet", ROOT.as_uri(), clone)
    stages = follow_dockerfile(clone / "deploy/docker/Dockerfile", clone, folder)
    build, image = stages["build"], stages["image"]

    dist = build.path / "src/build/dist"
    next(dist.glob("*.deb")).rename(image.path / "root/first.deb")
    build.run(
        f"sed -i \"s/^  version: .*/  version: '{NEWER}',/\" /src/meson.build && "
        f"chown -R nobody:nogroup /src && {AS_NOBODY} /src/run package"
    )
    next(dist.glob("*.deb")).rename(image.path / "root/newer.deb")
    shutil.rmtree(clone)
    shutil.rmtree(build.path)

    image.run("rm /etc/systemd/system/multi-user.target.wants/warmcell.service")
    make_disk(image, folder / "disk")
    yield Built(image, folder / "disk")
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def machine(built):
    with Machine(built.image, built.disk) as booted:
        yield booted


def last_line(printed):
    return printed.splitlines()[-1]


@pytest.fixture(scope="class")
def bundle(machine):
    machine.run("mkdir -p /bundle/rootfs; cd /bundle; mount --bind --make-private / rootfs")
    machine.run("cp -a /var/lib/warmcell /bundle/state")  # As a new volume is filled.
    yield
    machine.run(f"{RUNC} delete --force warmcell; umount /bundle/rootfs")


def start(machine, spec):
    machine.write("/bundle/config.json", json.dumps(spec))
    machine.run(f"cd /bundle; {RUNC} run -d --pid-file pid warmcell >log 2>&1 || ! cat log")
    machine.wait_until(f"grep 'ready at' /bundle/log || {HAS_STOPPED}", "it is ready, or gone")
    return machine.run("cat /bundle/log")


def stop(machine):
    machine.attempt(f"{RUNC} kill warmcell")
    machine.wait_until(HAS_STOPPED, "the container has stopped")
    machine.run(f"{RUNC} delete warmcell")


@pytest.mark.usefixtures("bundle")
class TestContainer:
    @pytest.mark.parametrize(
        ("option", "complaint"),
        [
            ("writable-cgroups=true", "cannot use the cgroup"),
            ("systempaths=unconfined", "/proc"),
        ],
    )
    def test_it_says_what_it_lacks_without(self, built, machine, option, complaint):
        service = read_service()
        service["security_opt"].remove(option)
        log = start(machine, runtime_spec(service, built.image))
        stop(machine)
        assert complaint in log and "ready at" not in log

    def test_it_runs_the_main_job_and_a_new_one_has_the_variables(self, built, machine):
        spec = runtime_spec(read_service(), built.image)
        inside = f"{RUNC} exec warmcell"
        assert "ready at" in start(machine, spec)
        health = json.loads(built.image.settings["HEALTHCHECK"].partition("CMD")[2])
        machine.run(f"{inside} {shlex.join(health)}")

        client = machine.client_for(last_line(machine.run(f"{inside} warmcell keys create acme")))
        session = client.session()
        api_job.test_upload_analyse_draw_and_download(session)
        greedy = client.session(limits={"memory_mb": 128})
        assert greedy.run("b'x' * (256 << 20)")["status"] == "out_of_memory"
        greedy.delete()

        stop(machine)
        assert "ready at" in start(machine, spec)
        assert session.ok("int(totals.amount.sum())")["result"] == "12"
        stop(machine)


@pytest.fixture(scope="class")
def client(machine):
    machine.run("dpkg --purge warmcell; userdel warmcell; rm -r /var/lib/warmcell")
    machine.run(f"mkdir -p {DROP_INS}")
    machine.write(f"{DROP_INS}/emulated.conf", "[Service]\nTimeoutStartSec=infinity\n")
    machine.run("dpkg --install /root/first.deb")
    # The install returns once the unit is ready, so nothing here waits.
    assert machine.run("systemctl is-enabled warmcell; cat /var/lib/warmcell/url").split() == [
        "enabled",
        "http://127.0.0.1:8420",
    ]
    machine.run(f"sed -i 's|^#listen = .*|listen = 0.0.0.0:8420|' {CONFIG}")
    machine.run(f"sed -i 's|^#public-url = .*|public-url = {machine.url}|' {CONFIG}")
    machine.run(f"sed -i '0,/^#pool = .*/s//pool = 0/' {CONFIG}; systemctl restart warmcell")
    return machine.client_for(last_line(machine.run("warmcell keys create acme")))


class TestSystemd:
    """Each test goes on from the one before."""

    def test_the_main_job(self, client):
        session = client.session()
        api_job.test_upload_analyse_draw_and_download(session)
        session.delete()

    def test_a_link_opens_the_notebook_for_the_main_job(self, machine, client):
        expect.set_options(timeout=30_000 * PATIENCE)
        with (
            sync_playwright() as playwright,
            launch_chromium(playwright) as browser,
            Profile(browser, machine) as profile,
        ):
            page = profile.context.new_page()
            page.goto(last_line(machine.run("warmcell link")))
            notebook_job.test_upload_analyse_chart_and_download(page)

    def test_the_settings_are_for_root_and_the_servers_user_only(self, machine, client):
        assert "acme" in machine.run("runuser -u warmcell warmcell keys list")
        status, printed = machine.attempt(f"{AS_NOBODY} warmcell keys list")
        assert status != 0 and "cannot find a server's state" in printed and "acme" not in printed
        assert machine.attempt(f"{AS_NOBODY} cat {CONFIG}")[0] != 0

    def test_the_units_restrictions_leave_cells_what_they_need(self, client):
        session = client.session(limits={"memory_mb": 256})
        session.ok("import os, pty, sqlite3, subprocess; pty.openpty(); kept = 1")
        session.ok("subprocess.run(['git', 'init', 'repository'], check=True)")
        assert session.run("b'x' * (512 << 20)")["status"] == "out_of_memory"
        assert session.ok("kept")["result"] == "1"
        session.delete()

    def test_the_libraries_bytecode_is_in_date(self, machine, client):
        printed = machine.run("/usr/lib/warmcell/env/bin/python -IBvc 'import tqdm' 2>&1")
        assert re.search(r"code object from '/usr/lib/warmcell/env/.*\.pyc'", printed)
        assert "stale" not in printed

    def test_an_upgrade_keeps_the_variables_and_the_settings(self, machine, client):
        session = client.session()
        session.ok("import pandas as pd; table = pd.DataFrame({'n': [3, 4]})")
        machine.run("dpkg --install /root/newer.deb")
        assert client.get("/v1/info").json()["version"] == NEWER
        assert session.ok("int(table.n.sum())")["result"] == "7"
        assert machine.run("find /usr/lib/warmcell ! -user root") == ""
        session.delete()

    def test_a_pause_may_outlast_the_units_timeout(self, machine, client):
        session = client.session()
        session.ok(
            "import time\nclass Slow:\n"
            "    def __reduce__(self): time.sleep(3); return int, ('7',)\n"
            "a, b, c, d = Slow(), Slow(), Slow(), Slow()"
        )
        machine.write(f"{DROP_INS}/short.conf", "[Service]\nTimeoutStopSec=8\n")
        machine.run("systemctl daemon-reload; systemctl restart warmcell")
        assert session.ok("a + b + c + d")["result"] == "28"
        session.delete()

    def test_a_killed_server_is_started_again(self, machine, client):
        machine.run("systemctl kill --kill-whom=main --signal=KILL warmcell")
        machine.wait_until(
            "systemctl show warmcell | grep -x NRestarts=1; systemctl is-active warmcell",
            "the server is back",
        )
        assert client.session().ok("6 * 7")["result"] == "42"

    def test_removal_stops_the_server_and_keeps_its_state(self, machine, client):
        session = client.session()
        session.upload("kept.txt", "kept")
        machine.run("dpkg --purge warmcell")
        assert machine.run("find /proc -ignore_readdir_race -maxdepth 1 -user warmcell") == ""
        assert machine.run("find /etc /usr -name '*warmcell*'") == ""
        assert machine.run(f"cat /var/lib/warmcell/sessions/{session.id}/home/kept.txt") == "kept"
