"""The SDK's tools and MCP's are written apart, and must give the same for the same files.

They word their notes differently, and only the SDK's read UTF-32.
"""

import pytest
from warmcell import Tools

from tests.mcp.clients import Raw

TEXT = "city,price\nZürich,5 €\n\nlast"
FILES = {
    "plain.csv": TEXT.encode(),
    "marked.csv": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac.csv": TEXT.replace("\n", "\r").encode("cp1252"),
    "wide/little.txt": TEXT.encode("utf-16"),
    "wide/big.txt": f"\ufeff{TEXT}".encode("utf-16-be"),
    "wide/deep/more.txt": TEXT.encode(),
    "語/decomposed.txt": "Zu\u0308rich\n".encode(),
    "book.xlsx": "PK\0Zürich".encode(),
    "paper.pdf": "%PDF-Zürich".encode(),
    ".git/config": "Zürich".encode(),
    "many.log": b"line\n" * 600,
}


@pytest.fixture(scope="module")
def both(server, shared):
    """Calls a tool each way. Gives the lines that are no notes, or None if the call failed."""
    for path, content in FILES.items():
        shared.write(path, content)
    mcp = Raw(server.client_for(server.key), f"?session={shared.id}")

    def lines(text, failed):
        notes = ("[", "...and more", "No ")
        return None if failed else [one for one in text.splitlines() if not one.startswith(notes)]

    def call(tool, **arguments):
        ours = Tools(shared, "anthropic").call(tool, arguments)
        theirs = mcp.call(tool, **arguments)
        return lines(ours.text, ours.is_error), lines(theirs.text, theirs.failed)

    return call


@pytest.mark.parametrize(
    ("tool", "arguments", "count"),
    [
        *(("read_file", {"path": path}, 4) for path in list(FILES)[:5]),
        ("read_file", {"path": "marked.csv", "start_line": 2, "max_lines": 1}, 1),
        ("read_file", {"path": "many.log"}, 500),
        ("read_file", {"path": "plain.csv", "start_line": 5}, None),
        ("read_file", {"path": "book.xlsx"}, None),
        ("read_file", {"path": "paper.pdf"}, None),
        ("search_files", {"pattern": "^Zürich"}, 7),
        ("search_files", {"pattern": "€$", "glob": "**/*.txt"}, 3),
        ("search_files", {"pattern": "€$", "path": "wide", "glob": "deep/*"}, 1),
        ("search_files", {"pattern": "line"}, 200),
        ("search_files", {"pattern": "("}, None),
        ("list_files", {"glob": "*.csv"}, 3),
        ("list_files", {"glob": "wide/deep/*.txt"}, 1),
        ("list_files", {"path": "missing"}, None),
    ],
)
def test_both_give_the_same(both, tool, arguments, count):
    ours, theirs = both(tool, **arguments)
    assert ours == theirs
    assert (None if ours is None else len(ours)) == count
