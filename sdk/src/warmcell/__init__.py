"""The client for warmcell, a self-hosted code interpreter. Only the names here are public.

with Client().session() as s:
    print(s.run("6 * 7").result)
"""

from ._async.client import AsyncClient
from ._async.job import AsyncJob
from ._async.session import AsyncSession
from ._async.tools import AsyncTools
from ._errors import (
    APIError,
    AuthenticationError,
    ConfigurationError,
    ConflictError,
    ConnectionFailedError,
    ExecutionError,
    ForbiddenError,
    InvalidRequestError,
    NotFoundError,
    QuotaError,
    ServerError,
    SessionBusyError,
    SessionEndedError,
    SessionNotFoundError,
    TooLargeError,
    TransferError,
    WarmcellError,
)
from ._execution import Artifact, Execution, Failure, Image, Output
from ._models import (
    Event,
    FileInfo,
    Kernel,
    Key,
    Link,
    ServerInfo,
    Service,
    SessionInfo,
    Template,
    Variable,
)
from ._options import Limits
from ._sync.client import Client
from ._sync.job import Job
from ._sync.session import Session
from ._sync.tools import Tools
from ._tool_results import ToolResult

__version__ = "0.1.0"

__all__ = [
    "APIError",
    "Artifact",
    "AsyncClient",
    "AsyncJob",
    "AsyncSession",
    "AsyncTools",
    "AuthenticationError",
    "Client",
    "ConfigurationError",
    "ConflictError",
    "ConnectionFailedError",
    "Event",
    "Execution",
    "ExecutionError",
    "Failure",
    "FileInfo",
    "ForbiddenError",
    "Image",
    "InvalidRequestError",
    "Job",
    "Kernel",
    "Key",
    "Limits",
    "Link",
    "NotFoundError",
    "Output",
    "QuotaError",
    "ServerError",
    "ServerInfo",
    "Service",
    "Session",
    "SessionBusyError",
    "SessionEndedError",
    "SessionInfo",
    "SessionNotFoundError",
    "Template",
    "TooLargeError",
    "ToolResult",
    "Tools",
    "TransferError",
    "Variable",
    "WarmcellError",
]
