"""The tools that a model is offered, and the checking of what it sends."""

import json
import math
from dataclasses import dataclass
from typing import Any

TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "number": (int, float),
    "integer": (int,),
    "boolean": (bool,),
}


class BadCallError(Exception):
    """Its text is for the model."""


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    description: str
    required: bool = False
    minimum: int | None = None


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: tuple[Argument, ...]

    def schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {
                each.name: {"type": each.type, "description": each.description}
                for each in self.arguments
            },
            "required": [each.name for each in self.arguments if each.required],
            "additionalProperties": False,
        }

    def refusal(self, problem: str) -> BadCallError:
        takes = ", ".join(
            f"{each.name} ({each.type}{'' if each.required else ', optional'})"
            for each in self.arguments
        )
        return BadCallError(f"{problem}. Call {self.name} again with a JSON object of: {takes}.")


TIMEOUT = Argument("timeout_s", "number", "Seconds before it is stopped; usually 60.", minimum=0)
FILE = Argument("path", "string", "Relative to the working directory.", required=True)
GLOB = Argument("glob", "string", "Only names that match, such as *.csv.")
TOOLS = (
    Tool(
        "run_python",
        "Run Python in a sandbox, as a Jupyter cell. Variables, imports and files persist between "
        "calls. Returns what it printed, the value of its last expression, any charts as images, "
        "and the files that it changed. The user's files are in the working directory. Long output "
        "is cut, so print summaries. Only hosts that the user has allowed can be reached.",
        (Argument("code", "string", "The Python to run.", required=True), TIMEOUT),
    ),
    Tool(
        "run_command",
        "Run a bash command in the same sandbox, and return its output and exit code. Each call "
        "is a new shell in the working directory, with no input.",
        (Argument("command", "string", "The text for bash.", required=True), TIMEOUT),
    ),
    Tool(
        "read_file",
        "Read lines of a text file in the sandbox, or look at a PNG, JPEG, GIF or WebP image. For "
        "spreadsheets, other binary files and large data, use run_python.",
        (
            FILE,
            Argument("start_line", "integer", "The first line to read, counted from 1.", minimum=1),
            Argument(
                "max_lines", "integer", "The most lines to read; 500 unless given.", minimum=1
            ),
        ),
    ),
    Tool(
        "write_file",
        "Create or replace a text file in the sandbox, and any folders that it needs.",
        (FILE, Argument("content", "string", "All of the file's text.", required=True)),
    ),
    Tool(
        "list_files",
        "List the files in a folder of the sandbox, with their sizes.",
        (
            Argument("path", "string", "The folder; the working directory unless given."),
            GLOB,
            Argument("recursive", "boolean", "Include everything under the folder."),
        ),
    ),
    Tool(
        "search_files",
        "Find the lines of text files in the sandbox that match a regular expression. Returns "
        "path:line:text for each.",
        (
            Argument("pattern", "string", "A regular expression, such as (?i)total.", True),
            Argument("path", "string", "A file or folder; the working directory unless given."),
            GLOB,
        ),
    ),
)


def checked_value(tool: Tool, argument: Argument, value: object) -> object:
    if argument.type == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) not in TYPES[argument.type]:
        raise tool.refusal(f"`{argument.name}` must be of type {argument.type}, not {value!r:.60}")
    least = argument.minimum
    if least is not None and isinstance(value, int | float) and not least <= value < math.inf:
        raise tool.refusal(f"`{argument.name}` must be {least} or more")
    if isinstance(value, str):
        if any("\ud800" <= each <= "\udfff" for each in value):
            raise tool.refusal(f"`{argument.name}` has half of a surrogate pair")
        if argument.name in ("path", "glob") and not 0 < len(value) <= 4096:
            raise tool.refusal(f"`{argument.name}` must have 1 to 4096 characters")
    return value


def checked_arguments(name: str, sent: object) -> dict[str, Any]:
    """Leaves out optional arguments that are null or empty."""
    tool = next((each for each in TOOLS if each.name == name), None)
    if tool is None:
        names = ", ".join(each.name for each in TOOLS)
        raise BadCallError(f"There is no tool named {name!r}. Use one of: {names}.")
    if isinstance(sent, str):
        try:
            sent = json.loads(sent.strip() or "{}", strict=False)
        except (ValueError, RecursionError) as error:
            raise tool.refusal(f"The arguments are not valid JSON ({error})") from None
    if not isinstance(sent, dict):
        raise tool.refusal("The arguments are not an object")
    for unknown in sent.keys() - {each.name for each in tool.arguments}:
        raise tool.refusal(f"There is no argument `{unknown}`")

    checked = {}
    for argument in tool.arguments:
        value = sent.get(argument.name)
        if value is None and argument.required:
            raise tool.refusal(f"`{argument.name}` is missing")
        if argument.required or value not in (None, ""):
            checked[argument.name] = checked_value(tool, argument, value)
    return checked
