"""The tools for files, on files as people have them."""

import codecs

import pytest

WESTERN = "name;price\ncafé – “crème”;3 €\nend\n"
WORLD = "name;price\n東京 Москва مصر 😀;3 €\nend\n"
SAVED = {
    "utf-8": (WORLD, WORLD.encode()),
    "no-last-newline": (WORLD, WORLD.encode()[:-1]),
    "bom-crlf": (WORLD, WORLD.replace("\n", "\r\n").encode("utf-8-sig")),
    "cr": (WORLD, WORLD.replace("\n", "\r").encode()),
    "utf-16-crlf": (WORLD, WORLD.replace("\n", "\r\n").encode("utf-16")),
    "utf-16-be": (WORLD, codecs.BOM_UTF16_BE + WORLD.encode("utf-16-be")),
    "cp1252-crlf": (WESTERN, WESTERN.replace("\n", "\r\n").encode("cp1252")),
}


@pytest.fixture(scope="module")
def session(raw):
    return raw.native()


@pytest.mark.parametrize("name", SAVED)
def test_text_is_read_and_searched_however_it_was_saved(raw, session, name):
    text, saved = SAVED[name]
    session.upload(name, saved)
    lines = text.splitlines()
    read = raw.ok("read_file", path=name).text.split("\n")
    assert read[:3] == lines
    assert ["shown as cp1252" in note for note in read[3:]] == [True] * ("cp1252" in name)
    found = raw.ok("search_files", pattern="^name|€$", path=name).text
    assert found == f"{name}:1:{lines[0]}\n{name}:2:{lines[1]}"


def test_a_search_finds_an_accent_however_it_is_composed(raw, session):
    session.upload("accents", "caf\u00e9\ncafe\u0301\ncafe\n".encode())
    for pattern in ("caf\u00e9", "cafe\u0301"):
        found = raw.ok("search_files", pattern=pattern, path="accents").text
        assert found == "accents:1:café\naccents:2:café"


def test_every_byte_of_cp1252_reads_as_python_has_it(raw, session):
    saved = b" ".join(bytes([byte]) for byte in range(0x80, 0x100))
    session.upload("all", saved)
    assert raw.ok("read_file", path="all").text.split("\n")[0] == saved.decode("cp1252", "replace")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_following_the_notes_reads_a_long_file_exactly(raw, session, encoding):
    lines = [f"{number} " + "😀é" * (number % 60) for number in range(1200)]
    session.upload("long", "\r\n".join(lines).encode(encoding))
    read = []
    while (page := raw.ok("read_file", path="long", start_line=len(read) + 1).text).endswith(".]"):
        *shown, note = page.split("\n")
        read += shown
        assert note.endswith(f"give start_line {len(read) + 1}.]")
    assert read and read + page.split("\n") == lines
    assert raw.ok("read_file", path="long", start_line=61, max_lines=1).text.startswith("60 \n[")
    assert "has 1200 lines" in raw.error("read_file", path="long", start_line=1201)


def test_a_very_long_line_is_cut(raw, session):
    session.upload("wide", ("é" * 50_000 + "needle" + "é" * 50_000 + "\nnext").encode())
    cut = "é" * 2048 + " [the rest of this line is cut]\nnext"
    assert raw.ok("read_file", path="wide").text == cut
    found = raw.ok("search_files", pattern="needle", path="wide").text
    assert found == f"wide:1:...{'é' * 100}needle{'é' * 194}..."


@pytest.mark.parametrize(
    "saved",
    [b"PK\3\4\0\0word", b"%PDF-1.7 word", "word".encode("utf-32")],
    ids=["zip", "pdf", "32"],
)
def test_what_is_not_text_is_left_to_python(raw, session, saved):
    session.upload("binary", saved)
    assert "open it with run_python" in raw.error("read_file", path="binary")
    assert raw.ok("search_files", pattern="word", path="binary").text == "No line matches."


def test_links_and_pipes_are_not_read(raw):
    raw.ok(
        "run_command", command="mkdir odd; cd odd; echo word >real; ln -s real link; mkfifo pipe"
    )
    assert raw.ok("read_file", path="odd/real").text == "word"
    assert "symbolic link" in raw.error("read_file", path="odd/link")
    assert "not a regular file" in raw.error("read_file", path="odd/pipe")
    assert "is a folder" in raw.error("write_file", path="odd", content="")
    assert "odd/real:1:word" in raw.ok("search_files", pattern="word", path="odd").text


def test_a_file_is_written_exactly(raw, session):
    for content in ("a\r\n\0😀" * 50_000, ""):
        result = raw.ok("write_file", path="new/файл.txt", content=content)
        assert session.download("new/файл.txt") == content.encode()
        assert raw.http.get(result.links["new/файл.txt"]["uri"]).content == content.encode()
    assert raw.ok("read_file", path="new/файл.txt").text == "The file is empty."


def test_the_disk_limit_holds_for_writes(raw, server):
    small = server.session(limits={"disk_mb": 1}).id
    raw.ok("write_file", path="a", content="x" * 600_000, session=small)
    assert "disk_mb" in raw.error("write_file", path="b", content="x" * 600_000, session=small)


def test_globs_mean_the_same_to_listing_and_searching(raw, session):
    for path in ("top.py", "src/a.py", "src/b.txt", ".git/c"):
        session.upload(f"tree/{path}", b"--word\n")
    for glob, expected in {
        "**/*.py": ["tree/src/a.py", "tree/top.py"],
        "src/*.txt": ["tree/src/b.txt"],
    }.items():
        listed = raw.ok("list_files", path="tree", glob=glob).text
        assert listed.split("\n") == [f"{path} (7 bytes)" for path in expected]
        found = raw.ok("search_files", pattern="--word", path="tree", glob=glob).text
        assert sorted(found.split("\n")) == [f"{path}:1:--word" for path in expected]
    assert raw.ok("list_files", path="tree").text == "tree/.git/\ntree/src/\ntree/top.py (7 bytes)"
    assert "tree/.git/c" in raw.ok("list_files", path="tree", recursive=True).text
    assert ".git" not in raw.ok("search_files", pattern="word", path="tree").text


def test_long_listings_and_searches_say_how_to_narrow_them(raw):
    raw.ok("run_command", command="mkdir many; cd many; for n in {1..501}; do echo x >$n; done")
    listed = raw.ok("list_files", path="many").text.split("\n")
    found = raw.ok("search_files", pattern="x", path="many").text.split("\n")
    assert (len(listed), len(found)) == (501, 201)
    assert "narrow it" in listed[-1] and "narrow it" in found[-1]
