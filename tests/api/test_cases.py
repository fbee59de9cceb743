"""Cells of the kind that models write, and that other interpreters have got wrong.

The cells of a case in cases.json run in order in a new session, and `expect` judges the last.
"""

import json
from pathlib import Path

import pytest

CASES = json.loads(Path(__file__).with_name("cases.json").read_text(encoding="utf-8"))
KINDS = {"display_data": "display", "execute_result": "result", "error": "error"}


def observe(reply):
    """The reply under the names that `expect` uses."""
    error = reply["error"] or {}
    bundles = [output.get("data", {}) for output in reply["outputs"]]
    return reply | {
        "error": error.get("name"),
        "traceback": error.get("traceback", ""),
        "mimes": {mime for bundle in bundles for mime in bundle},
        "images": sum(any(mime.startswith("image/") for mime in bundle) for bundle in bundles),
        "order": [KINDS.get(out["output_type"]) or out["name"] for out in reply["outputs"]],
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_last_cell_gives_what_its_author_would_expect(session, case):
    replies = [session.run(code) for code in case["cells"]]
    seen = observe(replies[-1])
    why = f"{case['why']}\n{seen['traceback']}"
    for key, expected in case["expect"].items():
        field, _, relation = key.partition("_")
        if relation == "has" or field == "mimes":
            assert [part for part in expected if part not in seen[field]] == [], why
        elif relation == "lacks":
            assert [part for part in expected if part in seen[field]] == [], why
        else:
            assert seen[key] == expected, why
