"""In the guest: runs each line that comes in on the second serial port, and sends the outcome."""

import json
import subprocess
import tty

with open("/dev/ttyS1", "rb") as requests, open("/dev/ttyS1", "w") as replies:
    tty.setraw(requests)
    print(json.dumps([0, "booted"]), file=replies, flush=True)
    for line in requests:
        done = subprocess.run(
            ["sh", "-ec", json.loads(line)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        print(json.dumps([done.returncode, done.stdout]), file=replies, flush=True)
