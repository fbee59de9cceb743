"""Writes the session's variables to a file."""

import pickle

import cloudpickle

from .shell import Shell


def save(path: str, most_bytes: int, attempt: int) -> dict[str, object]:
    shell = Shell.instance()
    pickles, lost = {}, []
    for name, value in shell.user_ns.copy().items():
        if name not in shell.user_ns_hidden:
            try:
                pickles[name] = cloudpickle.dumps(value)
            except Exception:
                lost.append(name)
    with open(path, "wb") as file:
        pickle.dump((shell.execution_count - 1, pickles, lost), file)
    return {"lost": sorted(lost)}
