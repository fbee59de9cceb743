"""Quick cells go ahead of long ones."""

from .containment import sandbox_cgroups, start_cell
from .harness import wait_until


def test_a_long_cell_gives_way_to_others_and_the_next_starts_with_the_full_weight(server, session):
    groups = set(sandbox_cgroups(server, session).values())
    files = [group / name for group in groups for name in ("cpu.shares", "cpu.weight")]
    [weight] = [file for file in files if file.exists()]
    full = {"cpu.shares": 1024, "cpu.weight": 100}[weight.name]

    running = start_cell(session)
    wait_until(lambda: int(weight.read_text()) == full // 16, "the long cell gives way")
    assert session.client.post(f"{session.path}/interrupt").status_code == 200
    running.result()
    wait_until(lambda: session.ok("1") and int(weight.read_text()) == full, "a cell goes ahead")
