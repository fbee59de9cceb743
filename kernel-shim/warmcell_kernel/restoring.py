"""Brings saved variables back in a fresh kernel."""

import pickle

from .shell import Shell


def restore(path: str, attempt: int) -> dict[str, object]:
    with open(path, "rb") as file:
        count, pickles, lost = pickle.load(file)
    for name, pickled in pickles.items():
        try:
            Shell.instance().user_ns[name] = pickle.loads(pickled)
        except Exception:
            lost.append(name)
    return {"lost": sorted(lost), "count": count}
