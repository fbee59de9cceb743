"""Writes warmcell/_sync from warmcell/_async. Run it with build/tools/bin/python after an edit."""

import re
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent / "src/warmcell"
HAND_WRITTEN = {"__init__.py", "runtime.py"}
REWRITES = {
    r"\basync (?=def |with |for )": "",
    r"\bawait ": "",
    r"\bAsync(?=[A-Z])": "",
    r"\bGenerator\[(.+), None\]": r"Generator[\1, None, None]",
    r"\b__a(enter|exit)__\b": r"__\1__",
    r"\ba(close|closing|iter_bytes|next|read)\b": r"\1",
}


def ruff(text: str, target: Path, *arguments: str) -> str:
    command = [sys.executable, "-m", "ruff", *arguments, "--no-cache", f"--stdin-filename={target}"]
    return subprocess.check_output(command, input=text, text=True)


def generate() -> dict[Path, str]:
    generated = {}
    for source in sorted((PACKAGE / "_async").glob("*.py")):
        if source.name in HAND_WRITTEN:
            continue
        text = f"# Generated from _async/{source.name} by generate_sync.py. Do not edit.\n"
        text += source.read_text()
        for pattern, replacement in REWRITES.items():
            text = re.sub(pattern, replacement, text)
        target = PACKAGE / "_sync" / source.name
        text = ruff(text, target, "check", "--select", "I", "--fix", "--quiet")
        generated[target] = ruff(text, target, "format")
    return generated


if __name__ == "__main__":
    for path, content in generate().items():
        path.write_text(content)
