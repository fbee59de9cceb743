"""Operators' templates: what their sessions get, and what happens to mistakes in them."""

import os
import re
import signal
import sysconfig
import venv

import pytest

from .containment import MIB, refusal, serving, the_process, value_of
from .harness import (
    ISOLATION,
    PATIENCE,
    ROOT,
    Session,
    children_of,
    read_proc,
    wait_until,
)
from .rollback import crash
from .test_rootless import new_account  # noqa: F401

TABLE_MB = 96

WARM_UP = f"""
import numpy as np, pandas as pd
table = pd.DataFrame({{"n": np.arange({TABLE_MB * MIB // 8})}})
rates = pd.read_csv("/data/rates/курс 汇率.csv").set_index("code")["rate"].to_dict()
def convert(amount, code): return amount * rates[code]
"""

# As an editor on Windows would save it. Its paths are not relative to the server's working folder.
CONFIG = """\ufeff# Two kinds of session.
[template default]
data.notes = notes   # For those who name no template.

[ template "shop" ]
description = "Prices # and «rates»"
python-env = окружение
preload = pricing, wave  colorsys
warm_up = 'warm up.py'
data.rates = ../etc/données 数据/
data.usual-packages = {packages}
pool = 2
""".replace("\n", "\r\n")


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def make_environment(folder):
    """Returns its site-packages, which is empty."""
    venv.EnvBuilder(symlinks=True).create(folder)
    return folder / f"lib/python{sysconfig.get_python_version()}/site-packages"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    etc = tmp_path_factory.mktemp("operator") / "etc"
    write(etc / "notes/motd.txt", "hello")
    write(etc / "données 数据/курс 汇率.csv", "code,rate\nEUR,2\nNOK,10\n").chmod(0o666)
    (etc / "données 数据").chmod(0o777)
    write(etc / "warm up.py", "\ufeff" + WARM_UP.replace("\n", "\r\n"))

    # Borrowing the usual packages is much quicker than installing them again.
    own = make_environment(etc / "окружение")
    write(own / "usual.pth", "/data/usual-packages\n")
    write(own / "pricing.py", "VAT = 25\n")
    write(own / "shop_pricing-1.2.post1.dist-info/METADATA")
    [usual] = ROOT.glob("build/env/lib/python3*/site-packages")
    return write(etc / "warmcell.conf", CONFIG.format(packages=usual))


@pytest.fixture(scope="module")
def server(tmp_path_factory, config):
    with serving(tmp_path_factory, "--config", config) as own:
        yield own


@pytest.fixture
def shop(new_session):
    return new_session(template="shop")


def listed(server):
    page = server.client.get("/v1/templates").json()
    assert page["next"] is None
    return {template["name"]: template for template in page["templates"]}


def fork(session, **settings):
    response = session.client.post(f"{session.path}/fork", json=settings)
    assert response.status_code == 201, response.text
    [child] = response.json()["sessions"]
    return Session(session.client, child)


def pause(session):
    response = session.client.post(f"{session.path}/pause")
    assert response.status_code == 200, response.text
    return response.json()["lost_variables"]


def own_mb(server, session):
    """What its kernel does not share. The sum touches every page of the table."""
    session.ok("int(table.n.to_numpy().sum())")
    kernel = the_process(server, session, "python")
    rollup = read_proc(kernel, "smaps_rollup")
    if not rollup:
        pytest.skip("a kernel's memory map cannot be read from here")
    return int(re.search(r"Private_Dirty: +(\d+)", rollup)[1]) / 1024


def test_the_list_describes_each_template_and_has_none_of_the_hosts_paths(server, session):
    default, shop = listed(server).values()
    assert (default["name"], default["description"]) == ("default", None)
    assert (default["preload"], default["data"]) == ([], ["/data/notes"])
    version = "import importlib.metadata as m; m.version('scikit-learn')"
    assert default["packages"]["scikit-learn"] == value_of(session, version)
    del shop["pool"]
    assert shop == {
        "name": "shop",
        "description": "Prices # and «rates»",
        "isolation": ISOLATION,
        "problem": None,
        "preload": ["pricing", "wave", "colorsys"],
        "data": ["/data/rates", "/data/usual-packages"],
        "packages": {"shop-pricing": "1.2.post1"},
    }


def test_an_unknown_template_is_refused(server):
    for path, body in (("/v1/sessions", {}), ("/v1/execute", {"code": "1"})):
        response = server.client.post(path, json=body | {"template": "Shop"})
        assert "GET /v1/templates" in refusal(response, 400, "invalid_request")


