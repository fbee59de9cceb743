"""Cells that run while a test does something else."""

import uuid
from concurrent.futures import ThreadPoolExecutor

from .harness import PATIENCE, wait_until


def in_background(function, *arguments, **keywords):
    """Returns the future of a call on a thread of its own."""
    threads = ThreadPoolExecutor(1)
    future = threads.submit(function, *arguments, **keywords)
    threads.shutdown(wait=False)
    return future


def has_file(session, path):
    return session.client.head(session.file_url(path)).status_code == 200


def wait_for_file(session, path):
    wait_until(lambda: has_file(session, path), f"the session has written {path}")


def start_cell(session, code, **fields):
    """Returns the future of a cell's reply, once the cell has called `ready()`."""
    marker = f"ready-{uuid.uuid4().hex}"
    prelude = f"import os, time\ndef ready(): open({marker!r}, 'w').close()\n"
    reply = in_background(session.run, prelude + code, **fields)
    wait_for_file(session, marker)
    return reply


def run_out_of_time(session, code, sign):
    """The reply to a cell that never ends, and whose `sign` is not empty once it is under way.

    A machine that stalls can use up a short timeout before that. The cell then gets a long one.
    """
    reply = session.run(code, timeout_s=0.5 * PATIENCE)
    return reply if reply[sign] else session.run(code, timeout_s=10 * PATIENCE)


def until_file(path):
    """Code that waits for a file, which a test uploads to let it go on."""
    return f"import os, time\nwhile not os.path.exists({path!r}): time.sleep(0.01)\n"
