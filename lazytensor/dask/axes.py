"""How each kind of node carries an axis from its operands to its result."""

import math
from typing import NamedTuple

from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import NamedSize, Shape, known
from lazytensor.transforms.among_lanes import is_among_lanes

# These treat each position along the last axis of their second operand alone.
_BY_COLUMNS = ("searchsorted", "solve")


class Rows(NamedTuple):
    """Where an array has the rows: its `axis` is three merged ones, of sizes `(outer, rows, inner)`."""

    axis: int
    outer: int = 1
    inner: int = 1

    def at(self, axis: int) -> "Rows":
        return self._replace(axis=axis)

    @property
    def size(self) -> NamedSize:
        """The length of the axis in one chunk."""
        return NamedSize(f"rows*{self.outer * self.inner}")

    def in_chunk(self, shape: Shape) -> Shape:
        return build.resized(shape, self.axis, self.size)


def per_row(name: str) -> int:
    """How many positions each row has along an axis whose length is the `Rows.size` of this name."""
    return int(name.partition("*")[2])


class Tie(NamedTuple):
    """Axes that a node walks in step, treating each position alone.

    An operand has None if all positions read the same of it, and the result if it folds the positions.
    """

    result: int | None
    operands: tuple[int | None, ...]


def ties(node: Node) -> list[Tie]:
    """The node's ties. Along an axis that is in none, it mixes positions. Not for a Reshape or a Loop."""
    shape, axes, count = node.shape, range(len(node.shape)), len(node.operands)
    match node:
        case nodes.Map() | nodes.Broadcast() | nodes.Require():
            return [Tie(axis, _aligned(node.operands, shape, axis)) for axis in axes]
        case nodes.Permute():
            return [Tie(axis, (node.axes[axis],)) for axis in axes]
        case nodes.Slice() | nodes.Update():
            part = node if isinstance(node, nodes.Slice) else node.operands[1]
            whole = [axis for axis in axes if part.shape[axis] == node.operands[0].shape[axis]]
            return [Tie(axis, (axis,) * count) for axis in whole if node.steps[axis] == 1]
        case nodes.Concat() | nodes.Cumulative():
            return [Tie(axis, (axis,) * count) for axis in axes if axis != node.axis]
        case nodes.Reduce():
            return [Tie(None if axis in node.axes else axis, (axis,)) for axis in axes]
        case nodes.ArgReduce():
            return [Tie(None if axis == node.axis else axis, (axis,)) for axis in axes]
        case nodes.Matmul():
            *batch, row, column = axes
            stacked = [Tie(axis, _aligned(node.operands, shape, axis)) for axis in batch]
            return [*stacked, Tie(row, (row, None)), Tie(column, (None, column)), Tie(None, (column, row))]
        case Call():
            last = [Tie(axes[-1], (None, axes[-1]))] if node.op in _BY_COLUMNS else []
            return [Tie(axis, (axis,) * count) for axis in range(len(node.batch))] + last
        case nodes.Gather():
            found = _indexed(node.operands[0], node.operands[1:], node.axis, shape)
            return [Tie(axis, (source, *indices)) for axis, (source, indices) in enumerate(found)]
        case nodes.Scatter():
            base, updates, *places = node.operands
            found = _indexed(base, tuple(places), node.axis, updates.shape)
            return [Tie(target, (target, axis, *indices)) for axis, (target, indices) in enumerate(found)]
    return []


def _aligned(operands: tuple[Node, ...], shape: Shape, axis: int) -> tuple[int | None, ...]:
    """The axis of each operand that broadcasting pairs with `axis` of `shape`, unless it is repeated."""
    own = [axis - len(shape) + len(x.shape) for x in operands]
    pairs = zip(own, operands, strict=True)
    return tuple([at if at >= 0 and x.shape[at] == shape[axis] else None for at, x in pairs])


def _indexed(
    source: Node, indices: tuple[Node, ...], first: int, shape: Shape
) -> list[tuple[int | None, tuple[int | None, ...]]]:
    """For each axis of what the indices pick, which has this `shape`, the source's axis and the indices'."""
    picked = shape[: max(len(indices[0].shape), first)]
    found = []
    for axis in range(len(picked)):
        along = _aligned(indices, picked, axis)
        if axis < first:
            own = axis if source.shape[axis] == shape[axis] else None
        else:
            varying = [n for n, at in enumerate(along) if at is not None]
            own = next((first + n for n in varying if _is_own_place(indices[n])), None)
        found.append((own, along))
    rest = range(first + len(indices), len(source.shape))
    return found + [(axis, (None,) * len(indices)) for axis in rest]


def _is_own_place(index: Node) -> bool:
    """Whether this is an index that `idioms.py` found to pair each position with itself."""
    index = index.operands[0] if isinstance(index, nodes.Reshape) else index
    return isinstance(index, nodes.Iota) and is_among_lanes(index)


def reshaped(rows: Rows, total: int, source: Shape, target: Shape) -> Rows | None:
    """Where the `total` rows of an array are once it is reshaped, or None if that splits them."""
    if 0 in source:
        return Rows(target.index(total)) if total in target else None
    before = math.prod(known(source[: rows.axis])) * rows.outer
    for axis, size in enumerate(known(target)):
        if size % (before * total) == 0:
            return Rows(axis, before, size // (before * total))
        if before % size:
            break
        before //= size
    return None
