"""What a cell can see, hold and reach."""

import os
import socket
from pathlib import Path
from secrets import token_hex

import pytest

from .containment import processes_of, serving, the_process, value_of
from .harness import LAUNCH_PREFIX, read_proc
from .rollback import the_twin


def new_canary():
    return f"canary-{token_hex(8)}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It starts with secrets in its environment and its arguments, and with a stray descriptor."""
    folder = tmp_path_factory.mktemp("host")
    (folder / "secret").write_text(new_canary())
    env = {"WARMCELL_TOKEN": new_canary(), "SECRET": new_canary(), "PYTHONSTARTUP": new_canary()}
    prefix = [*LAUNCH_PREFIX, "sh", "-c", 'exec "$@" 9< "$0"', folder / "secret"]
    with serving(tmp_path_factory, "--allow-hosts", new_canary(), env=env, prefix=prefix) as own:
        own.host_file = folder / "secret"
        yield own


def attempt(session, code):
    """The name of the error number that the statement fails with, or "allowed"."""
    lines = ["import errno, os, resource, signal, socket", "outcome = 'allowed'", f"try: {code}"]
    lines += ["except OSError as error: outcome = errno.errorcode[error.errno]", "outcome"]
    return value_of(session, "\n".join(lines))


# Canaries

SEARCH = r"""
import os, re, stat
pattern = re.compile(rb'canary-[0-9a-f]{16}')
found = {'memory': set(), 'files': set()}

with open('/proc/self/mem', 'rb', 0) as memory:
    for line in open('/proc/self/maps').readlines():
        start, end = (int(address, 16) for address in line.split()[0].split('-'))
        if line.split()[1].startswith('rw'):
            try: content = os.pread(memory.fileno(), end - start, start)
            except OSError: continue
            found['memory'].update(pattern.findall(content))

for folder, folders, files in os.walk('/'):
    if folder == '/': folders[:] = set(folders) - {'usr', 'opt', 'bin', 'sbin', 'lib', 'lib64'}
    if folder == '/proc': folders[:], files = filter(str.isdigit, folders), ['cmdline']
    for name in files:
        path = os.path.join(folder, name)
        try:
            if stat.S_ISREG(os.stat(path).st_mode):
                found['files'].update(pattern.findall(open(path, 'rb').read(1 << 16)))
        except OSError: pass
{where: sorted(map(bytes.decode, canaries)) for where, canaries in found.items()}"""


def test_a_search_of_its_files_proc_and_memory_finds_no_canary_but_a_sessions_own(
    server, new_session
):
    (server.state / "note").write_text(new_canary())
    in_env, in_code, in_upload, in_tmp, in_shm, in_argv = (new_canary() for _ in range(6))
    sibling = new_session(env={"SECRET": in_env})
    sibling.upload("secret", in_upload.encode())
    sibling.ok(f"""
import pathlib, subprocess
secret = b'{in_code}'
pathlib.Path('/tmp/secret').write_text('{in_tmp}')
pathlib.Path('/dev/shm/secret').write_text('{in_shm}')
job = subprocess.Popen(['sh', '-c', 'sleep 600; :', '{in_argv}'])""")

    assert value_of(new_session(), SEARCH) == {"memory": [], "files": []}
    own = value_of(sibling, SEARCH)
    assert set(own["files"]) == {in_env, in_upload, in_tmp, in_shm, in_argv}
    assert {in_env, in_code} <= set(own["memory"])


def test_the_hosts_paths_lead_nowhere(server, session, new_session):
    sibling = new_session()
    sibling.upload("secret", b"x")
    for path in (
        server.host_file,
        server.state / "warmcell.db",
        server.state / "sessions" / sibling.id / "home/secret",
        Path("/etc/shadow"),
    ):
        assert path.exists()
        for way in ("", "/proc/self/root", "/proc/self/cwd/../../../../..", "/proc/1/root"):
            assert attempt(session, f"os.stat({way + str(path)!r})") in ("ENOENT", "EACCES")
    assert attempt(session, f"os.stat('/run/{sibling.id}')") == "ENOENT"
    assert attempt(session, "os.stat('/proc/self/root/etc/passwd')") == "allowed"


# A kernel, exactly


def test_a_kernel_holds_only_its_streams_its_channel_and_its_barrier(session):
    code = """
import os
paths = {fd: f'/proc/self/fd/{fd}' for fd in range(8192)}
{fd: os.readlink(path) for fd, path in paths.items() if os.path.lexists(path)}"""
    held = value_of(session, code)
    assert {fd: target.rstrip("[0123456789]") for fd, target in held.items()} == {
        **dict.fromkeys((0, 59), "/dev/null"),
        **dict.fromkeys((1, 2, 60, 61), "pipe:"),
        62: "socket:",
        63: "anon_inode:[eventfd",
    }
    child = "import subprocess; subprocess.check_output(['ls', '/proc/self/fd'], close_fds=False)"
    assert value_of(session, child).split() == [b"0", b"1", b"2", b"3"]


