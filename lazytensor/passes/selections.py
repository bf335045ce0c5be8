"""A sort of which few places are read, as in a median or a top ten, finds only what belongs in those."""

import functools
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Call, Core, InC
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Broadcast, Constant, Gather, Map, Node, Permute, Reshape, Slice
from lazytensor.graph.shapes import Shape

_Ranges: TypeAlias = list[tuple[int, int]]

MIN_LENGTH = 256  # a shorter row is sorted whole in registers
MAX_RANGES = 32
MAX_DEPTH = 8  # views between a sort and its readers


def selected(graph: Graph, original: Node, node: Call) -> Node:
    """A node that equals `node`, the new form of `original`, at each place that the graph reads."""
    if node.op not in ("sort", "argsort") or node.lengths:
        return node
    length = int(node.shape[-1])
    if length <= MIN_LENGTH or _whole(node.function, node.function.cores(node.operands)[0]) is None:
        return node
    ranges = _merged(_places_read(graph, original, len(node.shape) - 1, MAX_DEPTH) or [(0, length)])
    if node.op == "argsort" or len(ranges) > MAX_RANGES:
        ranges = [(ranges[0][0], ranges[-1][1])]
    if 4 * sum(stop - start for start, stop in ranges) > length:
        return node
    return build.call(_selecting(node.function), node.operands[0], build.constant(ranges, INT64))


def _whole(sort: ArrayOp, row: Core) -> InC | None:
    return sort.in_c(row) if sort.in_c else None


@functools.cache
def _selecting(sort: ArrayOp) -> ArrayOp:
    def in_c(row: Core, ranges: Core) -> InC:
        whole, length = _whole(sort, row), int(row.shape[0])
        assert whole
        return InC(f"{sort.name}_places", (length, int(ranges.shape[0])), whole.scratch_bytes, length)

    return replace(
        sort,
        ranks=(1, 2),
        numpy=lambda x, _: sort.numpy(x),
        result=lambda row, _: sort.result(row),
        in_c=in_c,
    )


def _merged(ranges: _Ranges) -> _Ranges:
    merged: _Ranges = []
    for start, stop in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
        else:
            merged.append((start, stop))
    return merged


def _places_read(graph: Graph, node: Node, axis: int, depth: int) -> _Ranges:
    """Ranges that hold every place along `axis` on which a result depends."""
    whole = [(0, int(node.shape[axis]))]
    if not depth or node.lengths or node in graph.outputs:
        return whole
    found: _Ranges = []
    for user in graph.users(node):
        if isinstance(user, Slice):
            first, step = user.starts[axis], user.steps[axis]
            ends = [
                (first + a * step, first + (b - 1) * step)
                for a, b in _places_read(graph, user, axis, depth - 1)
                if a < b
            ]
            found += [(min(pair), max(pair) + 1) for pair in ends]
        elif isinstance(user, Gather):
            found += _looked_up(user, node, axis) or whole
        elif (place := _kept_axis(user, node.shape, axis)) is not None:
            found += _places_read(graph, user, place, depth - 1)
        else:
            return whole
    return found


def _looked_up(gather: Gather, node: Node, axis: int) -> _Ranges | None:
    _, *indices = gather.operands
    if node in indices or not 0 <= axis - gather.axis < len(indices):
        return None
    index = indices[axis - gather.axis]
    while isinstance(index, Broadcast | Reshape):
        index = index.operands[0]
    if not isinstance(index, Constant):
        return None
    return [(place, place + 1) for place in np.unique(index.value % int(node.shape[axis])).tolist()]


def _kept_axis(user: Node, shape: Shape, axis: int) -> int | None:
    """The axis of `user` that has the same places, if it only moves the elements or reverses their order."""
    if isinstance(user, Permute):
        return user.axes.index(axis)
    if isinstance(user, Map) and user.op in ("negative", "bitwise_invert"):
        return axis
    if isinstance(user, Reshape):
        old, new = ([i for i, size in enumerate(sizes) if size != 1] for sizes in (shape, user.shape))
        if axis in old and [shape[i] for i in old] == [user.shape[i] for i in new]:
            return new[old.index(axis)]
    return None
