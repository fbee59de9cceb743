"""What the server describes. Enums are plain strings, since a newer server may add values."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, TypeVar

M = TypeVar("M", bound="Model")


@dataclass(frozen=True, kw_only=True)
class Model:
    raw: dict[str, Any] = field(repr=False, compare=False)
    """The server's JSON, with any fields that this version does not know."""


def parse(kind: type[M], raw: dict[str, Any], **convert: Callable[[Any], Any]) -> M:
    values: dict[str, Any] = {"raw": raw}
    for name in (each.name for each in fields(kind) if each.name != "raw"):
        value = raw.get(name)
        if value is not None and name.endswith("_at"):
            value = datetime.fromisoformat(value.replace("Z", "+00:00"))
        elif value is not None and name in convert:
            value = convert[name](value)
        values[name] = value
    return kind(**values)


@dataclass(frozen=True, kw_only=True)
class SessionInfo(Model):
    id: str
    name: str | None
    state: str
    """idle, busy or paused."""
    template: str
    parent_id: str | None
    created_at: datetime
    last_used_at: datetime
    lost_variables: list[str]
    env: list[str]
    """Names only."""
    metadata: dict[str, str]
    recover_variables: bool
    idle_timeout_s: float
    on_idle: str
    max_lifetime_s: float | None
    network: dict[str, Any]
    limits: dict[str, float]
    usage: dict[str, float] | None
    """Only from Session.refresh() and Client.attach()."""


@dataclass(frozen=True, kw_only=True)
class Kernel(Model):
    id: str
    language: str
    """python or bash."""
    cwd: str | None
    state: str


@dataclass(frozen=True, kw_only=True)
class FileInfo(Model):
    path: str
    type: str
    """file, directory, symlink or other."""
    size: int
    modified_at: datetime


@dataclass(frozen=True, kw_only=True)
class Link(Model):
    url: str
    expires_at: datetime


@dataclass(frozen=True, kw_only=True)
class Variable(Model):
    name: str
    type: str
    shape: list[int] | None
    preview: str | None
    columns: list[dict[str, Any]] | None
    """This and the rest are for a table, from Session.variable()."""
    index: list[Any] | None
    rows: list[list[Any]] | None
    next: str | None
    """The cursor for more rows."""


@dataclass(frozen=True, kw_only=True)
class Template(Model):
    name: str
    description: str | None
    isolation: str
    problem: str | None
    """Why it can have no sessions."""
    preload: list[str]
    data: list[str]
    pool: dict[str, int]
    packages: dict[str, str] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Service(Model):
    name: str
    description: str | None
    url: str
    variable: str
    allow: list[str]


@dataclass(frozen=True, kw_only=True)
class Key(Model):
    id: str
    tenant: str
    created_at: datetime
    key: str | None = field(repr=False)
    """The secret, only from Client.create_key()."""
    parent_id: str | None
    """The key that made it. This and the rest are None for a full key."""
    may: list[str] | None
    session_id: str | None
    expires_at: datetime | None
    requests_per_minute: int | None


@dataclass(frozen=True, kw_only=True)
class ServerInfo(Model):
    version: str
    sandbox: dict[str, Any]
    pool: dict[str, int]
    network: dict[str, Any]
    """Its `allow` is the most that a session may be allowed."""
    packages: dict[str, Any]
    limits: dict[str, float]
    key: dict[str, Any] | None
    """The terms of the client's key, if it is a narrow one."""


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that happened in a session. docs/api.md lists the types and their data."""

    type: str
    data: dict[str, Any]
    id: str | None