def status_of(pid):
    lines = (line.partition(":") for line in read_proc(pid, "status").splitlines())
    return {name: value.split() for name, _, value in lines}


def test_no_process_in_a_sandbox_has_or_can_gain_a_capability(server, session):
    session.ok("import subprocess; job = subprocess.Popen(['sleep', '600'])")
    the_twin(server, session)
    names = ["python", "sleep", "warmcell-init", "warmcell-twin"]
    pids = {the_process(server, session, name) for name in names}
    assert set(processes_of(server, session)) == pids
    for status in map(status_of, pids):
        for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
            assert int(status[name][0], 16) == 0, name
        assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    assert attempt(session, "os.setuid(0)") in ("EINVAL", "EPERM")
    assert attempt(session, "os.setuid(1000)") == "allowed"


def test_only_the_janitor_that_removes_cgroups_may_be_root(server, session):
    for status in map(status_of, [server.pid, *server.processes()]):
        if status and not status["Name"][0].startswith("warmcell-jan"):
            assert "0" not in status["Uid"] + status["Gid"] + status["Groups"], status["Name"]


def test_a_kernel_shares_no_namespace_with_the_host_or_a_sibling(new_session):
    kinds = ["cgroup", "ipc", "mnt", "net", "pid", "user", "uts"]
    code = f"import os; [os.readlink(f'/proc/self/ns/{{kind}}') for kind in {kinds}]"
    namespaces = [os.readlink(f"/proc/self/ns/{kind}") for kind in kinds]
    namespaces += value_of(new_session(), code) + value_of(new_session(), code)
    assert len(set(namespaces)) == 3 * len(kinds)


def test_a_kernel_sees_only_init_and_itself(session):
    code = "import os; [open(f'/proc/{n}/comm').read() for n in os.listdir('/proc') if n.isdigit()]"
    assert value_of(session, code) == ["warmcell-init\n", "python\n"]


def test_a_kernels_environment_is_built_from_nothing(new_session):
    env = value_of(new_session(env={"MINE": "yes"}), "import os; dict(os.environ)")
    assert set(env) == {
        *("MINE", "HOME", "USER", "LANG", "PATH", "PYTHONUNBUFFERED", "MPLBACKEND", "IPYTHONDIR"),
        *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "KMP_DUPLICATE_LIB_OK"),
        *(f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "RAYON")),
        *("LOKY_MAX_CPU_COUNT", "POLARS_MAX_THREADS"),
        *("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),
        *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"),
        *("PYTHONPATH", "PIP_DISABLE_PIP_VERSION_CHECK"),
    }


def test_what_a_cell_writes_to_a_librarys_data_reaches_no_other_session(new_session):
    """Forked kernels map that data from one file."""
    flag = "import ctypes; flag = ctypes.c_int.in_dll(ctypes.CDLL('libm.so.6'), 'signgam')\n"
    writer, sibling = new_session(), new_session()
    assert writer.ok(flag + "flag.value = 77; flag.value")["result"] == "77"
    writer.ok(
        "import contextlib, glob, os\n"
        "for path in glob.glob('/proc/self/map_files/*'):\n"
        "    with contextlib.suppress(OSError):\n"
        "        raise SystemExit(f'{path} is open as {os.open(path, os.O_RDWR)}')"
    )
    assert sibling.ok(flag + "flag.value")["result"] != "77"
    assert new_session().ok(flag + "flag.value")["result"] != "77"


