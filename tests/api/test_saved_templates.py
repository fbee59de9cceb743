"""The variables of an operator's template are saved only once a session has changed them."""

from .harness import Session
from .saved import pause, resume, round_trip

WARM_UP = """
import threading, numpy as np, pandas as pd
table = pd.DataFrame({'n': np.arange(1_000_000)})
numbers, edited, swapped = np.arange(1_000_000), {'k': [1]}, np.arange(100_000)
rebound = deleted = unsaved = 'from the template'
lock = threading.Lock()
class Row:
    def name(self): return 'row'
rows = [Row()]
"""


def test_only_changes_to_a_template_s_variables_are_saved(new_server, tmp_path):
    warm_up, config = tmp_path / "warm_up.py", tmp_path / "config"
    warm_up.write_text(WARM_UP + "edition = 1\ndropped = [1]")
    config.write_text(f"[template big]\nwarm_up = {warm_up}\n")
    server = new_server("--config", config, "--pool", 0).start()
    session = server.session(template="big")
    address = session.ok("id(table)")["result"]
    cell = """
holder, view, needs_dropped, column = [table, lock], numbers[:3], [dropped], table[:2].copy()
edited['k'].append(2); swapped[[1, 2]] = 2, 1; rebound = 'from a cell'; del deleted
unsaved, row = threading.Lock(), Row()
"""
    check = """
assert holder[0] is table and holder[1] is lock and view.base is numbers
assert edited == {'k': [1, 2]} and swapped[1] == 2
assert rebound == 'from a cell' and not {'deleted', 'unsaved'} & globals().keys()
assert type(row) is type(rows[0]) is Row
"""
    assert round_trip(session, cell) == ["unsaved"]
    assert session.ok(check + "id(table)")["result"] == address
    session.ok("""
import os, warmcell_kernel
warmcell_kernel.saves.saving.save('/tmp/size', 1 << 30, 0)
assert 800_000 < os.path.getsize('/tmp/size') < 900_000
""")

    assert pause(session) == []
    assert server.stop() == 0
    warm_up.write_text(WARM_UP + "edition = 2")
    session = Session(server.start().client, session.description)
    assert resume(session) == ["dropped", "needs_dropped"]
    assert session.ok(check + "edition")["result"] == "2"
