"""search_files, which runs in the sandbox. It reads text as lines.c does, which grep cannot."""

import codecs
import io
import os
import re
import stat
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from unicodedata import normalize

MOST_MATCHES = 200
MOST_LINE_CHARS = 300
START_BYTES = 16384


def read_as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


def files_in(top: str, glob: str) -> Iterator[str]:
    if not os.path.isdir(top):
        yield top
    glob = glob.replace("**/", "") or "*"
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if name != ".git")
        for name in sorted(names):
            path = os.path.normpath(os.path.join(folder, name))
            if fnmatchcase(os.path.relpath(path, top) if "/" in glob else name, glob):
                yield path


def lines_of(path: str) -> Iterator[str]:
    """None at all, unless it is a text file."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        return
    with open(path, "rb") as file:
        start = file.read(START_BYTES)
        file.seek(0)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            yield from io.TextIOWrapper(file, "utf-16", "replace")
        elif b"\0" not in start and not start.startswith(b"%PDF-"):
            yield from io.TextIOWrapper(file, "utf-8-sig", "as_cp1252")


def excerpt(line: str, at: int) -> str:
    start = max(0, min(at - MOST_LINE_CHARS // 3, len(line) - MOST_LINE_CHARS))
    end = start + MOST_LINE_CHARS
    return ("..." if start > 0 else "") + line[start:end] + ("..." if end < len(line) else "")


def search(pattern: re.Pattern[str], top: str, glob: str) -> None:
    count = 0
    for path in files_in(top, glob):
        try:
            for number, line in enumerate(lines_of(path), 1):
                if not (match := pattern.search(normalize("NFC", line.removesuffix("\n")))):
                    continue
                if count == MOST_MATCHES:
                    print("...and more; narrow it with `pattern`, `path` or `glob`.")
                    return
                print(f"{path}:{number}:{excerpt(match.string, match.start())}")
                count += 1
        except OSError as error:
            print(f"[{path} was not searched: {error.strerror}]")
    if count == 0:
        print("No line matches.")


def main(pattern: str, top: str, glob: str) -> None:
    codecs.register_error("as_cp1252", read_as_cp1252)
    if not os.path.exists(top):
        sys.exit(f'Error: there is no "{top}"; list_files shows what there is.')
    try:
        search(re.compile(normalize("NFC", pattern)), top, glob)
    except re.error as error:
        sys.exit(f"Error: `pattern` is not a regular expression for Python: {error}.")


main(*sys.argv[1:])
