"""Checking again on load that a scatter's indices are unique, since a file could claim anything."""

import math
from collections.abc import Sequence

import numpy as np

from lazytensor.graph import nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.dtypes import Array
from lazytensor.graph.evaluate import evaluate
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.scalar_ops import OPS
from lazytensor.graph.shapes import Shape, broadcast_shapes, is_static, known

# Work is counted in elements, and what a file may ask for grows with its size.
_AT_FIRST, _PER_BYTE, _PER_SCATTER, _OF_A_NODE = 1 << 21, 8, 4096, 256
_MAX_VIEWS = 8


class Prover:
    """Without a proof a scatter is still right, but runs in order, and its gradient costs more."""

    def __init__(self, array_bytes: int) -> None:
        self._allowance = _AT_FIRST + _PER_BYTE * array_bytes

    def proves(self, base: Shape, indices: Sequence[Node], axis: int) -> bool:
        self._allowance += _PER_SCATTER
        common = broadcast_shapes(*[index.shape for index in indices])
        # Along these, each position has its own part of the base.
        apart = [at for at in range(axis) if common[at] == base[at]]
        if any(index.shape == common and _is_an_order(index, apart) for index in indices):
            return True
        if not self._afford(common, len(indices) + len(apart)) or (found := self._values(indices)) is None:
            return False
        shape = known(common)
        columns = [np.arange(shape[at]).reshape(-1, *[1] * (len(shape) - at - 1)) for at in apart]
        for values, size in zip(found, base[axis:], strict=False):
            if not isinstance(size, int) and values.min(initial=0) < 0:
                return False
            columns.append(values % size if isinstance(size, int) and size else values)
        places = np.stack([np.broadcast_to(column, shape).ravel() for column in columns])
        places = places[:, np.lexsort(places)]
        return bool((places[:, 1:] != places[:, :-1]).any(axis=0).all())

    def _afford(self, shape: Shape, copies: int = 1) -> bool:
        if not is_static(shape):
            return False
        cost = copies * (_OF_A_NODE + math.prod([size or 1 for size in known(shape)]))
        if cost > self._allowance:
            return False
        self._allowance -= cost
        return True

    def _values(self, indices: Sequence[Node]) -> Sequence[Array] | None:
        """The indices, if the file alone decides them, and cheaply."""
        seen, stack = set(indices), list(indices)
        while stack:
            node = stack.pop()
            if not (_is_plain(node) and self._afford(node.shape)):
                return None
            stack += [operand for operand in node.operands if operand not in seen]
            seen.update(node.operands)
        data = {x: x.value for x in seen if isinstance(x, nodes.Input) and x.value is not None}
        try:
            return evaluate(Graph(indices, list(data)), list(data.values()))
        except Exception:  # a `require` chooses its own type, and raises it again when the program runs
            return None


def _is_plain(node: Node) -> bool:
    """Whether it needs no argument and no code from the file, and time only for its elements."""
    match node:
        case nodes.Input():
            return node.value is not None
        case nodes.Map():
            return OPS.get(node.op) is node.scalar and node.dtype.kind in "biu"
        case Call():
            return node.op == "true_positions"
    return isinstance(node, nodes.Constant | nodes.Iota | nodes.View | nodes.Require)


def _is_an_order(index: Node, apart: Sequence[int]) -> bool:
    """Whether it is a mask's positions, one row of an argsort, or rows that each go to their own part."""
    for views in range(_MAX_VIEWS):
        if isinstance(index, nodes.Nonzero):
            return True
        if isinstance(index, Call) and index.op == "argsort":
            return all(size == 1 or (not views and at in apart) for at, size in enumerate(index.batch))
        if not isinstance(index, nodes.Reshape | nodes.Permute | nodes.Slice):
            break
        [index] = index.operands
    return False
