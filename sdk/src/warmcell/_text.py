"""Lines of text from files as people save them.

This file is also the program that searches a sandbox, so it imports nothing of ours.
"""

import codecs
import fnmatch
import io
import os
import re
import sys
import unicodedata
from collections.abc import Iterator

LONGEST_LINE = 2000
SEARCHED_CHARS = 1 << 20
MOST_MATCHES = 200
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
STRAY_BYTE = re.compile("[\udc80-\udcff]")


def encoding_of(head: bytes) -> str | None:
    """None for what is not text."""
    for mark, encoding in MARKS.items():
        if head.startswith(mark):
            return encoding
    return None if b"\0" in head[:8192] or head.startswith(b"%PDF-") else "utf-8"


class Lines:
    """Splits at LF, CRLF or CR, and keeps only the first `longest` characters of a line."""

    def __init__(self, encoding: str, longest: int) -> None:
        errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
        decoder = codecs.getincrementaldecoder(encoding)(errors)
        self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
        self._longest = longest
        self._partial = ""

    def feed(self, chunk: bytes) -> list[str]:
        """An empty chunk is the end."""
        *lines, rest = (self._partial + self._decoder.decode(chunk, not chunk)).split("\n")
        self._partial = rest[: self._longest]
        return [line[: self._longest] for line in lines + [rest] * bool(rest and not chunk)]


def legible(line: str) -> str:
    """Takes bytes that are not UTF-8 for Windows-1252."""
    return STRAY_BYTE.sub(lambda m: bytes([ord(m[0]) & 255]).decode("cp1252", "replace"), line)


def composed(text: str) -> str:
    """So that é is found whether it was saved as one character or as two."""
    return unicodedata.normalize("NFC", legible(text))


def lines_of(path: str) -> Iterator[str]:
    with open(path, "rb") as file:
        chunk = file.read(1 << 16)
        if (encoding := encoding_of(chunk)) is None:
            return
        lines = Lines(encoding, SEARCHED_CHARS)
        while chunk:
            yield from lines.feed(chunk)
            chunk = file.read(1 << 16)
        yield from lines.feed(b"")


def files_under(top: str, glob: str) -> Iterator[str]:
    if os.path.isfile(top):
        yield top
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(each for each in folders if each != ".git")
        for name in sorted(names):
            path = os.path.join(folder, name)
            compared = os.path.relpath(path, top) if "/" in glob else name
            forms = (glob, glob.replace("**/", ""))
            if os.path.isfile(path) and any(fnmatch.fnmatchcase(compared, each) for each in forms):
                yield os.path.normpath(path)


def search(pattern: str, top: str, glob: str) -> None:
    try:
        wanted = re.compile(composed(pattern))
    except re.error as error:
        sys.exit(f"`pattern` is not a regular expression ({error}). Escape any of ()[]*+?\\ in it.")
    if not os.path.exists(top):
        sys.exit(f"There is no {top}. Use list_files to see what there is.")
    count = 0
    for path in files_under(top, glob):
        try:
            for number, line in enumerate(map(composed, lines_of(path)), 1):
                if match := wanted.search(line):
                    if (count := count + 1) > MOST_MATCHES:
                        print("[There are more matches. Narrow the pattern, path or glob.]")
                        return
                    start = max(match.start() - 100, 0) if len(line) > 200 else 0
                    print(f"{legible(path)}:{number}:{line[start : start + 200]}")
        except OSError as error:
            print(f"[{legible(path)}: {error.strerror}]")
    if count == 0:
        print("No matches. Binary files and .git are not searched.")


if __name__ == "__main__":
    search(*sys.argv[1:])