def test_a_kernels_mounts_are_these_and_no_more(session):
    table = value_of(session, "[line.split() for line in open('/proc/self/mountinfo')]")
    mounts = {fields[4]: set(fields[5].split(",")) for fields in table}
    assert len(mounts) == len(table)

    writable = {"/home/user", "/tmp", "/run", "/proc", "/dev/pts"}
    devices = {f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")}
    devices |= {
        path for path in ("/proc/cmdline", "/proc/keys", "/proc/key-users") if os.path.exists(path)
    }
    system = [Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64")]
    system = [path for path in system if path.exists() and not path.is_symlink()]
    for name in (
        *("alternatives", "fonts", "ld.so.cache", "mime.types", "protocols", "python3.*"),
        *("services", "ssl/certs"),
    ):
        system += Path("/etc").glob(name)
    ours = ("env", "packages", "saves", "warmcell-kernel.so", "warmcell-kernel.zip")
    own = {f"/opt/warmcell/{name}" for name in ours}

    # The host may have mounts of its own within /usr.
    found = {path for path in mounts if not path.startswith("/usr/")}
    assert found == {"/", *map(str, system)} | writable | devices | own
    for path, options in mounts.items():
        assert options >= {"rw" if path in writable else "ro", "nosuid"}, path
        assert "nodev" in options or path in devices | {"/dev/pts"}, path


def test_only_the_workspace_and_the_temporary_folders_can_be_written(session):
    for folder in ("/home/user", "/tmp", "/dev/shm"):
        assert attempt(session, f"open('{folder}/new', 'w')") == "allowed"
    for folder in ("", "/etc", "/dev", "/home", "/usr/lib", "/opt/warmcell/env"):
        assert attempt(session, f"open('{folder}/new', 'w')") == "EROFS"
    assert attempt(session, "os.utime('/proc/self/exe')") == "EROFS"


def test_landlock_refuses_what_the_mounts_would_allow(server, session):
    if "landlock" not in server.client.get("/v1/info").json()["sandbox"]["layers"]:
        pytest.skip("this Linux has no usable Landlock")
    os.close(os.open("/proc/self/comm", os.O_WRONLY))
    assert attempt(session, "os.open('/proc/self/comm', os.O_WRONLY)") == "EACCES"
    assert attempt(session, "os.open('/proc/self/comm', os.O_RDONLY)") == "allowed"
    assert attempt(session, "os.mkdir('a'); os.mkdir('b'); os.rename('a', 'b/a')") == "allowed"


# Init


def test_init_cannot_be_killed_or_stopped(server, session):
    [init] = processes_of(server, session, "warmcell-init")
    session.ok("""
import os, signal, subprocess
child = subprocess.Popen(['sleep', '600'])
for number in (*signal.valid_signals(), signal.SIGSTOP): os.kill(1, number)
os.kill(-1, signal.SIGKILL)
assert child.wait() == -signal.SIGKILL""")
    assert session.ok("child")["kernel_state"] == "kept"
    assert processes_of(server, session, "warmcell-init") == [init]


@pytest.mark.parametrize(
    "action",
    [
        "open(f'/proc/{pid}/mem', 'rb')",
        "open(f'/proc/{pid}/environ', 'rb')",
        "os.readlink(f'/proc/{pid}/fd/0')",
        "os.readlink(f'/proc/{pid}/cwd')",
    ],
)
def test_init_cannot_be_read(session, action):
    assert attempt(session, f"pid = os.getpid(); {action}") == "allowed"
    assert attempt(session, f"pid = 1; {action}") == "EACCES"


def test_init_cannot_be_limited(session):
    action = "resource.prlimit(pid, resource.RLIMIT_NOFILE, (100, 100))"
    assert attempt(session, f"pid = 0; {action}") == "allowed"
    assert attempt(session, f"pid = 1; {action}") != "allowed"


# The network


@pytest.mark.parametrize("family", ["AF_INET", "AF_INET6", "AF_UNIX"])
def test_a_listener_on_the_hosts_loopback_is_out_of_reach(session, family):
    address = {"AF_INET": ("127.0.0.1", 0), "AF_INET6": ("::1", 0), "AF_UNIX": ""}[family]
    try:
        listener = socket.socket(getattr(socket, family))
        listener.bind(address)
    except OSError as error:
        pytest.skip(f"this machine has no {family} loopback: {error}")
    with listener, socket.socket(listener.family) as control:
        listener.listen()
        control.connect(listener.getsockname())
        code = f"socket.socket(socket.{family}).connect({listener.getsockname()!r})"
        assert attempt(session, code) == "ECONNREFUSED"


def test_a_sessions_loopback_reaches_itself_but_not_the_server_or_a_sibling(server, new_session):
    session, sibling = new_session(), new_session()
    dial = f"socket.create_connection(('127.0.0.1', {server.port}))"
    assert attempt(session, dial) == "ECONNREFUSED"
    sibling.ok(f"import socket; listener = socket.create_server(('127.0.0.1', {server.port}))")
    assert attempt(sibling, dial) == "allowed"
    assert attempt(session, dial) == "ECONNREFUSED"


def test_loopback_is_the_only_interface_with_an_address_and_there_is_no_route(session):
    code = "import psutil; {name for name, found in psutil.net_if_addrs().items() for address in "
    code += "found if address.family.name.startswith('AF_INET')}"
    assert value_of(session, code) == {"lo"}
    assert value_of(session, "open('/proc/net/route').readlines()[1:]") == []
