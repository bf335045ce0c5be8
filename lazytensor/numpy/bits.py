"""Counting, packing and unpacking the bits of integers."""

import operator
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.numpy.arithmetic import composed
from lazytensor.numpy.creation import arange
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


def _shifts(bitorder: str) -> Tensor:
    if bitorder not in ("big", "little"):
        raise ValueError(f"{user_line()}: bitorder must be 'big' or 'little', not {bitorder!r}")
    places = arange(8, dtype=np.uint8)
    return 7 - places if bitorder == "big" else places


def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Tensor:
    """Each eight elements along `axis`, or in C order, as the bits of a uint8. Zeros fill the last."""
    rows, axis = _rows(tensor(a), axis)
    if rows.dtype.kind not in "biu":
        raise TypeError(f"{user_line()}: packbits needs integers or bools, not {rows.dtype}")
    length = int(rows.shape[-1])
    bits = Tensor(build.pad(node_of(rows != 0), rows.ndim - 1, 0, -length % 8)).astype(np.uint8)
    octets = bits.reshape(*rows.shape[:-1], -(-length // 8), 8)
    return moveaxis((octets << _shifts(bitorder)).sum(-1, np.uint8), -1, axis)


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
    bits = ((rows[..., None] >> _shifts(bitorder)) & 1).reshape(*rows.shape[:-1], length)
    padded = Tensor(build.pad(node_of(bits), rows.ndim - 1, 0, max(count - length, 0)))
    return moveaxis(padded[..., :count], -1, axis)
