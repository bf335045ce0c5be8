"""Reading by index: NumPy's basic and advanced indexing, `take` and `take_along_axis`."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build, extents
from lazytensor.graph.dtypes import BOOL, INT64, Array
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import (
    RunTimeSize,
    Shape,
    Size,
    SymbolicSize,
    broadcast_shapes,
    has_run_time_size,
    shapes_may_agree,
    with_rank,
)
from lazytensor.numpy.outputs import delivered
from lazytensor.numpy.positions import coordinates, flat_positions
from lazytensor.numpy.views import flattened, merged_size, moved
from lazytensor.tensor.aliasing import cut_of_root, seen_through
from lazytensor.tensor.arguments import distinct, integer, is_traced, one_axis, require, tensor
from lazytensor.tensor.history import DATA, SHARED, history_of
from lazytensor.tensor.lazy import held_value
from lazytensor.tensor.lenses import Cut, Run
from lazytensor.tensor.scopes import current
from lazytensor.tensor.tensor import Tensor, as_tensor, is_scalar, node_of

__all__ = ["take", "take_along_axis"]

_WHOLE = slice(None)
_VALID = "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays are valid indices"


class _Positions:
    """An integer array used as an index, with its values if they are known while recording."""

    __slots__ = ("is_distinct", "known", "node", "scalar")

    def __init__(self, given: Tensor | Array, is_distinct: bool = False) -> None:
        node = node_of(given)
        self.is_distinct = is_distinct  # with its fellows from the same mask, it names no place twice
        self.scalar = node if isinstance(given, Tensor) and is_scalar(given) else None
        self.node = build.cast(node, INT64)
        # Shared data may still change before it is read, and data may keep a body from running at all.
        too_early = history_of(node).depends_on & (DATA if current.scope.in_body else SHARED)
        self.known = None if too_early else held_value(node)

    def check(self, axis: int, size: Size) -> None:
        if self.known is not None and self.known.size and not isinstance(size, SymbolicSize):
            for extreme in (self.known.min(), self.known.max()):
                _check_position(int(extreme), axis, size)


# One item of a key. An ndarray or a Tensor is a mask.
_Item: TypeAlias = Any


def _check_position(position: int, axis: int, size: int) -> None:
    if not -size <= position < size:
        raise IndexError(f"{user_line()}: index {position} is out of bounds for axis {axis} with size {size}")


def _holds_tensor(item: Any) -> bool:
    return any(map(_holds_tensor, item)) if isinstance(item, list | tuple) else isinstance(item, Tensor)


def _index_array(item: Any) -> Tensor | Array:
    """An array-like index as integers or bools, left in NumPy if it holds no Tensor."""
    if _holds_tensor(item):
        array: Tensor | Array = as_tensor(item)
    else:
        array = np.asanyarray(item)
        if array.size == 0 and not isinstance(item, np.ndarray):
            array = array.astype(INT64)
    if array.dtype.kind not in "biu":
        raise IndexError(f"{user_line()}: {_VALID}, not {type(item).__name__} of dtype {array.dtype}")
    return array


def _selected_by(mask: Tensor | Array) -> Sequence[Tensor | Array]:
    """For each axis of a mask, the positions along it at which that holds."""
    # Even a NumPy mask goes through as_tensor, so that a trace notices when a captured one changes.
    recorded = as_tensor(mask)
    if isinstance(mask, np.ndarray):
        return np.nonzero(np.atleast_1d(mask))
    return coordinates(recorded)


def _read_item(item: Any) -> _Item:
    if type(item) is slice and Tensor in map(type, bounds := (item.start, item.stop, item.step)):
        return slice(*[bound if bound is None else integer(bound) for bound in bounds])
    if item is None or item is Ellipsis or type(item) in (int, slice):
        return item
    if not isinstance(item, Tensor | np.ndarray | bool | np.bool) and hasattr(item, "__index__"):
        return operator.index(item)
    array = _index_array(item)
    return array if array.dtype == BOOL else _Positions(array)


def is_mask(item: _Item) -> bool:
    return isinstance(item, np.ndarray | Tensor)


def _axes_used(item: _Item) -> int:
    return 0 if item is None or item is Ellipsis else item.ndim if is_mask(item) else 1


class Key:
    """An index into an array of `shape`, as a cut, and then arrays along some axes of that."""

    def __init__(self, shape: Shape, key: Any) -> None:
        self.items = items = [_read_item(item) for item in (key if isinstance(key, tuple) else (key,))]
        spare = len(shape) - sum(map(_axes_used, items))
        if spare < 0:
            raise IndexError(
                f"{user_line()}: too many indices for an array of shape {shape}: {len(shape) - spare} "
                "were given"
            )
        ellipses = sum(item is Ellipsis for item in items)
        if ellipses > 1:
            raise IndexError(f"{user_line()}: an index can only have a single ellipsis ('...')")

        slices: list[slice] = []  # one for each axis of the array
        self.layout: list[int | None] = []  # for each axis of the cut, the axis of the array that it is
        self.advanced: list[tuple[int, _Item]] = []  # the integer arrays and masks, by place in the layout
        layout = self.layout
        places: list[tuple[int, int]] = []  # of those and the integers, in the key and in the layout
        for place, item in enumerate(items if ellipses else [*items, Ellipsis]):
            axis = len(slices)
            if isinstance(item, int) and isinstance(shape[axis], RunTimeSize):
                item = _Positions(Tensor(build.size_of(item), weak=True))
            if item is None:
                layout.append(None)
            elif item is Ellipsis or isinstance(item, slice):
                slices += [_WHOLE] * spare if item is Ellipsis else [item]
                layout += range(axis, len(slices))
            elif isinstance(item, int):
                places.append((place, len(layout)))
                _check_position(item, axis, int(shape[axis]))
                slices.append(slice(item, item + 1 or None))
            else:
                places.append((place, len(layout)))
                used = range(axis, axis + _axes_used(item))
                if is_mask(item) and item.shape != shape[axis : used.stop]:
                    item = _fitted_mask(item, shape, axis)
                self.advanced.append((len(layout), item))
                slices += [_WHOLE] * len(used)
                layout += used or [None]
        # The arrays' shape replaces them where they stand together in the key, and otherwise comes first.
        self.start = places[0][1] if places and places[-1][0] - places[0][0] == len(places) - 1 else 0
        self.cut = Cut(tuple(map(_run, slices, shape)), tuple(layout))
        self.is_element = not ellipses and self.basic is not None and not self.basic.axes

    @property
    def basic(self) -> Cut | None:
        """The whole key as a cut, if NumPy gives a view for it: its only arrays are traced integers."""
        if not self.advanced:
            return self.cut
        if any(is_mask(item) or item.scalar is None for _, item in self.advanced):
            return None
        picks = {self.layout[place]: item.scalar for place, item in self.advanced}
        runs = [run._replace(pick=picks.get(axis)) for axis, run in enumerate(self.cut.runs)]
        return Cut(tuple(runs), tuple([axis for axis in self.layout if axis not in picks]))

    @property
    def selection(self) -> tuple[Shape, int, Node] | None:
        """For one traced mask alone: the cut's shape with its axes as one, that axis, and where it holds."""
        if len(self.advanced) != 1 or not is_traced(mask := self.advanced[0][1]) or not mask.ndim:
            return None
        place, shape = self.advanced[0][0], self.cut.shape
        merged = (*shape[:place], merged_size(mask.shape), *shape[place + mask.ndim :])
        return merged, place, node_of(flat_positions(mask))

    def arrays(self) -> list[tuple[int, _Positions]]:
        """The integer arrays by place in the layout, with those for the masks."""
        found: list[tuple[int, _Positions]] = []
        for place, item in self.advanced:
            if is_mask(item):
                along = _selected_by(item)
                found += enumerate([_Positions(each, is_distinct=True) for each in along], place)
            else:
                found.append((place, item))
        return found


