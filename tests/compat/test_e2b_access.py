"""Who may reach a sandbox."""

import pytest


def test_a_killed_sandbox_is_not_running(sandbox):
    assert sandbox.is_running()
    assert sandbox.kill()
    assert not sandbox.is_running()
    assert not sandbox.kill()


@pytest.mark.anyio
async def test_either_sdk_reaches_a_sandbox(async_shared, async_sandbox, traffic):
    assert await async_shared.is_running()
    assert await async_sandbox.is_running()
    assert traffic.get("/health").status_code == 204
