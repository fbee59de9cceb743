"""Finds a function that a loaded library does not export, through its file's symbol table."""

import ctypes
import mmap
import struct

# Of 64-bit ELF's structures, only the fields that are used.
_HEADER = struct.Struct("=40xQ12xH")  # Where the sections' headers start, and their number.
_SECTION = struct.Struct("=4xI16xQQI20x")  # Type, offset, size, and the section of its names.
_SYMBOL = struct.Struct("=I4xQ8x")  # Where its name starts, and its address in the library.
_SYMBOL_TABLE = 2


def find_hidden(library: ctypes.CDLL, name: str) -> int | None:
    """Its address, or None if there is no such function or the library is stripped."""
    try:
        with (
            open(library._name, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as elf,
        ):
            offset = _look_up(elf, name.encode())
    except OSError:
        return None
    # The handle points to a `struct link_map`, which begins with the library's own address.
    return offset and offset + ctypes.c_size_t.from_address(library._handle).value


def _look_up(elf: mmap.mmap, name: bytes) -> int | None:
    start, count = _HEADER.unpack_from(elf)
    sections = list(_SECTION.iter_unpack(elf[start : start + count * _SECTION.size]))
    for kind, offset, size, names_section in sections:
        if kind == _SYMBOL_TABLE:
            _, names, names_size, _ = sections[names_section]
            name_start = elf.find(b"\0%b\0" % name, names, names + names_size) + 1 - names
            symbols = _SYMBOL.iter_unpack(elf[offset : offset + size])
            return next((address for at, address in symbols if at == name_start), None) or None
    return None
