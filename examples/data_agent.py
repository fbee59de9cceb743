"""Claude answers a question about a spreadsheet, by running code in a sandbox.

python3 -m venv .venv && . .venv/bin/activate
pip install ./sdk anthropic
ANTHROPIC_API_KEY=... python examples/data_agent.py sales.csv "Which region sells most?"
"""

import argparse
import sys

from anthropic import Anthropic
from anthropic.types import MessageParam
from warmcell import Client, Session, Tools

MOST_TURNS = 20


def ask(claude: Anthropic, model: str, session: Session, question: str) -> str:
    tools = Tools(session, "anthropic")
    messages: list[MessageParam] = [{"role": "user", "content": question}]
    for _ in range(MOST_TURNS):
        reply = claude.messages.create(
            model=model, max_tokens=8192, tools=tools.definitions, messages=messages
        )
        if reply.stop_reason != "tool_use":
            return "".join(block.text for block in reply.content if block.type == "text")
        # The results have the output, any error, and the charts, for the model to look at.
        messages += [{"role": "assistant", "content": reply.content}, *tools.handle(reply)]
    sys.exit(f"There was no answer after {MOST_TURNS} turns.")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("spreadsheet")
    parser.add_argument("question")
    parser.add_argument("--model", default="claude-sonnet-5-6")
    options = parser.parse_args()

    with Client().session() as session:
        name = session.upload(options.spreadsheet)
        print(ask(Anthropic(), options.model, session, f"Look at {name}. {options.question}"))


if __name__ == "__main__":
    main()
