"""Finding and selecting the nonzero elements."""

from typing import Any

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL
from lazytensor.numpy.indexing import take
from lazytensor.numpy.outputs import delivered
from lazytensor.numpy.positions import coordinates, flat_positions
from lazytensor.tensor.arguments import Axes, one_axis, some_axes, tensor
from lazytensor.tensor.tensor import Tensor, is_known, node_of, size_value

__all__ = ["argwhere", "compress", "count_nonzero", "extract", "flatnonzero", "nonzero", "trim_zeros"]


def flatnonzero(a: Any) -> Tensor:
    """The C-order positions of the nonzero elements."""
    return flat_positions(tensor(a))


def nonzero(a: Any) -> tuple[Tensor, ...]:
    """For each axis, the positions along it of the nonzero elements, in C order."""
    x = tensor(a)
    if x.ndim == 0:
        raise ValueError(f"{user_line()}: nonzero needs at least one axis: write nonzero(x.reshape(1))")
    return coordinates(x)


def argwhere(a: Any) -> Tensor:
    """A row with the position of each nonzero element, in C order."""
    x = tensor(a)
    columns = [build.reshape(node_of(along), (*along.shape, 1)) for along in coordinates(x)]
    return Tensor(build.slice_axis(build.concat(columns, 1), 1, slice(x.ndim)))


def count_nonzero(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are nonzero, over some axes or all."""
    return tensor(a).astype(BOOL).sum(axis, keepdims=keepdims)


def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Tensor:
    """The slices along `axis`, or the elements in C order, at which the vector `condition` holds."""
    mask = tensor(condition)
    if mask.ndim != 1:
        raise ValueError(f"{user_line()}: the condition must be a vector, but its shape is {mask.shape}")
    return delivered(_selected(mask, tensor(a), axis), out)


def extract(condition: Any, arr: Any) -> Tensor:
    """The elements at which `condition` holds, both being read in C order."""
    return _selected(tensor(condition), tensor(arr), None)


def _selected(mask: Tensor, x: Tensor, axis: int | None) -> Tensor:
    positions = flat_positions(mask)
    if not is_known(mask) or node_of(x).lengths:
        return take(x, positions, axis)
    length = x.size if axis is None or x.ndim == 0 else int(x.shape[one_axis(axis, x.ndim)])
    if mask.size > length and positions.size and (last := int(positions[-1])) >= length:
        raise IndexError(
            f"{user_line()}: the condition holds at {last}, but there are {length} to select from"
        )
    return take(x, positions, axis)


def trim_zeros(filt: Any, trim: str = "fb", axis: Axes = None) -> Tensor:
    """The array without the slices of zeros at the front ("f") and back ("b") of some axes, or all."""
    x, trim = tensor(filt), trim.lower()
    if trim not in ("f", "b", "fb", "bf"):
        raise ValueError(f"{user_line()}: trim must be 'f', 'b' or 'fb', not {trim!r}")
    cuts = [slice(None)] * x.ndim
    for each in some_axes(axis, x.ndim):
        used = x.any(tuple(other for other in range(x.ndim) if other != each))
        size, places = size_value(x.shape[each]), Tensor(build.iota(x.shape[each]))
        first, end = size - ((size - places) * used).max(initial=0), ((places + 1) * used).max(initial=0)
        cuts[each] = slice(first if "f" in trim else 0, end if "b" in trim else None)
    return x[tuple(cuts)]
