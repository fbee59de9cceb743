"""What a tool tells a model."""

from dataclasses import dataclass, field

from ._execution import Execution, Image
from ._text import LONGEST_LINE, STRAY_BYTE, Lines, encoding_of, legible
from ._tool_table import BadCallError

MOST_CHARS = 20_000
MOST_IMAGES = 8
LARGEST_IMAGE = 3_750_000  # 5 MB in base64, which is the most that Anthropic accepts.
LONGEST_SIDE = 8000
SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}


@dataclass(frozen=True)
class ToolResult:
    text: str
    images: list[Image] = field(default_factory=list)
    is_error: bool = False


def image_type(data: bytes) -> str | None:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in SIGNATURES.items() if data.startswith(start)), None)


def viewable(data: bytes) -> Image | None:
    """One image that a model's API refuses would fail every later request of the conversation."""
    kind = image_type(data)
    sides = (data[16:20], data[20:24]) if kind == "image/png" else ()
    too_long = any(int.from_bytes(side, "big") > LONGEST_SIDE for side in sides)
    return None if kind is None or too_long or len(data) > LARGEST_IMAGE else Image(kind, data)


def result_of(run: Execution) -> ToolResult:
    made, text = run.images, run.to_text()
    shown = [image for each in made if (image := viewable(each.data))][:MOST_IMAGES]
    if len(shown) < len(made):
        text += (
            f"\n[{len(made) - len(shown)} of {len(made)} images are not shown] Show up to "
            f"{MOST_IMAGES} at a time, as PNG or JPEG of a moderate size."
        )
    return ToolResult(text, shown, is_error=not run.ok)


class Excerpt:
    """The part of a file that read_file was asked for, gathered from its chunks."""

    def __init__(self, path: str, start_line: int, max_lines: int) -> None:
        self._path, self._start, self._most = path, start_line, max_lines
        self._head = bytearray()  # Until it is known to be text.
        self._lines: Lines | None = None
        self._encoding: str | None = None
        self._kept: list[str] = []
        self._seen = self._chars = 0
        self.is_full = False

    def feed(self, chunk: bytes) -> None:
        """An empty chunk is the end."""
        if self._lines is None:
            self._head += chunk
            if image_type(bytes(self._head[:12])):
                self.is_full = len(self._head) > LARGEST_IMAGE
                return
            if chunk and len(self._head) < 8192:
                return
            self._encoding = encoding_of(bytes(self._head))
            if self._encoding is None:
                raise BadCallError(f"{self._path} is not UTF-8 text. Open it with run_python.")
            self._lines = Lines(self._encoding, LONGEST_LINE + 1)
            self._take(self._lines.feed(bytes(self._head)))
            if chunk:
                return
        self._take(self._lines.feed(chunk))

    def _take(self, lines: list[str]) -> None:
        for line in lines:
            self.is_full = len(self._kept) == self._most or self._chars >= MOST_CHARS
            if self.is_full:
                return
            self._seen += 1
            if self._seen >= self._start:
                cut = len(line) > LONGEST_LINE
                self._kept.append(line[:LONGEST_LINE] + "[... line cut ...]" * cut)
                self._chars += len(line) + 1

    def result(self) -> ToolResult:
        if self._lines is None:
            if image := viewable(bytes(self._head)):
                return ToolResult(f"[{image.mime_type}] {self._path}", [image])
            raise BadCallError(f"{self._path} is too large to show. Shrink it with run_python.")
        if self._seen == 0:
            return ToolResult("[The file is empty.]")
        if not self._kept:
            raise BadCallError(f"{self._path} ends at line {self._seen}. Use a lower start_line.")
        text = "\n".join(self._kept)
        if STRAY_BYTE.search(text):
            text = f"{legible(text)}\n[The file is not UTF-8. This is how it reads as cp1252.]"
        elif self._encoding != "utf-8":
            text += f"\n[The file's encoding is {self._encoding}.]"
        if self.is_full:
            text += f"\n[There is more. Go on with start_line={self._seen + 1}.]"
        return ToolResult(text if text.strip() else "[These lines are blank.]")
