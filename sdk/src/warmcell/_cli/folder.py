"""The output folder. The sandbox chooses the names in it, so they are trusted with nothing."""

import itertools
import mimetypes
import os
from pathlib import Path

from warmcell import Artifact, Client, Image
from warmcell._targets import NOT_IN_NAMES

from . import terminal
from .status import Problem

SUFFIXES = {"image/webp": ".webp"}  # Older Pythons do not know it.


class OutputFolder:
    """Is made when there is something to put in it."""

    def __init__(self, root: Path, overwrite: bool) -> None:
        self._root = root
        self._overwrite = overwrite
        self._numbers = itertools.count(1)
        self._charts: set[Path] = set()

    def save_file(self, client: Client, artifact: Artifact) -> Path:
        path = self._place(artifact.path)
        if not self._overwrite or path in self._charts or path.is_symlink() or path.is_dir():
            path = unused_like(path)
        with terminal.progress(artifact.path) as on_progress:
            return client.download(artifact, path, on_progress=on_progress)

    def save_chart(self, image: Image) -> Path:
        suffix = SUFFIXES.get(image.mime_type) or mimetypes.guess_extension(image.mime_type)
        while os.path.lexists(path := self._place(f"chart-{next(self._numbers)}{suffix}")):
            pass
        self._charts.add(path)
        return image.save(path)

    def _place(self, name: str) -> Path:
        """Makes the folders on the way, and follows no link among them."""
        *folders, last = parts = name.split("/")
        if {"", ".", ".."} & set(parts) or any(each in name for each in NOT_IN_NAMES):
            raise Problem("its name could lead outside the folder")
        path = self._root
        path.mkdir(parents=True, exist_ok=True)
        for folder in folders:
            path /= folder
            if path.is_symlink():
                raise Problem(f"{path} is a link, which could lead outside the folder")
            path.mkdir(exist_ok=True)
        return path / last


def unused_like(path: Path) -> Path:
    """report.csv, or else report-2.csv, and so on."""
    others = (path.with_name(f"{path.stem}-{n}{path.suffix}") for n in itertools.count(2))
    return next(each for each in itertools.chain([path], others) if not os.path.lexists(each))
