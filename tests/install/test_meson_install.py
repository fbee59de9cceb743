"""`meson install`, and the files in deploy/. check_package.py has the slow proofs."""

import json
import re
import shutil
import subprocess

import pytest

from tests.api import test_main_job as api_job
from tests.api.harness import BINARY, ROOT, Server, finish

from .container import DOCKER, read_service
from .roots import run


def meson_install(top):
    run("meson", "install", "--no-rebuild", "-C", BINARY.parent, "--destdir", top)


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    meson_install(folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def config(top):
    return next(top.glob("**/etc/warmcell/warmcell.conf"))


@pytest.fixture
def flags():
    found = dict(re.findall(r"^  --(\S+) (\S+)", run(BINARY, "--help"), re.MULTILINE))
    assert {"listen", "pool"} < found.keys()
    return found


def test_the_installed_server_uses_its_own_parts(top, config, tmp_path):
    programs = top / "usr/local/lib/warmcell"
    (programs / "env/installed").touch()
    server = Server(tmp_path, "--config", config, "--pool", 0)
    server.command[server.command.index(BINARY)] = programs / "warmcell"
    try:
        session = server.start().session()
        api_job.test_upload_analyse_draw_and_download(session)
        session.ok("import sys; open(sys.prefix + '/installed').close()")
        assert server.client.get("/").content == (programs / "warmcell-web/index.html").read_bytes()
        session.delete()
    finally:
        finish(server)
    assert str((top / "usr/local/bin/warmcell").readlink()) == "/usr/local/lib/warmcell/warmcell"


def test_the_files_that_an_operator_is_told_to_copy_are_installed(top):
    manual = (top / "usr/local/share/doc/warmcell/operations.md").read_text()
    named = set(re.findall(r"`deploy/(\S+)`", manual))
    assert named and all((top / "usr/local/share/warmcell" / name).is_file() for name in named)


def test_an_edited_config_file_stays(config, tmp_path):
    edited = tmp_path / "warmcell.conf"
    edited.write_text("pool = 1\n")
    run(ROOT / "deploy/install-config", config, edited)
    assert edited.read_text() == "pool = 1\n"


def test_the_config_file_offers_every_flag_in_a_form_that_is_accepted(config, flags, tmp_path):
    text = config.read_text()
    offered = dict(re.findall(r"^#?([a-z-]+) = (.*)", text.partition("#[")[0], re.MULTILINE))
    assert offered | {"config": "FILE"} == flags | {"state-dir": "/var/lib/warmcell"}

    (tmp_path / "all").write_text(re.sub(r"^#(?![ #]|$|.* = [A-Z])", "", text, flags=re.MULTILINE))
    assert "\nmax-json-bytes = " in (tmp_path / "all").read_text()
    run(BINARY, "--config", tmp_path / "all", "--help")


def test_the_man_page_has_every_command_flag_and_variable(top, flags):
    page = (top / "usr/local/share/man/man1/warmcell.1").read_text().replace("\\-", "-")
    usage = run(BINARY, "--help")
    words = re.findall(r"^  (warmcell \w+)", usage, re.MULTILINE) + [f"--{name}" for name in flags]
    terms = "\n".join(re.findall(r"^\.TP\n(.*)", page, re.MULTILINE))
    assert [word for word in words + re.findall(r"WARMCELL_\w+", usage) if word not in terms] == []


def test_systemd_understands_the_unit(top, tmp_path):
    if shutil.which("systemd-analyze") is None:
        pytest.skip("systemd is not installed")
    text = (top / "usr/local/lib/systemd/system/warmcell.service").read_text()
    unit = tmp_path / "warmcell.service"
    unit.write_text(text.replace("ExecStart=", f"ExecStart={top}"))
    command = ["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr


def test_the_dockerfile_passes_its_linter():
    linter = ROOT / "tests/install/node_modules/.bin/dockerfile-utils"
    assert run(linter, "lint", DOCKER / "Dockerfile") == ""


def test_the_container_gets_no_privilege():
    service = read_service()
    assert service.keys().isdisjoint({"privileged", "cap_add", "user", "pid", "devices"})
    assert service["cap_drop"] == ["ALL"]


def test_the_containers_filter_allows_the_calls_of_cells_and_of_the_programs():
    rules = json.loads((DOCKER / "seccomp.json").read_text())["syscalls"]
    allowed = {name for rule in rules for name in rule["names"]}

    source = (ROOT / "sandbox/layers/syscalls.c").read_text()
    table = re.search(r"always_allowed\[\] =(.*?);\n", source, re.DOTALL)[1]
    needed = set(" ".join(re.findall(r'"(.*?)"', table)).split())
    needed |= set(re.findall(r"SCMP_SYS\((\w+)\)", source))
    for folder in "base", "kernel-shim", "sandbox", "server":
        for path in (ROOT / folder).rglob("*.c"):
            needed |= set(re.findall(r"syscall\(SYS_(\w+)", path.read_text()))

    macros = run("gcc", "-E", "-dM", "-", input="#include <asm/unistd.h>")
    symbols = run("nm", "--dynamic", "--undefined-only", BINARY, f"{BINARY}-sandbox")
    needed |= set(re.findall(r"__NR_(\w+) ", macros)) & set(re.findall(r"U (\w+)", symbols))

    only_as_root = {"setfsgid", "setfsuid", "setgroups"}
    assert {"read", "pivot_root", "unshare"} < needed
    assert needed - allowed == only_as_root
