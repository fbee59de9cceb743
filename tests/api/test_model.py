"""Random cells, crashes, pauses, forks and restarts, against a model of what should be there.

WARMCELL_MODEL_STEPS makes the run longer, and WARMCELL_MODEL_SEED makes it another.
"""

import itertools
import os
import random
import signal
import time
from ast import literal_eval
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field

import pytest

from .containment import processes_of
from .executions import json_of, outcome, printed, submit_cell
from .harness import PATIENCE
from .lifecycle import (
    EARLIER_SAVE,
    UNSAVEABLE,
    fork,
    ids_listed,
    pause,
    post,
    start_again,
    state_of,
)
from .running_cells import in_background

SEED = int(os.environ.get("WARMCELL_MODEL_SEED", "1"))
STEPS = int(os.environ.get("WARMCELL_MODEL_STEPS", "240"))
STEPS_PER_SERVER = 60
MOST_SESSIONS = 4

NAMES = ["va", "vb", "vc", "vd", "ve"]
GENERATOR = "generator"  # The model's value for a variable that cannot be saved.

# Every cell starts with this, so that looking takes no cell that would use up the news.
SHOW = f"""print({{
    name: value if isinstance(value, list) else {GENERATOR!r}
    for name, value in globals().items() if name in {NAMES}
}}, flush=True)
"""
DEATHS = {
    "__import__('ctypes').string_at(0)": "crashed",
    "__import__('os')._exit(3)": "crashed",
    "__import__('os').killpg(0, 9)": "crashed",
    "[b'x' * 2**20 for _ in range(512)]": "out_of_memory",
}
IGNORE_SIGINT = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\n"
SLEEP = "__import__('time').sleep(600)"

# What a reply can have to tell. If there are several, it tells the last.
NEWS = ["kept", "restored", "rolled_back", "restored earlier", "reset"]


@dataclass
class Model:
    recovers: bool
    values: dict = field(default_factory=dict)
    saved: dict | None = None  # As they were then, with those that could not be saved.
    unsaved_cells: int = 0  # That this kernel or its twins have run since.
    has_run: bool = False  # Whether this kernel has had a cell.
    paused: bool = False
    news: str = "kept"
    lost: set = field(default_factory=set)
    may_repeat: bool = False  # A killed server forgets that it has told of an earlier save.

    def note(self, news):
        self.news = max(self.news, news, key=NEWS.index)

    def new_kernel(self):
        saved = deepcopy(self.saved or {})
        self.values = {name: value for name, value in saved.items() if value != GENERATOR}
        self.lost |= saved.keys() - self.values.keys()
        self.unsaved_cells, self.has_run = 0, False

    def reset(self):
        self.saved, self.lost = None, set()
        self.new_kernel()
        self.note("reset")

    def save(self):
        if self.has_run:
            self.saved, self.unsaved_cells = deepcopy(self.values), 0

    def pause(self):
        self.save()
        self.new_kernel()
        self.paused = True
        if self.news in ("kept", "rolled_back"):
            self.news = "restored"

    def begin_cell(self):
        self.paused, self.has_run = False, True
        self.unsaved_cells += 1

    def crash(self, twin_too):
        """A cell begins, and takes the kernel with it."""
        has_twin = self.has_run and not twin_too
        self.begin_cell()
        if not self.recovers:
            self.reset()
        elif has_twin:
            self.note("rolled_back")
        elif self.unsaved_cells == 1:
            self.new_kernel()
            self.note("rolled_back")
        else:
            self.fall_back()

    def fall_back(self):
        if self.saved is None:
            self.reset()
        else:
            self.note("restored earlier" if self.unsaved_cells else "restored")
            self.new_kernel()

    def lose_server(self):
        if not self.paused:
            self.fall_back()
            self.may_repeat = True
        self.paused = True