def test_cells_and_commands_have_the_templates_environment(shop, session):
    command = {"argv": ["python", "-c", "import pricing"]}
    for each, status in ((shop, "ok"), (session, "error")):
        assert each.run("import pricing")["status"] == status
        assert each.client.post(f"{each.path}/commands", json=command).json()["status"] == status
    assert (shop.get()["template"], session.get()["template"]) == ("shop", "default")


def test_preloads_are_loaded_but_bind_no_name(shop, session):
    code = "import sys; 'wave' in sys.modules, 'wave' in globals()"
    assert (value_of(shop, code), value_of(session, code)) == ((True, False), (False, False))


def test_each_template_sees_only_its_own_data(shop, session):
    code = "import os; sorted(os.listdir('/data'))"
    assert value_of(shop, code) == ["rates", "usual-packages"]
    assert value_of(session, code) == ["notes"]
    assert value_of(session, "open('/data/notes/motd.txt').read()") == "hello"


def test_data_is_read_only_whatever_its_permissions_and_follows_the_host(shop, config):
    for attempt in ("open('new', 'w')", "open(csv, 'a')", "os.remove(csv)", "os.chmod(csv, 0)"):
        reply = shop.run(f"import os; os.chdir('/data/rates'); csv = 'курс 汇率.csv'; {attempt}")
        checks_owner_first = ISOLATION == "gvisor" and "chmod" in attempt
        why = "not permitted" if checks_owner_first else "Read-only file system"
        assert why in reply["error"]["message"]
    write(config.parent / "données 数据/later.txt", "new")
    assert value_of(shop, "open('later.txt').read()") == "new"


def test_warm_up_variables_are_every_sessions_own(shop, new_session, session):
    assert value_of(shop, "convert(3, 'NOK')") == 30
    shop.ok("rates['NOK'] = 11; table.loc[5, 'n'] = -1; del np")
    look = "convert(3, 'NOK'), int(table.n[5]), 'np' in globals()"
    assert value_of(shop, look) == (33, -1, False)
    assert value_of(new_session(template="shop"), look) == (30, 5, True)
    assert session.run("rates")["error"]["name"] == "NameError"

    variables = shop.client.get(f"{shop.path}/variables").json()["variables"]
    assert {"table", "rates"} <= {variable["name"] for variable in variables}
    assert shop.client.post(f"{shop.path}/restart").status_code == 200
    assert value_of(shop, look) == (30, 5, True)


def test_a_large_table_is_shared_until_it_is_written_to(server, new_session):
    shop = new_session(template="shop", recover_variables=False)
    assert own_mb(server, shop) < TABLE_MB / 3
    assert shop.get()["usage"]["memory_mb"] < TABLE_MB / 3
    shop.ok("table.loc[:, 'n'] = 1")
    assert own_mb(server, shop) > TABLE_MB


