"""Says how to pickle numpy's arrays, so that none is copied in memory and views stay views."""

import mmap
import os
import pickle
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import rebuild

_Array = np.ndarray[Any, Any]

_LEAST_BLOB_BYTES = 1024
_PIECE_BYTES = 1 << 20


class Blob(NamedTuple):
    size: int
    parts: Iterable[Any]


class Arrays:
    def __init__(self, reader: object, most_bytes: int) -> None:
        self.reader = reader  # Stands for the savefile.Reader that will load the pickle.
        self.blobs: list[Blob] = []
        self._most_bytes = most_bytes

    def add_blob(self, size: int, parts: Iterable[Any]) -> int:
        self.blobs.append(Blob(size, parts))
        return len(self.blobs) - 1

    def reduce(self, array: _Array) -> object:
        if not _is_ordinary(array):
            return NotImplemented
        base = _base_of(array)
        if base is not array and self._can_be_view(array, base):
            offset = array.ctypes.data - base.ctypes.data
            layout = array.shape, array.dtype, array.strides
            make: Any = rebuild.view
            args: tuple[object, ...] = (type(array), layout, array.flags.writeable, base, offset)
        elif _is_mapped_file(array):
            return _reduce_mapped_file(array)
        elif array.dtype.hasobject:
            return NotImplemented
        else:
            make, args = rebuild.array, self._whole(array)

        if type(array) is np.ndarray or isinstance(array, np.memmap):
            return make, args
        return make, args, (vars(array), {}), None, None, rebuild.set_attributes

    def _can_be_view(self, array: _Array, base: _Array) -> bool:
        """If so, all of the base is saved, which is no more than the view keeps in memory."""
        if not (array.size and _is_ordinary(base) and _is_dense(base)):
            return False
        if array.flags.writeable and not base.flags.writeable:
            return False
        if base.dtype.hasobject:
            return array.dtype == base.dtype == object and base.flags.forc
        return base.nbytes < self._most_bytes or _is_mapped_file(base)

    def _whole(self, array: _Array) -> tuple[object, ...]:
        is_dense = _is_dense(array)
        parts = [rebuild.memory_of(array)] if is_dense else _pieces(np.asarray(array))
        if array.nbytes < _LEAST_BLOB_BYTES:
            content: bytes | int = b"".join(part.tobytes() for part in parts)
        else:
            content = self.add_blob(array.nbytes, parts)
        layout = array.shape, array.dtype, array.strides if is_dense else None
        return type(array), layout, array.flags.writeable, self.reader, content


def _is_ordinary(array: _Array) -> bool:
    """Whether its class leaves pickling to numpy, and has all else in the instance's __dict__."""
    kind = type(array)
    if kind is np.ndarray:
        return True
    if kind is np.ma.MaskedArray:
        return not array.dtype.hasobject
    methods = "__reduce__", "__reduce_ex__", "__setstate__"
    inherits = all(getattr(kind, name) is getattr(np.ndarray, name) for name in methods)
    return inherits and hasattr(array, "__dict__")


def _base_of(array: _Array) -> _Array:
    """The last array in the chain of bases. Stride tricks put an object of their own in that."""
    link: Any = array
    while (link := link.base) is not None:
        if isinstance(link, np.ndarray):
            array = link
        elif type(link).__name__ != "DummyArray":
            break
    return array


def _is_dense(array: _Array) -> bool:
    if not array.nbytes:
        return False
    if array.flags.forc:
        return True
    axes = sorted(range(array.ndim), key=array.strides.__getitem__)
    return np.asarray(array).transpose(axes).flags.f_contiguous


def _pieces(array: _Array) -> Iterator[_Array]:
    """The bytes in C order."""
    if array.nbytes:
        step = max(_PIECE_BYTES // array.itemsize, 1)
        for start in range(0, array.size, step):
            yield array.flat[start : start + step].view(np.uint8)


def _is_mapped_file(array: _Array) -> bool:
    """In mode "c", what is written stays in memory, so that counts as an array like any other."""
    return isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) and array.mode != "c"


def _reduce_mapped_file(array: Any) -> object:
    if array.filename is None or not os.path.exists(array.filename):
        raise pickle.PicklingError("the file of this memmap has gone")
    mode = "r" if array.mode == "r" else "r+"
    order = "C" if array.flags.c_contiguous else "F"
    return np.memmap, (array.filename, array.dtype, mode, array.offset, array.shape, order)