class Run:
    def __init__(self, server):
        self.server = server
        self.random = random.Random(SEED)
        self.models = {}
        self.told = set()
        self.serial = 0

    def edit(self, values):
        """Changes the values, and returns code that does the same."""
        name, other = self.random.sample(NAMES, 2)
        self.serial += 1
        kind = self.random.choice(["assign", "mutate", "mutate", "alias", "delete", "generator"])
        if kind == "mutate" and isinstance(values.get(name), list):
            values[name].append(self.serial)
            return f"{name}.append({self.serial})\n"
        if kind == "alias" and other in values:
            values[name] = values[other]
            return f"{name} = {other}\n"
        if kind == "delete" and name in values:
            del values[name]
            return f"del {name}\n"
        if kind == "generator":
            values[name] = GENERATOR
            return f"{name} = {UNSAVEABLE}\n"
        values[name] = [self.serial]
        return f"{name} = [{self.serial}]\n"

    def check(self, model, reply, status, shown):
        assert reply["status"] == status, reply
        assert literal_eval(reply["stdout"]) == shown
        if model.may_repeat and EARLIER_SAVE in reply["stderr"]:
            model.note("restored earlier")
        assert reply["kernel_state"] == model.news.split()[0]
        assert (EARLIER_SAVE in reply["stderr"]) == (model.news == "restored earlier")
        assert reply["lost_variables"] == sorted(model.lost)
        self.told.add(model.news)
        model.news, model.lost, model.may_repeat = "kept", set(), False

    # Steps for one session

    def cell(self, session, model):
        shown = deepcopy(model.values)
        ending, status = self.random.choice([("pass", "ok")] * 3 + [("1 / 0", "error")])
        code = SHOW + self.edit(model.values) + self.edit(model.values) + ending
        model.begin_cell()
        self.check(model, session.run(code), status, shown)

    def doomed_cell(self, model, twin_too=False):
        """Returns its code but for the end, and what it should show."""
        shown = deepcopy(model.values)
        code = SHOW + self.edit(deepcopy(model.values))
        model.crash(twin_too)
        return code, shown

    def crash(self, session, model):
        death, status = self.random.choice(list(DEATHS.items()))
        code, shown = self.doomed_cell(model)
        self.check(model, session.run(code + death), status, shown)

    def hang(self, session, model):
        code, shown = self.doomed_cell(model)
        cell = submit_cell(session, IGNORE_SIGINT + code + SLEEP)
        printed(session, cell)
        post(session, "interrupt")
        self.check(model, outcome(session, cell), "interrupted", shown)

    def lose_sandbox(self, session, model):
        code, shown = self.doomed_cell(model, twin_too=True)
        cell = submit_cell(session, code + SLEEP)
        printed(session, cell)
        for init in processes_of(self.server, session, "warmcell-init"):
            with suppress(ProcessLookupError):  # That of an earlier sandbox.
                os.kill(init, signal.SIGKILL)
        self.check(model, outcome(session, cell), "crashed", shown)

    def query(self, session, model):
        found = json_of(session.client.get(f"{session.path}/variables"))["variables"]
        assert {variable["name"] for variable in found} & set(NAMES) == model.values.keys()
        model.paused = False

    def pause(self, session, model):
        model.pause()
        assert pause(session)["lost_variables"] == sorted(model.lost)

    def fork(self, session, model):
        model.save()
        recovers = self.random.random() < 0.75
        for child in fork(session, count=self.random.randint(1, 2), recover_variables=recovers):
            copy = self.models[child] = deepcopy(model)
            copy.pause()
            copy.paused, copy.recovers = False, recovers

    def restart(self, session, model):
        json_of(post(session, "restart"))
        model.reset()
        model.paused = False

    # Steps for the server

    def stop_server(self):
        assert self.server.stop() == 0
        for model in self.models.values():
            model.pause()
        start_again(self.server, *self.models)

    def kill_server(self):
        """With a pause under way, which must leave the old save or the new."""
        session = self.random.choice(list(self.models))
        self.cell(session, self.models[session])
        if_saved = deepcopy(self.models[session])
        if_saved.pause()
        pausing = in_background(pause, session)
        time.sleep(self.random.uniform(0, 0.03))
        self.server.stop(signal.SIGKILL)
        for model in self.models.values():
            model.lose_server()
        acknowledged = pausing.exception() is None
        start_again(self.server, *self.models)

        reply = session.run(SHOW)
        if acknowledged or (reply["kernel_state"], reply["stderr"]) == ("restored", ""):
            self.models[session] = if_saved
        model = self.models[session]
        model.begin_cell()
        self.check(model, reply, "ok", model.values)

    def renew_sessions(self):
        """Keeps a few, of which at least one recovers and one does not."""
        while len(self.models) > MOST_SESSIONS:
            session = self.random.choice(list(self.models))
            session.delete()
            del self.models[session]
        for recovers in sorted({True, False} - {model.recovers for model in self.models.values()}):
            session = self.server.session(recover_variables=recovers, limits={"memory_mb": 64})
            self.models[session] = Model(recovers)

    def step(self):
        self.renew_sessions()
        weights = {self.cell: 40, self.crash: 14, self.hang: 1, self.lose_sandbox: 6}
        weights |= {self.query: 5, self.pause: 14, self.fork: 6, self.restart: 3}
        [action] = self.random.choices(list(weights), list(weights.values()))
        session, model = self.random.choice(list(self.models.items()))
        print(action.__name__, session.id, model)
        action(session, model)
        assert state_of(session) == ("paused" if model.paused else "idle")


@pytest.mark.timeout(120 * PATIENCE + STEPS)
def test_variables_and_what_is_said_of_them_follow_the_model(new_server):
    run = Run(new_server("--pool", 1, "--grace-s", 0.5).start())
    endings = itertools.cycle([run.kill_server, run.stop_server, run.kill_server])
    for number in range(STEPS):
        if number > 0 and number % STEPS_PER_SERVER == 0:
            ending = next(endings)
            print(ending.__name__)
            ending()
            assert ids_listed(run.server.client) == [session.id for session in run.models]
        run.step()
    for session, model in run.models.items():
        run.cell(session, model)
    assert run.told == set(NEWS)
