"""Joining, splitting and repeating arrays."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.errors import user_line
from lazytensor.graph import build, extents
from lazytensor.graph.dtypes import INT64, Array, supported
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import RunTimeSize, Size, shapes_may_agree, with_rank
from lazytensor.numpy.indexing import take
from lazytensor.numpy.outputs import delivered
from lazytensor.numpy.positions import settled
from lazytensor.numpy.views import flattened, merged_size
from lazytensor.tensor.aliasing import never_scalar
from lazytensor.tensor.arguments import (
    Axes,
    as_tuple,
    check_cast,
    distinct,
    is_traced,
    new_shape,
    one_axis,
    tensor,
)
from lazytensor.tensor.evaluation import read_value
from lazytensor.tensor.kept import copies
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["concat", "concatenate", "repeat", "roll", "split", "stack", "tile", "unstack"]

_BAD_REPEATS = "repeats may not be negative, nor add up to 2**63"


def known_values(values: Any) -> Array:
    """An argument whose values decide the graph's form. A trace notices when a captured one changes."""
    if isinstance(values, np.ndarray):
        tensor(values)
    if isinstance(values, Tensor):
        return read_value(values, "a shift, count or width").copy()
    return np.asarray(values)


def _pieces(
    name: str, arrays: Iterable[Any], out: Any, dtype: Any, casting: Any
) -> tuple[list[Tensor], list[Node]]:
    if out is not None and dtype is not None:
        raise TypeError(f"{user_line()}: {name} takes out= or dtype=, not both")
    dtype = getattr(out, "dtype", dtype)
    tensors = [tensor(array) for array in arrays]
    if not tensors:
        raise ValueError(f"{user_line()}: need at least one array to {name}")
    dtypes = dict.fromkeys(x.dtype for x in tensors)
    common = supported(np.result_type(*dtypes) if dtype is None else dtype)
    for each in dtypes:
        check_cast(each, common, casting)
    return tensors, [build.cast(node_of(x), common) for x in tensors]


