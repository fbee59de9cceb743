"""Kernels and connections, for the modules that name this one in `pytest_plugins`."""

import pytest

from tests.compat.jupyter_clients import Kernel


@pytest.fixture
def kernel(server):
    with Kernel(server) as own:
        yield own


@pytest.fixture(scope="module")
def shared_kernel(server):
    with Kernel(server) as shared:
        yield shared


@pytest.fixture
def channel(shared_kernel):
    """A new connection to the kernel that a module's harmless tests share."""
    own = shared_kernel.connect()
    yield own
    own.socket.close()