def test_a_table_that_is_larger_than_a_sessions_memory_survives_a_crash_and_a_pause(new_session):
    shop = new_session(template="shop", limits={"memory_mb": TABLE_MB * 2 // 3})
    shop.ok("rates['NOK'] = 11; same = table")
    assert crash(shop, "rates['NOK'] = 12") == []
    look = "convert(3, 'NOK'), same is table, int(table.n.to_numpy().max())"
    assert value_of(shop, look) == (33, True, TABLE_MB * MIB // 8 - 1)
    assert pause(shop) == []
    assert value_of(shop, look) == (33, True, TABLE_MB * MIB // 8 - 1)


def test_a_fork_keeps_the_template_unless_it_names_another(shop):
    shop.ok("import pricing; mine = [convert(3, 'NOK')]")
    same, other = fork(shop), fork(shop, template="default")
    assert value_of(same, "mine, pricing.VAT, convert(1, 'EUR')") == ([30], 25, 2)

    reply = other.ok("import os; mine, os.listdir('/data')")
    assert (reply["result"], reply["kernel_state"]) == ("([30], ['notes'])", "restored")
    present = value_of(other, "list(globals())")
    assert "pricing" in reply["lost_variables"]
    for name in ("pricing", "table", "rates", "convert"):
        assert (name in present) != (name in reply["lost_variables"])
    for child in (same, other):
        child.delete()


def test_a_fork_into_a_template_gains_its_variables_and_keeps_its_own(session):
    session.ok("mine = 1; rates = {'NOK': 7}")
    child = fork(session, template="shop")
    assert value_of(child, "mine, convert(3, 'NOK'), int(table.n[5])") == (1, 21, 5)
    child.delete()


def test_a_single_cell_can_name_a_template(server):
    body = {"code": "convert(3, 'EUR')", "template": "shop"}
    assert server.client.post("/v1/execute", json=body).json()["result"] == "6"


def test_each_template_has_its_own_pool(server, new_session):
    def full():
        pools = {name: template["pool"] for name, template in listed(server).items()}
        return pools == {"default": {"size": 0, "ready": 0}, "shop": {"size": 2, "ready": 2}}

    wait_until(full, "the pool is full")
    waiting = os.listdir(server.state / "sessions")
    assert new_session().id not in waiting
    assert new_session(template="shop").id in waiting
    wait_until(full, "the pool is full again")


def test_a_killed_template_comes_back_and_harms_no_session(server, shop, session, new_session):
    def templates():
        """By name. A kernel has its template's name for a moment, but is no anchor's child."""
        anchors = server.processes("warmcell-anchor")
        return {
            read_proc(pid, "cmdline").split("\0")[3]: pid
            for anchor in anchors
            for pid in children_of(anchor)
            if read_proc(pid, "comm") == "warmcell-templ\n"
        }

    shop.ok("mine = 1")
    before = templates()
    os.kill(before["shop"], signal.SIGKILL)
    assert value_of(shop, "mine") == 1
    assert crash(shop) == []
    assert value_of(shop, "mine, convert(3, 'NOK')") == (1, 30)
    for _ in range(3):  # More than the pool holds.
        assert value_of(new_session(template="shop"), "convert(3, 'NOK')") == 30
    assert 'killed by signal 9 (template "shop")' in server.log()
    assert templates()["default"] == before["default"]


def test_numerical_libraries_can_be_preloaded_and_used_in_warm_up(new_server, tmp_path):
    fit = "sklearn.cluster.KMeans(2).fit(np.arange(4000.0).reshape(-1, 2)).n_clusters"
    write(tmp_path / "warm.py", f"import numpy as np, sklearn\n{fit}")
    text = "pool = 0\n[template default]\npreload = sklearn.cluster\nwarm_up = warm.py"
    server = new_server("--config", write(tmp_path / "warmcell.conf", text)).start()
    assert value_of(server.session(), fit) == 2


def test_a_session_outlasts_its_template_and_can_be_forked_into_another(new_server, tmp_path):
    config = write(tmp_path / "warmcell.conf", "pool = 0\n[template old]\n")
    server = new_server("--config", config).start()
    session = server.session(template="old")
    session.ok("mine = 1; open('notes.txt', 'w').write('kept')")
    assert server.stop() == 0
    write(config, "pool = 0\n")
    session.client = server.start().client

    assert (session.get()["template"], session.download("notes.txt")) == ("old", b"kept")
    for route, body in (
        ("execute", {"code": "1"}),
        ("commands", {"command": "true"}),
        ("restart", None),
        ("fork", {}),
    ):
        response = server.client.post(f"{session.path}/{route}", json=body)
        assert 'template, "old"' in refusal(response, 409, "conflict"), route
    assert "old" in refusal(server.client.get(f"{session.path}/variables"), 409, "conflict")
    assert pause(session) == []
    child = fork(session, template="default")
    assert value_of(child, "mine, open('notes.txt').read()") == (1, "kept")
    session.delete()


def test_an_ordinary_user_can_have_templates(new_account):  # noqa: F811
    account = new_account()
    account.hand_over_cgroups()
    folder = write(account.home / "rates/курс 汇率.csv", "code,rate\nEUR,2\n").parent
    write(account.home / "warm.py", WARM_UP)
    text = "pool = 0\n[template default]\nwarm_up = warm.py\ndata.rates = rates\n"
    server = account.server
    server.command += ["--config", write(account.home / "warmcell.conf", text)]

    folder.chmod(0o700)
    assert f"cannot read {folder}: Permission denied" in start_failure(server)
    os.chown(folder, account.home.stat().st_uid, -1)
    session = server.start().session()
    assert value_of(session, "convert(3, 'EUR')") == 6
    assert "Read-only" in session.run("open('/data/rates/new', 'w')")["error"]["message"]


# Mistakes


def start_failure(server):
    server.launch()
    assert server.process.wait(100 * PATIENCE) in (1, 2), server.log()
    return server.log()


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("data.x = absent", "the data folder {etc}/absent: No such file"),
        ("data.x = warmcell.conf", "{etc}/warmcell.conf is not a folder"),
        ("data.x = ~/data", "write the path in full"),
        ("data = .", "data.NAME = FOLDER"),
        ("data.../x = .", "data.NAME = FOLDER"),
        ("data.x = .\ndata.x = ..", "line 3: template oops: there is a data.x already"),
        ("preload = json\npreload = csv", "preload is set already"),
        ("warm_up = absent.py", "the warm-up code {etc}/absent.py: No such file"),
        ("warm_up = .", "is not a file"),
        ("python_env = .", "needs a pyvenv.cfg"),
        ("pool = few", "whole number"),
        ("memory_mb = 100", "go before the first template"),
    ],
)
def test_a_bad_setting_stops_the_start_and_is_named(new_server, tmp_path, lines, said):
    config = write(tmp_path / "warmcell.conf", f"[template oops]\n{lines}\n")
    [message] = start_failure(new_server("--config", config)).splitlines()
    assert "template oops" in message
    assert said.format(etc=tmp_path) in message


@pytest.mark.parametrize("line", ["version = 3.1.4", "version_info = 3.1\r"])
def test_an_environment_of_another_python_stops_the_start(new_server, tmp_path, line):
    write(tmp_path / "old/pyvenv.cfg", f"home = /usr/bin\n{line}\n")
    config = write(tmp_path / "warmcell.conf", "[template oops]\npython_env = old\n")
    said = f"old is for Python 3.1, and warmcell was built for {sysconfig.get_python_version()}."
    assert said in start_failure(new_server("--config", config))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[oops]", "expected `[template NAME]`"),
        ("[template oops", "expected `[template NAME]`"),
        ("[template two words]", "a template's name has"),
        ("[template oops]\n[template oops]", 'line 2: there is a template "oops" already'),
        ("warm_up = warm.py", "after a line `[template NAME]`"),
        ("".join(f"[template t{n}]\n" for n in range(16)), "line 16: there can be only 16"),
    ],
    ids=range(6),
)
def test_a_bad_section_stops_the_start(new_server, tmp_path, text, said):
    assert said in start_failure(new_server("--config", write(tmp_path / "warmcell.conf", text)))


