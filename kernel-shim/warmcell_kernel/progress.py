"""Gives code that asks for tqdm's notebook widget a bar of text, since there are no widgets."""

from types import ModuleType

from .patches import when_imported


def install() -> None:
    when_imported("tqdm.notebook", _use_text_bar)


def _use_text_bar(module: ModuleType) -> None:
    vars(module).update(tqdm=module.std_tqdm, tqdm_notebook=module.std_tqdm)
