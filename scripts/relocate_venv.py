"""Remove a virtual environment's own path from it, so that it works wherever it is mounted."""

import re
import sys
from pathlib import Path

# pip writes the first form, or the second if the path is long or holds a space.
PIP_HEADER = re.compile(rb"\A(#!/.*/python[\d.]*\n|#!/bin/sh\n'''exec' .*\n' '''\n)")

# To sh this starts the Python beside the script. To Python it is a string.
RELATIVE_HEADER = b"""#!/bin/sh
'''exec' "$(dirname -- "$(realpath -- "$0")")/python" "$0" "$@"
' '''
"""


def relocate_scripts(folder: Path) -> None:
    for script in folder.iterdir():
        if script.is_symlink() or not script.is_file():
            continue
        if script.stem.lower() == "activate":
            script.unlink()
            continue
        text = script.read_bytes()
        if header := PIP_HEADER.match(text):
            script.write_bytes(RELATIVE_HEADER + text[header.end() :])


def forget_creation_command(config: Path) -> None:
    lines = config.read_bytes().splitlines(keepends=True)
    config.write_bytes(b"".join(line for line in lines if not line.startswith(b"command =")))


if __name__ == "__main__":
    venv = Path(sys.argv[1])
    relocate_scripts(venv / "bin")
    forget_creation_command(venv / "pyvenv.cfg")
