"""Every connection is probed, so that a call with no read timeout cannot outlive it for ever."""

import asyncio
import os
import socket
from contextlib import suppress

import pytest
from warmcell import AsyncClient, Client, _endpoint

from .proxy import reply


def probing(proxy):
    """The keepalive settings of this process's one connection to `proxy`."""
    found = []
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            if not os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                continue
            with socket.fromfd(int(name), socket.AF_INET, socket.SOCK_STREAM) as each:
                if each.getpeername() == proxy.listener.getsockname():
                    timing = (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT)
                    found.append(each.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
                    found += (each.getsockopt(socket.IPPROTO_TCP, option) for option in timing)
    return found


@pytest.fixture(params=["direct", "by the environment's proxy"])
def url(request, server, proxy, monkeypatch):
    proxy.plan(b"/v1/sessions/", answer=reply(200, b"x"))
    if request.param == "direct":
        return proxy.url
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setattr(_endpoint.Endpoint, "is_local", False)
    return server.url


@pytest.fixture(scope="module")
def link(shared):
    return shared.link(shared.write("file", "x"))


def test_a_blocking_connection_is_probed(server, proxy, url, link):
    seen = []
    with Client(url, server.key) as client:
        client.download(link, on_progress=lambda *_: seen.append(probing(proxy)))
    assert seen[0] == [1, 15, 15, 3]


def test_an_async_connection_is_probed(server, proxy, url, link):
    async def main():
        async with AsyncClient(url, server.key, silence_s=100) as client:
            await client.download(link, on_progress=lambda *_: seen.append(probing(proxy)))

    seen = []
    asyncio.run(main())
    assert seen[0] == [1, 25, 25, 3]
