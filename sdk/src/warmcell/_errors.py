"""Every exception of ours, and which one a reply from the server becomes."""

from __future__ import annotations

import math
import time
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

import httpx

if TYPE_CHECKING:
    from ._execution import Execution


class WarmcellError(Exception):
    """The base of all the others."""

    def __str__(self) -> str:
        # Subclasses keep all their arguments in `args`, so that they can be pickled.
        return str(self.args[0]) if self.args else ""


class ConfigurationError(WarmcellError):
    """There is no server or key to use."""


class ConnectionFailedError(WarmcellError):
    """The server could not be reached, or kept breaking off. The request may have taken effect."""


class TransferError(WarmcellError):
    """A file changed while it was being moved, or a download was unsafe to write."""


class ExecutionError(WarmcellError):
    """From Execution.raise_for_status()."""

    def __init__(self, message: str, execution: Execution) -> None:
        super().__init__(message, execution)
        self.execution = execution


class APIError(WarmcellError):
    """The server refused. `code` is empty if the reply came from something else, like a proxy."""

    def __init__(
        self, message: str, code: str, status: int, retry_after_s: float | None = None
    ) -> None:
        super().__init__(message, code, status, retry_after_s)
        self.message = message
        self.code = code
        self.status = status
        self.retry_after_s = retry_after_s


class InvalidRequestError(APIError):
    """An argument or a path is wrong; the message names it."""


class AuthenticationError(APIError):
    """The key is unknown or revoked."""


class ForbiddenError(APIError):
    """The key or the link does not allow it."""


class NotFoundError(APIError):
    """There is no such file, variable, execution, key or session."""


class SessionNotFoundError(NotFoundError):
    """There is no such session, or it is another tenant's."""


class SessionEndedError(APIError):
    """The session was deleted or has expired; the message says why."""


class ConflictError(APIError):
    """It cannot be done in the present state."""


class SessionBusyError(ConflictError):
    """It cannot be done while a cell runs."""


class TooLargeError(APIError):
    """It is over a size limit, or the session's disk is full."""


class QuotaError(APIError):
    """The tenant's quota or the session's queue stayed full throughout the retries."""


class ServerError(APIError):
    """The server failed, or stayed full throughout the retries."""


BY_CODE: dict[str, type[APIError]] = {
    "session_not_found": SessionNotFoundError,
    "session_ended": SessionEndedError,
    "session_busy": SessionBusyError,
    "link_expired": ForbiddenError,
}
BY_STATUS: dict[int, type[APIError]] = {
    400: InvalidRequestError,
    401: AuthenticationError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    413: TooLargeError,
    429: QuotaError,
}


def retry_after_s(header: str) -> float | None:
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None


def error_from(response: httpx.Response) -> APIError:
    status = response.status_code
    try:
        error = response.json()["error"]
        code, message = str(error["code"]), str(error["message"])
    except (ValueError, LookupError, TypeError):
        code, message = "", describe_stranger(response)
    kind = BY_CODE.get(code) or BY_STATUS.get(status, ServerError if status >= 500 else APIError)
    return kind(message, code, status, retry_after_s(response.headers.get("Retry-After", "")))


def describe_stranger(response: httpx.Response) -> str:
    said = response.headers.get("Location") or " ".join(response.text[:200].split())
    return (
        f"{response.url.netloc.decode()} answered {response.status_code} "
        f"{response.reason_phrase}, and not as warmcell does; check the URL and any proxy: {said}"
    )
