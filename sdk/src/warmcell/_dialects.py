"""How each model API spells tools, calls and results. Takes their SDKs' objects, or plain JSON."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ._tool_results import ToolResult
from ._tool_table import Tool

API = Literal["anthropic", "openai-chat", "openai-responses"]
Json = dict[str, Any]
Results = list[tuple[str, ToolResult]]  # Each with the id of its call.


@dataclass(frozen=True)
class Dialect:
    define: Callable[[Tool], Json]
    calls: Callable[[Any], list[tuple[str, str, object]]]  # An id, a name and the arguments.
    answer: Callable[[Results], list[Json]]


def get(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def items_of(reply: Any, name: str, kind: str) -> list[Any]:
    items = reply if isinstance(reply, list | tuple) else get(reply, name)
    if items is None:
        raise TypeError(f"the reply has no `{name}`; is it from the API that Tools was given?")
    return [item for item in items if get(item, "type") == kind]


def flagged_text(result: ToolResult) -> str:
    """For an API that has no flag for errors."""
    return f"Error: {result.text}" if result.is_error else result.text


def anthropic_define(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.schema()}


def anthropic_calls(reply: Any) -> list[tuple[str, str, object]]:
    uses = items_of(reply, "content", "tool_use")
    return [(get(use, "id"), get(use, "name"), get(use, "input")) for use in uses]


def anthropic_answer(results: Results) -> list[Json]:
    blocks = []
    for call_id, result in results:
        content: list[Json] = [{"type": "text", "text": result.text}]
        for image in result.images:
            source = {"type": "base64", "media_type": image.mime_type, "data": image.base64}
            content.append({"type": "image", "source": source})
        # The API takes only text in a result that is marked as an error.
        is_error = result.is_error and not result.images
        blocks.append(
            {
                "type": "tool_result",
                "tool_use_id": call_id,
                "content": content,
                "is_error": is_error,
            }
        )
    return [{"role": "user", "content": blocks}] if blocks else []


def function_of(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema()}


def chat_define(tool: Tool) -> Json:
    return {"type": "function", "function": function_of(tool)}


def chat_calls(reply: Any) -> list[tuple[str, str, object]]:
    if choices := get(reply, "choices"):
        reply = get(choices[0], "message")
    calls = reply if isinstance(reply, list | tuple) else get(reply, "tool_calls") or []
    return [
        (get(call, "id"), get(function, "name"), get(function, "arguments"))
        for call in calls
        if (function := get(call, "function"))
    ]


def chat_answer(results: Results) -> list[Json]:
    """A tool's message cannot hold images, so they follow the last one, as the user's."""
    messages: list[Json] = []
    shown: list[Json] = []
    for call_id, result in results:
        messages.append({"role": "tool", "tool_call_id": call_id, "content": flagged_text(result)})
        if result.images:
            shown.append({"type": "text", "text": f"The images from tool call {call_id}:"})
        shown += ({"type": "image_url", "image_url": {"url": i.data_url}} for i in result.images)
    return [*messages, {"role": "user", "content": shown}] if shown else messages


def responses_define(tool: Tool) -> Json:
    return {"type": "function", **function_of(tool), "strict": False}


def responses_calls(reply: Any) -> list[tuple[str, str, object]]:
    calls = items_of(reply, "output", "function_call")
    return [(get(call, "call_id"), get(call, "name"), get(call, "arguments")) for call in calls]


def responses_answer(results: Results) -> list[Json]:
    items = []
    for call_id, result in results:
        text = flagged_text(result)
        images = [{"type": "input_image", "image_url": each.data_url} for each in result.images]
        output = [{"type": "input_text", "text": text}, *images] if images else text
        items.append({"type": "function_call_output", "call_id": call_id, "output": output})
    return items


DIALECTS: dict[API, Dialect] = {
    "anthropic": Dialect(anthropic_define, anthropic_calls, anthropic_answer),
    "openai-chat": Dialect(chat_define, chat_calls, chat_answer),
    "openai-responses": Dialect(responses_define, responses_calls, responses_answer),
}
