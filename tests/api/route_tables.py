"""The source of the route tables that openapi.json describes."""

from .harness import ROOT


def route_tables():
    return (ROOT / "server/api/routes.c").read_text() + (ROOT / "server/mcp/door.c").read_text()
