"""Counting, packing and unpacking the bits of integers."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Core, InC, registered
from lazytensor.graph.dtypes import BOOL, Array, DType
from lazytensor.numpy.arithmetic import composed
from lazytensor.numpy.views import moveaxis
from lazytensor.tensor.arguments import one_axis, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["bitwise_count", "packbits", "unpackbits"]


@composed
def bitwise_count(x: Tensor) -> Tensor:
    """How many bits are set in the size of each integer."""
    bits, ones = abs(x).astype(f"u{x.itemsize}"), (1 << 8 * x.itemsize) - 1
    # Neighbouring counts are added until each byte has its own, and a product sums those into the top byte.
    bits = bits - ((bits >> 1) & ones // 3)
    bits = (bits & ones // 5) + ((bits >> 2) & ones // 5)
    bits = (bits + (bits >> 4)) & ones // 17
    return ((bits * (ones // 255)) >> 8 * (x.itemsize - 1)).astype(np.uint8)


def _rows(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """`x` with `axis` last, or flattened, and the place that this axis goes back to."""
    x = x.ravel() if axis is None or not x.ndim else x
    axis = one_axis(axis or 0, x.ndim)
    return moveaxis(x, axis, -1), axis


def _is_little(bitorder: str) -> bool:
    if bitorder not in ("big", "little"):
        raise ValueError(f"{user_line()}: bitorder must be 'big' or 'little', not {bitorder!r}")
    return bitorder == "little"


def _bits_op(function: Callable[..., Array], dtype: DType, length: Callable[[int], int]) -> ArrayOp:
    """NumPy's `function` of a vector of this dtype, which gives `length` bytes."""
    name = function.__name__

    def numpy(x: Array, little: bool) -> Array:
        return function(x, axis=-1, bitorder="little" if little else "big")

    def result(row: Core, little: bool) -> Core:
        if row.dtype != dtype:
            raise TypeError(f"{user_line()}: {name} needs {dtype}, not {row.dtype}")
        return Core((length(int(row.shape[0])),), _BYTE)

    def in_c(row: Core, little: bool) -> InC:
        count = int(row.shape[0])
        return InC(name, (int(little), count), 0, 2 + max(count, length(count)) // 32)

    return registered(ArrayOp(name, (1,), numpy, result, in_c, exact=True))


_BYTE = np.dtype(np.uint8)
_PACK = _bits_op(np.packbits, BOOL, lambda count: -(-count // 8))
_UNPACK = _bits_op(np.unpackbits, _BYTE, lambda count: 8 * count)


def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Tensor:
    """Each eight elements along `axis`, or in C order, as the bits of a uint8. Zeros fill the last."""
    rows, axis = _rows(tensor(a), axis)
    if rows.dtype.kind not in "biu":
        raise TypeError(f"{user_line()}: packbits needs integers or bools, not {rows.dtype}")
    packed = build.call(_PACK, build.cast(node_of(rows), BOOL), little=_is_little(bitorder))
    return moveaxis(Tensor(packed), -1, axis)


def unpackbits(a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Tensor:
    """The bits of each uint8 along `axis`, or in C order: the first `count`, or all but the last `-count`."""
    rows, axis = _rows(tensor(a), axis)
    if rows.dtype != np.uint8:
        raise TypeError(f"{user_line()}: unpackbits needs uint8, not {rows.dtype}")
    length = 8 * int(rows.shape[-1])
    count = length if count is None else operator.index(count)
    if count < -length:
        raise ValueError(
            f"{user_line()}: count={count} would drop more than the {length} bits that there are"
        )
    bits = build.call(_UNPACK, node_of(rows), little=_is_little(bitorder))
    padded = Tensor(build.pad(bits, rows.ndim - 1, 0, max(count - length, 0)))
    return moveaxis(padded[..., :count], -1, axis)
