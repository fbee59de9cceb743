"""A state folder as one JSON file, with its databases as SQL.

Each file in stored/ was written by a release, and never changes: all later ones must open it.
When a release changes what is stored, add its own with

    build/tools/bin/python -m tests.operations.stored >tests/operations/stored/VERSION.json
"""

import base64
import hashlib
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing

from tests.api.harness import Server, finish

from .household import furnish, package_index

DAY_MS = 86_400_000


def dump_database(path):
    with closing(sqlite3.connect(path)) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        return [*db.iterdump(), f"PRAGMA user_version = {version};"]


def dump_file(path):
    if path.is_dir():
        return {}
    if path.suffix == ".db":
        return {"sql": dump_database(path)}
    try:
        return {"text": path.read_bytes().decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(path.read_bytes()).decode()}


def dump(state, facts):
    paths = [path for path in sorted(state.rglob("*")) if state / "caches" not in path.parents]
    files = {str(path.relative_to(state)): dump_file(path) for path in paths}
    stored = {"made_ms": int(time.time() * 1000), "facts": facts, "files": files}
    text = json.dumps(stored, indent=1, ensure_ascii=False)

    # So that nothing here looks like a key that has leaked.
    for name, key in facts["keys"].items():
        hashes = (hashlib.sha256(one.encode()).hexdigest() for one in (key, f"{name}-key"))
        text = text.replace(*hashes).replace(key, f"{name}-key")
    return text


def load(source, state):
    """Makes the folder as if it had been written just now, so that nothing in it has expired."""
    stored = json.loads(source.read_text())
    made_ms, now_ms = stored["made_ms"], int(time.time() * 1000)

    def bring_forward(number):
        is_time = abs(int(number[0]) - made_ms) < 2 * DAY_MS
        return str(int(number[0]) + now_ms - made_ms) if is_time else number[0]

    state.mkdir()
    for name, content in stored["files"].items():
        if "sql" in content:
            with closing(sqlite3.connect(state / name)) as db:
                db.executescript(re.sub(r"\b\d{13}\b", bring_forward, "\n".join(content["sql"])))
        elif "text" in content:
            (state / name).write_bytes(content["text"].encode())
        elif "base64" in content:
            (state / name).write_bytes(base64.b64decode(content["base64"]))
        else:
            (state / name).mkdir()
    if os.geteuid() == 0:  # A server never runs as root.
        subprocess.run(["chown", "-R", "65520:65520", state], check=True)
    return stored["facts"]


def main():
    with tempfile.TemporaryDirectory() as folder, package_index() as flags:
        server = Server(folder, "--pool", 0, *flags)
        try:
            facts = furnish(server.start())
            assert server.stop() == 0
            sys.stdout.write(dump(server.state, facts) + "\n")
        finally:
            finish(server)


if __name__ == "__main__":
    main()
