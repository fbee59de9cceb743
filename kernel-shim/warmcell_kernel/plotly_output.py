"""Shows a plotly figure as its JSON, whichever renderer the code asks for.

Left alone, plotly would insist on nbformat, and add megabytes of JavaScript or look for a browser.
"""

import json
from importlib import import_module
from types import ModuleType
from typing import Any

from IPython.display import display

from .patches import when_imported


def install() -> None:
    when_imported("plotly.io._renderers", _replace_show)


def _replace_show(module: ModuleType) -> None:
    def show(fig: object, renderer: object = None, validate: bool = True, **options: Any) -> None:
        as_dict = module.validate_coerce_fig_to_dict(fig, validate)
        figure = json.loads(import_module("plotly.io").to_json(as_dict, validate=False))
        if options.get("config"):
            figure["config"] = options["config"]
        for side in "width", "height":
            if options.get(side):
                figure.setdefault("layout", {})[side] = options[side]
        bundle = {"application/vnd.plotly.v1+json": figure, "text/plain": _describe(figure)}
        display(bundle, raw=True)

    vars(module)["show"] = show


def _describe(figure: dict[str, Any]) -> str:
    """For a model, which would otherwise not learn that a chart was made."""
    kinds = dict.fromkeys(trace.get("type", "scatter") for trace in figure.get("data", ()))
    return f"<plotly Figure: {', '.join(kinds) or 'empty'}>"
