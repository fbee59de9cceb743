"""An execution as text for a model, and as HTML for Jupyter."""

from __future__ import annotations

import re
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._execution import Artifact, Execution, Image, Output

MOST_NAMES = 30
MOST_DISPLAYS = 20
COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
KERNEL_STATES = {
    "rolled_back": "Variables are as they were before the cell that failed; files are not.",
    "restored": "Variables were restored from disk.",
    "reset": "All variables and imports are gone, so define them again. Files are kept.",
}


def inert(content: str) -> str:
    """Text from a sandbox must not be able to drive the reader's terminal."""
    return CONTROL.sub("", COLOUR.sub("", content))


def some_of(names: list[str]) -> str:
    more = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + (f", and {more} more" if more > 0 else "")


def failure_text(run: Execution) -> str:
    code = f", exit code {run.exit_code}" if run.exit_code else ""
    lines = [f"[status: {run.status}{code}]"]
    if run.error is not None and not (code and run.status == "error"):
        if run.error.traceback.strip():
            lines.append(run.error.traceback.rstrip())
        if run.error.name not in run.error.traceback or (
            run.status != "error" and run.error.message not in run.error.traceback
        ):
            lines.append(f"{run.error.name}: {run.error.message}")
    return inert("\n".join(lines))


def notes(run: Execution) -> list[str]:
    found = [] if run.ok else [failure_text(run)]
    if run.kernel_state != "kept":
        meaning = KERNEL_STATES.get(run.kernel_state, "Check which variables exist.")
        found.append(f"[kernel_state: {run.kernel_state}] {meaning}")
    if run.lost_variables:
        found.append(f"[lost variables] {some_of(run.lost_variables)}")
    if run.network_denied:
        found.append(
            f"[network denied] {some_of(run.network_denied)}. Code cannot change that. "
            "If a host is needed, ask the user to allow it, and then try again."
        )
    if run.truncated:
        found.append("[truncated] Some output was cut. Print less, or write it to a file.")
    return found


def describe(artifact: Artifact) -> str:
    size = "" if artifact.change == "deleted" else f", {artifact.size} bytes"
    return f"{artifact.path} ({artifact.change}{size})"


def display_text(output: Output) -> str:
    if image := output.image:
        return f"[{image.mime_type}] {output.text}"
    for mime_type in ("text/markdown", "text/latex"):
        if isinstance(source := output.data.get(mime_type), str) and output.text.startswith("<"):
            return source if len(source) <= 2000 else f"{source[:2000]}[... cut ...]"
    return output.text


def text(run: Execution) -> str:
    displays = [each for each in run.outputs if each.type in ("display", "result")]
    parts = [run.stdout, run.stderr and f"[stderr]\n{run.stderr}"]
    if len(displays) > MOST_DISPLAYS:
        parts.append(f"[{len(displays) - MOST_DISPLAYS} earlier displays are left out]")
    parts += map(display_text, displays[-MOST_DISPLAYS:])
    if run.result and not any(each.type == "result" for each in displays):
        parts.append(run.result)
    parts += notes(run)
    if run.artifacts or run.artifacts_truncated:
        label = "files, perhaps not all" if run.artifacts_truncated else "files"
        parts.append(f"[{label}] {some_of([describe(each) for each in run.artifacts])}")
    joined = "\n".join(part.rstrip() for part in parts if part.strip())
    return inert(joined) or "[no output]"


def image_html(image: Image) -> str:
    return f'<img src="{escape(image.data_url)}" style="max-width:100%">'


def block_html(content: str, is_warning: bool) -> str:
    style = ' style="background:rgba(255,0,0,.1)"' if is_warning else ""
    return f"<pre{style}>{escape(inert(content))}</pre>"


def artifact_html(artifact: Artifact) -> str:
    label = escape(describe(artifact))
    if artifact.url is not None and artifact.url.startswith(("http://", "https://")):
        label = f'<a href="{escape(artifact.url)}">{label}</a>'
    return f"<div>{label}</div>"


def html(run: Execution) -> str:
    """Never the cell's own HTML, whose scripts would run in the reader's notebook."""
    parts = []
    for output in run.outputs:
        if image := output.image:
            parts.append(image_html(image))
        elif output.type != "error":
            parts.append(block_html(display_text(output), output.type == "stderr"))
    parts += (block_html(note, True) for note in notes(run))
    parts += map(artifact_html, run.artifacts)
    return f"<div>{''.join(parts)}</div>"