def _run(cut: slice, size: Size) -> Run:
    if cut.start in (None, 0) and cut.stop is None and cut.step in (None, 1):
        return Run(0, 1, size)
    bounds = (cut.start, cut.stop, cut.step)
    if isinstance(size, RunTimeSize) or any(isinstance(bound, Node) for bound in bounds):
        start, stop, step = [x if x is None or isinstance(x, Node) else operator.index(x) for x in bounds]
        message = "slice step cannot be zero"
        if step == 0:
            raise ValueError(f"{user_line()}: {message}")
        step = extents.nonzero_step(1 if step is None else step, message)
        start, size = extents.clamped(start, stop, step, size)
        return Run(start, step, size)
    positions = range(int(size))[cut]
    return Run(positions.start, positions.step if len(positions) > 1 else 1, len(positions))


def _fitted_mask(mask: Tensor | Array, shape: Shape, axis: int) -> Tensor | Array:
    """A mask for the axes from `axis` on, whose sizes are not plainly theirs."""
    covered = shape[axis : axis + mask.ndim]
    if has_run_time_size((*mask.shape, *covered)):
        if shapes_may_agree(mask.shape, covered):
            return Tensor(build.agreeing(node_of(mask), covered, broadcasts=False, error=IndexError))
    elif all(own in (0, int(size)) for own, size in zip(mask.shape, covered, strict=True)):
        return mask  # NumPy lets an axis without elements stand for any
    raise IndexError(
        f"{user_line()}: a boolean index of shape {mask.shape} does not match an array of "
        f"shape {shape} at axis {axis}"
    )


