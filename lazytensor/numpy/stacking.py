"""Stacking and splitting along the customary axes, turning, and inserting or deleting elements."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64, Array
from lazytensor.graph.shapes import RunTimeSize, Shape, Size, element_count, with_rank
from lazytensor.numpy import creation
from lazytensor.numpy.checks import required
from lazytensor.numpy.elementwise import astype, where
from lazytensor.numpy.indexing import take
from lazytensor.numpy.joining import concat, known_values, split, tile
from lazytensor.numpy.views import broadcast_to, flip, moveaxis, ravel, reshape, swapaxes
from lazytensor.tensor import arguments
from lazytensor.tensor.arguments import Axes, as_tuple, is_traced, one_axis, some_axes, tensor
from lazytensor.tensor.tensor import Tensor, node_of, size_value

__all__ = [
    "append", "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "block", "column_stack", "delete",
    "dsplit", "dstack", "fliplr", "flipud", "hsplit", "hstack", "insert", "resize", "rot90", "vsplit",
    "vstack",
]  # fmt: skip

_MOST_SLICES = 4  # a selection with more runs of neighbours than this is a gather


def _with_rank(array: Any, rank: int) -> Tensor:
    x = tensor(array)
    return x if x.ndim >= rank else reshape(x, with_rank(x.shape, rank))


def _with_depth(array: Any) -> Tensor:
    x = tensor(array)
    return x if x.ndim >= 3 else reshape(x, (*with_rank(x.shape, 2), 1))


def _one_or_all(found: Sequence[Tensor]) -> Any:
    return found[0] if len(found) == 1 else tuple(found)


def atleast_1d(*arys: Any) -> Any:
    """Each array with at least one axis."""
    return _one_or_all([_with_rank(array, 1) for array in arys])


def atleast_2d(*arys: Any) -> Any:
    """Each array with at least two axes: a vector becomes a row."""
    return _one_or_all([_with_rank(array, 2) for array in arys])


def atleast_3d(*arys: Any) -> Any:
    """Each array with at least three axes: that of `atleast_2d`, and then a last one."""
    return _one_or_all([_with_depth(array) for array in arys])


def hstack(tup: Sequence[Any], *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    """The arrays joined along their second axis, or vectors end to end."""
    pieces = [_with_rank(array, 1) for array in tup]
    return concat(pieces, 0 if pieces and pieces[0].ndim == 1 else 1, dtype=dtype, casting=casting)


def vstack(tup: Sequence[Any], *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    """The arrays joined along their first axis, with vectors as rows."""
    return concat([_with_rank(array, 2) for array in tup], 0, dtype=dtype, casting=casting)


def dstack(tup: Sequence[Any]) -> Tensor:
    """The arrays joined along their third axis, after `atleast_3d`."""
    return concat([_with_depth(array) for array in tup], 2)


def column_stack(tup: Sequence[Any]) -> Tensor:
    """The arrays joined along their second axis, with vectors as columns."""
    return concat([x if x.ndim >= 2 else _with_rank(x, 2).T for x in map(tensor, tup)], 1)


def block(arrays: Any) -> Tensor:
    """Nested lists of blocks as one array. The innermost lists join along the last axis, and so on out."""
    levels: list[list[int]] = []  # the length of each list, from the outermost in
    items = [arrays]
    while lists := [item for item in items if isinstance(item, list)]:
        if len(lists) < len(items) or not all(lists):
            raise ValueError(f"{user_line()}: block needs lists that are equally deep, and none empty")
        levels.append([len(item) for item in lists])
        items = [inner for item in lists for inner in item]
    if any(isinstance(item, tuple) for item in items):
        raise TypeError(f"{user_line()}: block arranges its arrays in lists, not tuples")
    pieces = [tensor(item) for item in items]
    rank = max(len(levels), *[piece.ndim for piece in pieces])
    pieces = [_with_rank(piece, rank) for piece in pieces]
    for depth, lengths in enumerate(reversed(levels), 1):
        bounds = itertools.pairwise([0, *itertools.accumulate(lengths)])
        pieces = [concat(pieces[start:stop], -depth) for start, stop in bounds]
    return pieces[0] if levels else pieces[0].copy()


def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    """`arr` followed by `values` along `axis`, or both flattened."""
    return concat([arr, values], axis)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """As `split`, but parts need not be equal: the first ones are longer by one."""
    x, given = tensor(ary), known_values(indices_or_sections)
    if given.ndim:
        return split(x, given.tolist(), axis)
    parts = int(given)
    if parts <= 0:
        raise ValueError(f"{user_line()}: the number of sections must be larger than 0, but is {parts}")
    each, extra = divmod(int(x.shape[one_axis(axis, x.ndim)]), parts)
    return split(x, [part * each + min(part, extra) for part in range(1, parts)], axis)


def _of_rank(name: str, array: Any, rank: int) -> Tensor:
    x = tensor(array)
    if x.ndim < rank:
        raise ValueError(f"{user_line()}: {name} needs {rank} or more axes, but the shape is {x.shape}")
    return x


def hsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the second axis, or the only one."""
    x = _of_rank("hsplit", ary, 1)
    return split(x, indices_or_sections, min(x.ndim - 1, 1))


def vsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the first axis."""
    return split(_of_rank("vsplit", ary, 2), indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the third axis."""
    return split(_of_rank("dsplit", ary, 3), indices_or_sections, 2)


def fliplr(m: Any) -> Tensor:
    """The columns in reverse order."""
    return flip(_of_rank("fliplr", m, 2), 1)


def flipud(m: Any) -> Tensor:
    """The rows in reverse order."""
    return flip(_of_rank("flipud", m, 1), 0)


def rot90(m: Any, k: int = 1, axes: Axes = (0, 1)) -> Tensor:
    """The array turned `k` right angles, from the first of `axes` towards the second."""
    x, turns = tensor(m), operator.index(k) % 4
    if len(as_tuple(axes)) != 2:
        raise ValueError(f"{user_line()}: rot90 needs two axes, not {axes}")
    first, second = some_axes(axes, x.ndim)
    flipped = flip(x, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def _line_and_axis(arr: Any, axis: int | None) -> tuple[Tensor, int]:
    x = ravel(arr) if axis is None else tensor(arr)
    return x, one_axis(axis or 0, x.ndim)


def _is_open_position(obj: Any, size: Size) -> bool:
    """Whether it is one position, and only a run can tell where that falls."""
    if not (is_traced(obj) or isinstance(size, RunTimeSize)) or isinstance(obj, slice):
        return False
    return tensor(obj).shape in ((), (1,)) and tensor(obj).dtype.kind in "iu"


def _open_position(obj: Any, size: Any, last: Any) -> Tensor:
    position = astype(reshape(obj, ()), INT64)
    fits = (position >= -size) & (position <= last)
    axis = f"an axis with size {size}" if isinstance(size, int) else "its axis"
    position = required(position, fits, IndexError, f"index is out of bounds for {axis}")
    return where(position < 0, position + size, position)


def _rehearsed(edit: Callable[..., Array], size: int, obj: Any, *values: Array) -> Array:
    """Where each element of the result comes from: NumPy's own edit, made to the positions."""
    if isinstance(obj, Tensor | np.ndarray):
        obj = known_values(obj)
    try:
        return edit(np.arange(size), obj, *values)
    except (IndexError, ValueError) as error:
        raise type(error)(f"{user_line()}: {error}") from None


def _selected(x: Tensor, positions: Array, axis: int) -> Tensor:
    breaks = np.flatnonzero(np.diff(positions) != 1) + 1
    if len(breaks) >= _MOST_SLICES or not len(positions):
        return take(x, Tensor(build.constant(positions)), axis)
    runs = [slice(int(run[0]), int(run[-1]) + 1) for run in np.split(positions, breaks)]
    return concat([Tensor(build.slice_axis(node_of(x), axis, run)) for run in runs], axis)


def delete(arr: Any, obj: Any, axis: int | None = None) -> Tensor:
    """The array without the positions `obj` along `axis`, or in C order."""
    x, axis = _line_and_axis(arr, axis)
    size = size_value(x.shape[axis])
    if _is_open_position(obj, x.shape[axis]):
        places = creation.arange(size - 1)
        return take(x, places + (places >= _open_position(obj, size, size - 1)), axis)
    given = [obj.start, obj.stop, obj.step] if isinstance(obj, slice) else tree.leaves(obj)
    if not any(map(is_traced, [size, *given])):
        return _selected(x, _rehearsed(np.delete, int(size), obj), axis)
    is_kept = creation.ones(size, bool)
    is_kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return x[(*[slice(None)] * axis, is_kept)]


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Tensor:
    """The array with `values` before the positions `obj` along `axis`. A single one may be traced."""
    x, axis = _line_and_axis(arr, axis)
    size, new = size_value(x.shape[axis]), _with_rank(astype(values, x.dtype), x.ndim)
    places: Shape = (len(range(size)[obj]),) if isinstance(obj, slice) else tensor(obj).shape
    if not isinstance(obj, slice) and tensor(obj).dtype.kind == "b":
        obj = np.flatnonzero(known_values(obj))
        places = obj.shape
    if not places:
        new = moveaxis(new, 0, axis)
    added = new.shape[axis] if places in ((), (1,)) else places[0]
    count = size_value(added)
    both = concat([x, broadcast_to(new, build.resized(x.shape, axis, added))], axis)
    if not _is_open_position(obj, x.shape[axis]):
        size = int(x.shape[axis])
        return _selected(both, _rehearsed(np.insert, size, obj, np.arange(size, size + count)), axis)
    each, start = creation.arange(size + count), _open_position(obj, size, size)
    later = where(each < start + count, each - start + size, each - count)
    return take(both, where(each < start, each, later), axis)


def resize(a: Any, new_shape: Any) -> Tensor:
    """The elements in C order, repeated or cut short to fill `new_shape`."""
    x, shape = ravel(a), arguments.new_shape(new_shape)
    count = element_count(shape)
    if not x.size:
        return creation.zeros(shape, x.dtype)
    return reshape(tile(x, -(-count // x.size))[:count], shape)