def concat(
    arrays: Iterable[Any],
    /,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Tensor:
    """The arrays end to end along an existing axis, or flattened if `axis` is None."""
    tensors, pieces = _pieces("concatenate", arrays, out, dtype, casting)
    if axis is None:
        pieces, axis = [flattened(piece) for piece in pieces], 0
    if not pieces[0].shape:
        raise ValueError(f"{user_line()}: zero-dimensional arrays cannot be concatenated: use stack")
    return delivered(distinct(build.concat(pieces, one_axis(axis, len(pieces[0].shape))), *tensors), out)


concatenate = concat


def stack(
    arrays: Iterable[Any], axis: int = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Tensor:
    """Arrays of one shape side by side along a new axis."""
    _, pieces = _pieces("stack", arrays, out, dtype, casting)
    shape = pieces[0].shape
    for position, piece in enumerate(pieces):
        if not shapes_may_agree(piece.shape, shape):
            raise ValueError(
                f"{user_line()}: all input arrays must have the same shape, but the array at "
                f"index 0 has shape {shape} "
                f"and the array at index {position} has shape {piece.shape}"
            )
    axis = one_axis(axis, len(shape) + 1)
    pieces = [build.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in pieces]
    return delivered(Tensor(build.concat(pieces, axis)), out)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The array's slices along `axis`, without that axis."""
    x = tensor(x)
    axis = one_axis(axis, x.ndim)
    return tuple(x[(*[slice(None)] * axis, position)] for position in range(x.shape[axis]))


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """The array cut along `axis` into a number of equal parts, or before each of the given positions."""
    x = tensor(ary)
    axis = one_axis(axis, x.ndim)
    given = indices_or_sections
    if isinstance(given, list | tuple) or np.ndim(given):
        is_fixed = not any(map(is_traced, tree.leaves(given)))
        bounds = [0, *(known_values(given).tolist() if is_fixed else given), None]
    else:
        size, given = int(x.shape[axis]), known_values(given)
        parts = int(given)
        if parts <= 0 or parts != given or size % parts:
            raise ValueError(
                f"{user_line()}: cannot split axis {axis} of shape {x.shape} into {given} equal parts"
            )
        bounds = [part * size // parts for part in range(parts + 1)]
    return [x[(*[slice(None)] * axis, slice(*ends))] for ends in itertools.pairwise(bounds)]


def roll(a: Any, shift: Any, axis: Axes = None) -> Tensor:
    """The elements moved `shift` places along some axes, or in C order, wrapping round at the end."""
    x = tensor(a)
    node = flattened(node_of(x)) if axis is None else node_of(x)
    is_open = any(map(is_traced, tree.leaves(shift)))
    shifts = as_tuple(shift if is_open else known_values(shift))
    totals: list[Any] = [0] * len(node.shape)
    for number, each in np.broadcast(range(len(shifts)), as_tuple(0 if axis is None else axis)):
        places: Any = tensor(shifts[number]).astype(INT64).reshape(()) if is_open else int(shifts[number])
        totals[one_axis(each, len(totals))] += places
    for each, places in enumerate(totals):
        if isinstance(places, Tensor) or (places and isinstance(node.shape[each], RunTimeSize)):
            size = node.shape[each]
            sources = (Tensor(build.iota(size)) - places) % Tensor(build.size_of(size))
            node = node_of(take(Tensor(node), sources, each))
        elif places and node.shape[each] != 0 and (cut := -places % int(node.shape[each])):
            halves = (slice(cut, None), slice(cut))
            node = build.concat([build.slice_axis(node, each, half) for half in halves], each)
    return never_scalar(distinct(build.reshape(node, x.shape), x))


def repeated(x: Node, axis: int, count: Size, *, each: bool) -> Node:
    """`x` made `count` times as long along `axis`, by repeating each element or else the whole."""
    if count == 1:
        return x
    new = axis + each
    spread = build.reshape(x, (*x.shape[:new], 1, *x.shape[new:]))
    spread = build.broadcast(spread, build.resized(spread.shape, new, count))
    return build.reshape(spread, build.resized(x.shape, axis, merged_size([x.shape[axis], count])))


def tile(A: Any, reps: int | Sequence[int]) -> Tensor:
    """The whole array repeated `reps` times along each axis."""
    x, counts = tensor(A), new_shape(reps)
    rank = max(x.ndim, len(counts))
    node = build.reshape(node_of(x), with_rank(x.shape, rank))
    for axis, count in enumerate(with_rank(counts, rank)):
        node = repeated(node, axis, count, each=False)
    return distinct(node, x)


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Tensor:
    """Each element repeated along `axis`, or in C order. `repeats` is one count, or one for each."""
    x = tensor(a)
    node = flattened(node_of(x)) if axis is None or x.ndim == 0 else node_of(x)
    axis = one_axis(0 if axis is None else axis, len(node.shape))
    counts = repeats if isinstance(repeats, Tensor) else np.asarray(repeats)
    if counts.shape in ((), (1,)):
        [count] = new_shape(repeats.reshape(()) if is_traced(repeats) else known_values(repeats).item())
        return distinct(repeated(node, axis, count, each=True), x)
    if not shapes_may_agree(counts.shape, (node.shape[axis],)):
        raise ValueError(
            f"{user_line()}: repeats of shape {counts.shape} do not match axis {axis} of shape {node.shape}"
        )
    each = Tensor(build.with_sizes(node_of(tensor(repeats)), (node.shape[axis],)))
    return take(Tensor(node), _repeated_positions(each), axis)


def _repeated_positions(counts: Tensor) -> Tensor:
    """Each position in `counts`, as often as it says there."""
    if counts.dtype.kind not in "biu" and counts.size:
        raise TypeError(f"{user_line()}: repeats must be integers, not {counts.dtype}")
    counts = counts.astype(INT64)
    ends, total, least = counts.cumsum(), counts.sum(), counts.min(initial=0)
    is_valid = (least >= 0) & (ends.min(initial=0) >= 0)
    if is_traced(counts):
        checked = build.require(node_of(total), node_of(is_valid), ValueError, _BAD_REPEATS)
        return _ends_passed(node_of(ends), extents.size_for(checked))
    return _known_positions(*copies([node_of(x) for x in (ends, total, is_valid)]))


def _known_positions(ends: Array, total: Array, is_valid: Array) -> Tensor:
    if not is_valid:
        raise ValueError(f"{user_line()}: {_BAD_REPEATS}")
    return _ends_passed(settled(ends), int(total))


def _ends_passed(ends: Node, total: Size) -> Tensor:
    """For each position below `total`, how many of the `ends` are at or before it."""
    last = build.size_of(total)
    marks = build.full((extents.size_for(extents.plus(extents.value_of(total), 1)),), 0, INT64)
    places = build.apply("maximum", build.apply("minimum", ends, last), build.size_of(0))
    marks = build.scatter(marks, build.size_of(1), [places], combine="add", checked=False)
    return Tensor(build.cumulative("add", build.gather(marks, [build.iota(total)], checked=False), 0))
