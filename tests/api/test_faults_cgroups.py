"""Linux refuses one of a new sandbox's limits. No cell may then run in it."""

import subprocess
from contextlib import contextmanager

import pytest

from .containment import message_of, refusal, value_of
from .harness import ADMIN_KEY, Server, finish

# Files that match the pattern in the file PATTERN cannot be opened for writing. That is mapped at
# the start, since a server that has given up root may not be able to reach it.
REFUSER = """
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *pattern;

__attribute__((constructor)) static void map_pattern(void)
{
    int fd = open(PATTERN, O_RDONLY);
    pattern = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
}

int openat64(int folder, const char *path, int flags, ...)
{
    if ((flags & O_WRONLY) && fnmatch(pattern, path, 0) == 0) {
        errno = EIO;
        return -1;
    }
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    return syscall(SYS_openat, folder, path, flags, mode);
}
"""
FILES = {"memory": b"*/memory.*", "CPU": b"*/cpu.*", "process": b"*/pids.max"}


@pytest.fixture(scope="module")
def pattern(tmp_path_factory):
    path = tmp_path_factory.mktemp("refuser") / "pattern"
    path.write_bytes(bytes(64))
    return path


@pytest.fixture(scope="module")
def server(pattern):
    library = pattern.with_name("refuser.so")
    build = ["gcc", "-shared", "-fPIC", f'-DPATTERN="{pattern}"', "-o", library, "-xc", "-"]
    subprocess.run(build, input=REFUSER, text=True, check=True)
    env = {"WARMCELL_TOKEN": ADMIN_KEY, "LD_PRELOAD": str(library)}
    own = Server(pattern.parent, "--pool", 0, env=env)
    try:
        yield own.start()
    finally:
        finish(own)


@contextmanager
def refusing(pattern, files):
    with pattern.open("r+b", buffering=0) as file:
        file.write(files)
        try:
            yield
        finally:
            file.seek(0)
            file.write(bytes(len(files)))


@pytest.mark.parametrize("limit", FILES)
def test_no_session_starts_or_resumes_without_it(server, session, pattern, limit):
    session.ok("x = 1")
    session.client.post(f"{session.path}/pause").raise_for_status()
    with refusing(pattern, FILES[limit]):
        created = server.client.post("/v1/sessions", json={})
        resumed = session.run("x = 2")
    assert "no kernel could be started" in refusal(created, 503, "unavailable")
    assert "no kernel could be started" in message_of(resumed, "crashed")
    assert f"cannot set the {limit} limit" in server.log()
    assert value_of(session, "x") == 1
