"""Build step: writes a C file that holds another file as `const struct slice NAME`."""

import sys
from pathlib import Path


def embed(name: str, source: Path, target: Path) -> None:
    data = source.read_bytes()
    rows = (",".join(map(str, data[at : at + 32])) for at in range(0, len(data), 32))
    target.write_text(
        '#include "base/buffer.h"\n'
        + "static const unsigned char bytes[] = {\n"
        + ",\n".join(rows)
        + f"}};\nconst struct slice {name} = {{ (const char *)bytes, sizeof bytes }};\n"
    )


if __name__ == "__main__":
    embed(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
