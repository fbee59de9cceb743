"""Build step: packs the shell's modules, compiled, into the archive that the template imports."""

import py_compile
import sys
import tempfile
import zipfile
from pathlib import Path


def pack(archive_path: str, sources: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(archive_path, "w") as archive:
        for source in map(Path, sources):
            name = source.resolve().relative_to(Path(__file__).resolve().parent).as_posix()
            compiled = Path(scratch, "module.pyc")
            py_compile.compile(
                str(source),
                str(compiled),
                dfile=name,  # Not the builder's path, which sessions have no need to see.
                doraise=True,
                invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
            )
            archive.writestr(zipfile.ZipInfo(f"{name}c"), compiled.read_bytes())


if __name__ == "__main__":
    pack(sys.argv[1], sys.argv[2:])
