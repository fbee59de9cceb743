"""What all tests have: a fixture, their sharing among workers, and the summary of failures."""

import os
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tests.gvisor_differences import DIFFERENCES
from tests.network.origins import Origin


@pytest.fixture(scope="module")
def origin():
    with Origin() as own:
        yield own


def unit_of(nodeid):
    """What goes to one worker whole. A folder's tests share a server, which is costly to start."""
    path = nodeid.partition("::")[0]
    return path if path.startswith("tests/api/") else path.rpartition("/")[0]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadScopeScheduling

    class Scheduler(LoadScopeScheduling):
        _split_scope = staticmethod(unit_of)

    return Scheduler(config, log) if config.getoption("dist") == "loadscope" else None


def pytest_itemcollected(item):
    if os.environ.get("WARMCELL_TEST_ISOLATION") != "gvisor":
        return
    for reason, patterns in DIFFERENCES.items():
        if any(fnmatch(item.nodeid, f"*/{pattern}") for pattern in patterns):
            item.add_marker(pytest.mark.skip(reason=reason))


def pytest_collection_modifyitems(config, items):
    """Whole folders and then the longest files, so that the workers end together."""

    def rank(item):
        is_file = unit_of(item.nodeid).endswith(".py")
        return (is_file, -item.path.stat().st_size if is_file else 0)

    if hasattr(config, "workerinput"):
        items.sort(key=rank)


def reason_for(report):
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash is None:
        return report.longreprtext[-400:]
    return f"{Path(crash.path).name}:{crash.lineno}: {crash.message[:500]}"


def pytest_terminal_summary(terminalreporter):
    """One line for each failure. Pytest's own list cuts the reasons to the terminal's width."""
    for outcome in ("failed", "error"):
        for report in terminalreporter.getreports(outcome):
            reason = " ".join(reason_for(report).split())
            terminalreporter.write_line(f"{outcome.upper()} {report.nodeid} - {reason}")
