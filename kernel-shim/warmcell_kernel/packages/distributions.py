"""What a folder of installed packages holds, read without running any of it."""

import csv
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name


@dataclass(frozen=True)
class Distribution:
    version: str
    info: Path  # Its NAME-VERSION.dist-info folder.

    def files(self) -> list[PurePosixPath]:
        """Those that lie in the same folder as `info`, from there."""
        try:
            text = (self.info / "RECORD").read_text(errors="replace")
        except FileNotFoundError:
            return []
        paths = (PurePosixPath(row[0]) for row in csv.reader(text.splitlines()) if row)
        return [path for path in paths if not path.is_absolute() and ".." not in path.parts]

    def paths(self) -> set[str]:
        return {f"{self.info.parent}/{file}" for file in self.files()}


def find(folder: Path) -> dict[str, Distribution]:
    """By their canonical names."""
    found: dict[str, Distribution] = {}
    for info in folder.glob("*-*.dist-info"):
        name, _, version = info.stem.rpartition("-")
        found[canonicalize_name(name)] = Distribution(version, info)
    return found