@pytest.mark.parametrize("folder", ["..", ".", "sessions"])
def test_the_state_folder_is_never_data_even_through_a_link(new_server, tmp_path, folder):
    config = write(tmp_path / "warmcell.conf", "[template oops]\ndata.x = link\n")
    server = new_server("--config", config)
    write(server.state / "warmcell.db")
    (server.state / "sessions").mkdir()
    if os.geteuid() == 0:
        os.chown(server.state, 65519, 65519)
    (tmp_path / "link").symlink_to(server.state / folder)
    assert "template oops: sessions could read the state folder" in start_failure(server)


@pytest.mark.parametrize("setting", ["warm_up = closed/warm.py", "data.x = closed"])
def test_what_sessions_could_not_read_stops_the_start(new_server, tmp_path, setting):
    write(tmp_path / "closed/warm.py").chmod(0o200)
    (tmp_path / "closed").chmod(0o311)
    config = write(tmp_path / "warmcell.conf", f"[template oops]\n{setting}\n")
    message = start_failure(new_server("--config", config))
    (tmp_path / "closed").chmod(0o700)
    assert re.search(rf"template oops: .* cannot read {tmp_path}/closed.*: Permission", message)


@pytest.mark.parametrize(
    ("name", "setting", "code", "said"),
    [
        ("oops", "python_env = bare", "", "No module named 'pandas'"),
        ("default", "preload = json, absent", "", "No module named 'absent'"),
        ("default", "warm_up = warm.py", "\nprice = 1 / 0", "line 2.*1 / 0.*ZeroDivisionError"),
        (
            "default",
            "warm_up = warm.py",
            "import threading, time; threading.Thread(target=time.sleep, args=[999]).start()",
            "started a thread",
        ),
        ("default", "warm_up = warm.py", "log = open('/dev/null')", "left a file open"),
        (
            "default",
            "warm_up = warm.py",
            "import mmap, os; m = []  # At the last moment that any code runs.\n"
            "os.register_at_fork(before=lambda: m.append(mmap.mmap(-1, 9)))",
            "shared memory",
        ),
    ],
    ids=["no libraries", "unknown module", "exception", "thread", "open file", "mapping"],
)
def test_a_template_that_cannot_warm_up_stops_the_start(
    new_server, tmp_path, name, setting, code, said
):
    make_environment(tmp_path / "bare")
    write(tmp_path / "warm.py", code)
    config = write(tmp_path / "warmcell.conf", f"[template {name}]\n{setting}\n")
    log = start_failure(new_server("--config", config))
    assert re.search(said, log, re.DOTALL)
    assert f"template {name}:" in log


def test_a_session_near_its_limit_can_change_a_templates_table_again(new_server, tmp_path):
    write(tmp_path / "warm.py", "import numpy; table = numpy.ones(10 << 20)")
    config = write(tmp_path / "warmcell.conf", "[template default]\nwarm_up = warm.py\n")
    session = new_server("--config", config, "--pool", 0).start().session(limits={"memory_mb": 128})
    for expected in "2", "3":
        assert session.ok("table += 1; int(table[-1])")["result"] == expected
