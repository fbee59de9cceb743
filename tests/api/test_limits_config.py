"""How limits are set, and that none goes untested."""

import ast
import re
import subprocess

import pytest

from .containment import as_flags
from .harness import BINARY, ROOT


def limits_of(server):
    return server.client.get("/v1/info").json()["limits"]


def complaint(*flags):
    """What is wrong with these settings, or "". With --help, nothing starts."""
    done = subprocess.run([BINARY, "--help", *flags], capture_output=True, text=True, check=False)
    assert done.returncode == (2 if done.stderr else 0), done
    return done.stderr


def test_every_limit_has_a_test(server):
    covered = set()
    for path in (ROOT / "tests").rglob("test_*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            for mark in getattr(node, "decorator_list", ()):
                if isinstance(mark, ast.Call) and ast.unparse(mark.func) == "covers":
                    covered.update(map(ast.literal_eval, mark.args))
    assert covered == set(limits_of(server))


@pytest.mark.parametrize("way", ["flags", "config"])
def test_every_limit_can_be_set(server, new_server, tmp_path, way):
    wanted = {name: value - 1 if value > 1 else 2 for name, value in limits_of(server).items()}
    wanted |= {"pool": 0, "max_connections": 100}
    config = tmp_path / "warmcell.conf"
    config.write_text("".join(f"{name} = {value}\n" for name, value in wanted.items()))
    flags = as_flags(wanted) if way == "flags" else ["--config", config]
    assert limits_of(new_server(*flags).start()) == wanted


def test_every_limit_refuses_values_outside_the_range_that_it_states(server):
    for name in limits_of(server):
        flag = "--" + name.replace("_", "-")
        least, most = re.search(r"from (\S+) to (\S+),", complaint(flag, "many")).groups()
        assert complaint(flag, least) == ""
        assert "must be" not in complaint(flag, most)
        for value in (float(least) - 1, float(most) + 1):
            assert f"{flag[2:]}: must be" in complaint(flag, str(value))


def test_a_config_file_from_any_editor_is_read_and_flags_override_it(new_server, tmp_path):
    config = tmp_path / "my settings.conf"
    config.write_bytes(
        b"\xef\xbb\xbfmax_queued = 5\r\n"
        b"# max_queued = 6\r\n"
        b"\r\n"
        b"\tmax-files\t=\t'77'\t\r\n"
        b'cpus = "0.5"  # a "half"\r\n'
        b"max_code_bytes=1.5K # the unit\n"
        b"max_sessions = 7\r"
        b"processes = 8\n"
        b"max_memory_mb = 512\n"
        b"pool = 0"
    )
    server = new_server("--max-sessions", 9, "--config", config, "--processes=10").start()
    expected = {"max_queued": 5, "max_files": 77, "cpus": 0.5, "max_code_bytes": 1536, "pool": 0}
    expected |= {"max_sessions": 9, "processes": 10}
    expected |= {"max_memory_mb": 512, "memory_mb": 512}  # A ceiling pulls its default down.
    assert limits_of(server).items() >= expected.items()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("max_sesions = 1", '"max_sesions"'),
        ("max_sessions", "name = value"),
        ("max_sessions =", "needs a value"),
        ("max_sessions = # none", "needs a value"),
        ("max_sessions = 1.5", "whole number"),
        ("max_sessions = 1K", "whole number"),
        ("cpus = nan", "must be a number"),
        ('cpus = "1', "closing quote"),
        ('cpus = "1" 2', "closing quote"),
    ],
)
def test_a_bad_line_is_named_by_file_and_number(tmp_path, line, said):
    config = tmp_path / "warmcell.conf"
    config.write_bytes(f"# first\r\npool = 1\r\n{line}\r\n".encode())
    message = complaint("--config", config)
    assert f"{config}: line 3" in message
    assert said in message


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_a_config_file_in_utf16_is_refused_rather_than_ignored(tmp_path, encoding):
    config = tmp_path / "warmcell.conf"
    config.write_text("max_sessions = 1\n", encoding=encoding)
    assert "UTF-8" in complaint("--config", config)


def test_a_missing_config_file_is_refused(tmp_path):
    assert "No such file" in complaint("--config", tmp_path / "absent.conf")


def test_a_default_above_its_ceiling_is_refused():
    assert complaint("--memory-mb=512", "--max-memory-mb=512") == ""
    assert "max_memory_mb" in complaint("--memory-mb=513", "--max-memory-mb=512")
