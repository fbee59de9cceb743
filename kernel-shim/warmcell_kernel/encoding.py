"""Turns whatever user code produced into valid UTF-8 and strict JSON."""

import base64
import codecs
import datetime
import json
import math
from collections.abc import Mapping

REPAIR = "warmcell.repair"  # An error handler for str.encode.


class JsonText(bytes):
    """A part of a display that is strict JSON already."""


def _repair(error: UnicodeError) -> tuple[bytes, int]:
    """Joins surrogates that form a pair, and replaces the others with U+FFFD."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    units = error.object[error.start : error.end].encode("utf-16-le", "surrogatepass")
    return units.decode("utf-16-le", "replace").encode(), error.end


codecs.register_error(REPAIR, _repair)


def to_utf8(text: str) -> bytes:
    return text.encode("utf-8", REPAIR)


def to_json(value: object) -> bytes:
    return to_utf8(json.dumps(_strict(value), ensure_ascii=False, separators=(",", ":")))


def to_part(mime_type: str, body: object) -> tuple[bytes, bool, bytes]:
    """One entry of a MIME bundle, as `_warmcell.publish` takes it."""
    if isinstance(body, JsonText):
        return to_utf8(mime_type), True, body
    if mime_type == "application/json" or mime_type.endswith("+json"):
        return to_utf8(mime_type), True, to_json(body)
    return to_utf8(mime_type), False, _to_text(mime_type, body)


def _to_text(mime_type: str, body: object) -> bytes:
    if isinstance(body, str):
        return to_utf8(body)
    if isinstance(body, bytes | bytearray | memoryview):
        if mime_type.startswith("text/") or mime_type.endswith("+xml"):
            return str(body, "utf-8", "replace").encode()
        return base64.b64encode(body)
    if isinstance(body, list) and all(isinstance(line, str) for line in body):
        return to_utf8("".join(body))
    return to_json(body)


def _strict(value: object) -> object:
    """A copy that holds only what JSON can express. NaN and the infinities become null."""
    match value:
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else None
        case list() | tuple() | set() | frozenset():
            return [_strict(item) for item in value]
        case Mapping():
            return {str(key): _strict(item) for key, item in value.items()}
        case bytes():
            return base64.b64encode(value).decode()
        case datetime.date() | datetime.time():
            return value.isoformat()
    # Arrays and scalars of numpy and pandas. A long double answers with itself.
    if hasattr(value, "tolist") and type(plain := value.tolist()) is not type(value):
        return _strict(plain)
    return str(value)