def _fitted_to_mask(x: Tensor, mask: Any) -> Tensor:
    """`x` with a mask's run-time length, so that arrays which share the mask share its positions too."""
    if not isinstance(mask, Tensor) or mask.dtype != BOOL or mask.ndim != 1 or not x.ndim:
        return x
    if x.shape[0] == mask.shape[0] or {type(x.shape[0]), type(mask.shape[0])} != {RunTimeSize}:
        return x
    return Tensor(build.agreeing(node_of(x), (*mask.shape, *x.shape[1:]), broadcasts=False, error=IndexError))


def index(x: Tensor, given: Any) -> Tensor:
    """`x[key]`: first the slices, integers and new axes, then one gather for all the arrays."""
    x = _fitted_to_mask(as_tensor(x), given)
    key = Key(x.shape, given)
    if key.selection is not None:
        (shape, place, chosen), (source, cut) = key.selection, cut_of_root(x, key.cut, is_gather=False)
        node = Cut.whole(shape).gather(build.reshape(cut.read(source), shape), {place: chosen})
        return Tensor(moved(node, [0], [key.start]))
    arrays, basic = key.arrays(), key.basic
    common = common_shape(key.cut.shape, arrays, key.layout)
    source, cut = cut_of_root(x, basic or key.cut, is_gather=bool(arrays))
    if basic is not None:
        node = cut.read(source)
        return distinct(node, x) if key.is_element else seen_through(x, node, [basic])
    if not cut.is_traced(source.shape) and not current.scope.in_body:
        return Tensor(_gathered(cut.read(source), arrays, key.start, key.layout))
    node = cut.gather(source, {place: positions.node for place, positions in arrays})
    return Tensor(moved(node, range(len(common)), range(key.start, key.start + len(common))))


def common_shape(
    source: Shape, arrays: Sequence[tuple[int, _Positions]], layout: Sequence[int | None]
) -> Shape:
    """The shape that index arrays broadcast to. It checks their values too, where those are known."""
    shapes = [positions.node.shape for _, positions in arrays]
    try:
        shape = broadcast_shapes(*shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise IndexError(
            f"{user_line()}: index arrays could not be broadcast together with shapes {listed}"
        ) from None
    if 0 not in shape:
        for axis, positions in arrays:
            positions.check(layout[axis] or 0, source[axis])
    return shape


def _gathered(
    x: Node, arrays: Sequence[tuple[int, _Positions]], start: int, layout: Sequence[int | None]
) -> Node:
    shape = common_shape(x.shape, arrays, layout)
    x = moved(x, [axis for axis, _ in arrays], range(start, start + len(arrays)))
    indices = [build.reshape(p.node, with_rank(p.node.shape, start + len(shape))) for _, p in arrays]
    return build.gather(x, indices, start)


def take(a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Tensor:
    """The elements at `indices` along `axis`, or in C order. Out of range, `mode` may wrap or clip."""
    require("take", "mode", mode, "raise", "wrap", "clip")
    x = node_of(tensor(a))
    if axis is None or not x.shape:
        x = flattened(x)
    axis = one_axis(0 if axis is None else axis, len(x.shape))
    try:
        positions = _Positions(_index_array(indices))
    except IndexError:
        raise TypeError(f"{user_line()}: take needs integer indices, as from indices.astype(int)") from None
    if mode != "raise" and x.shape[axis] != 0:
        chosen, size = Tensor(positions.node), Tensor(build.size_of(x.shape[axis]))
        positions = _Positions(chosen % size if mode == "wrap" else chosen.clip(0, size - 1))
    return delivered(Tensor(_gathered(x, [(axis, positions)], axis, range(len(x.shape)))), out)


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    """From each line along `axis`, the elements that the matching line of `indices` names."""
    x, given = node_of(tensor(arr)), _index_array(indices)
    if given.dtype == BOOL:
        raise IndexError(f"{user_line()}: take_along_axis needs integer indices, not bools")
    if axis is None:
        x, axis = flattened(x), 0
    last = len(x.shape) - 1
    axis = one_axis(axis, last + 1)
    shapes = f"an array of shape {x.shape} and indices of shape {given.shape}"
    if given.ndim != last + 1:
        raise ValueError(f"{user_line()}: take_along_axis needs the same number of axes, but has {shapes}")
    positions = _Positions(given)
    source, chosen = moved(x, [axis], [last]), moved(positions.node, [axis], [last])
    try:
        batch = broadcast_shapes(source.shape[:-1], chosen.shape[:-1])
    except ValueError:
        raise IndexError(f"{user_line()}: take_along_axis cannot broadcast {shapes}") from None
    if 0 not in batch:
        positions.check(axis, x.shape[axis])
    source = build.broadcast(source, (*batch, x.shape[axis]))
    return Tensor(moved(build.gather(source, [chosen], last), [last], [axis]))
