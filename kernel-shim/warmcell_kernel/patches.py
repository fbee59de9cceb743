"""Adapts a library that is not preloaded, at the moment that a cell imports it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_patches: dict[str, Callable[[ModuleType], None]] = {}


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _patches[self.name](module)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, _target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _patches else None
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def when_imported(name: str, patch: Callable[[ModuleType], None]) -> None:
    if not _patches:
        sys.meta_path.insert(0, _Finder())
    _patches[name] = patch
