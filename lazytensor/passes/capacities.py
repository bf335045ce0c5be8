"""How much room each run-time size gets, and what size to plan for.

Integer ranges bound most sizes. An array with no useful bound gets as many addresses as the machine has
memory, and pages only as it grows. Sizes that must share memory, such as a carry's, get one capacity.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import networkx as nx

from lazytensor import system
from lazytensor.graph import nodes
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.graph import Graph, topological_order
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import Ranges
from lazytensor.graph.shapes import RunTimeSize, Size
from lazytensor.graph.size_classes import EXACT, OUT_OF_CACHE

NO_BOUND = 1 << 35
_ROW_FROM_DATA = 64  # such as that of a sparse matrix
_UNBOUNDED = 4096
_SPARSER = 64  # with several unbounded axes, an array leaves most of its addresses unused


class Capacities:
    """By the node of each length. A loop stands for the number of rows in its stacks."""

    def __init__(self, graph: Graph) -> None:
        self.most: dict[Node, int] = {}
        self.typical: dict[Node, int] = {}
        self.views: set[Node] = set()  # the Resizes that have nothing to fill
        self.growth: dict[Node, list[int]] = {}  # and for the others, the axes that may grow
        self._groups: nx.utils.UnionFind[Node] = nx.utils.UnionFind()
        self._starts: dict[Node, int] = {}  # for a length in a body, what to expect of its operand's
        self._arrays: list[Node] = []
        self._survey(graph, Ranges())
        self._room: dict[Node, int] = {}
        for length, most in self.most.items():
            self._room[self._groups[length]] = max(self._room.get(self._groups[length], EXACT + 1), most)
        wanted = dict(self._room)
        for array in self._arrays:
            self._limit(array, wanted)

    def of(self, length: Node) -> int:
        return self._room[self._groups[length]]

    def _limit(self, array: Node, wanted: dict[Node, int]) -> None:
        groups = [self._groups[length] for length in array.lengths]
        limited = [x for x in groups if wanted[x] >= NO_BOUND or isinstance(array, Result)]
        fixed = [size for size in array.shape if isinstance(size, int)] + [
            wanted[x] for x in groups if x not in limited
        ]
        elements = system.physical_bytes() // array.dtype.itemsize // max(math.prod(fixed), 1)
        elements *= _SPARSER if len(groups) > 1 else 1
        for position, group in enumerate(sorted(limited, key=wanted.__getitem__)):
            share = int(elements ** (1 / (len(limited) - position)))
            self._room[group] = min(self._room[group], max(share, EXACT + 1))
            elements //= min(wanted[group], max(share, 1))

    def _survey(self, graph: Graph, ranges: Ranges) -> None:
        for node in graph.nodes:
            self._arrays += [node] * bool(node.lengths)
            for length in node.lengths:
                self._note(length, ranges)
            if isinstance(node, nodes.Resize):
                self._resize(node, graph, ranges)
            elif isinstance(node, Loop):
                self._loop(node, ranges)
            elif isinstance(node, Result) and node.lengths and isinstance(loop := node.operands[0], Loop):
                if node.position < loop.carries:
                    self._join(node.shape, loop.body.inputs[1 + node.position].shape)
                    continue
                self._join(node.shape[1:], loop.body.outputs[node.position].shape)
                if loop.length is None:
                    self._note(loop, ranges)
                    self._groups.union(loop, node.lengths[0])

    def _note(self, length: Node, ranges: Ranges) -> None:
        if length not in self.most:
            most = self.most[length] = ranges.of(length).high
            if ranges.loop and _is_from_data(length, ranges.loop):
                most = min(most, 2 * _ROW_FROM_DATA)
            elif ranges.loop and most >= NO_BOUND:
                most = 2 * max(self._inherited(length) if self._starts else 0, _ROW_FROM_DATA)
            self.typical[length] = max(
                _UNBOUNDED if most >= NO_BOUND else min(most // 2, OUT_OF_CACHE), EXACT + 1
            )

    def _inherited(self, length: Node) -> int:
        """The size at which the carried arrays start that this length is, or counts a part of."""
        behind = topological_order([length], stops_at=lambda x: x in self._starts or isinstance(x, Loop))
        return max([self._starts.get(x, 0) for x in behind])

    def _resize(self, node: nodes.Resize, graph: Graph, ranges: Ranges) -> None:
        old = node.operands[0].shape
        gaps = [
            ranges.size(after) - ranges.size(before) for before, after in zip(old, node.shape, strict=True)
        ]
        growth = [axis for axis, gap in enumerate(gaps) if gap.high > 0]
        is_written = node in graph.outputs or any(_may_write(x, node) for x in graph.users(node))
        if growth or is_written:
            self._join(old, node.shape)
        if (growth and node.zeroed) or is_written:
            self.growth[node] = growth
        else:
            self.views.add(node)

    def _loop(self, loop: Loop, ranges: Ranges) -> None:
        for inner, operand in zip(loop.body.inputs, loop.operands, strict=True):
            for own, size in zip(reversed(inner.shape), reversed(operand.shape), strict=False):
                if isinstance(own, RunTimeSize):
                    start = self.typical[size.length] if isinstance(size, RunTimeSize) else int(size)
                    self._starts |= {own.length: start} if start > _ROW_FROM_DATA else {}
        self._survey(loop.body, ranges.inside(loop))
        for slot, (inner, operand) in enumerate(zip(loop.body.inputs, loop.operands, strict=True)):
            self._join(inner.shape, operand.shape[len(operand.shape) - len(inner.shape) :])
            if 0 < slot <= loop.carries:
                self._join(inner.shape, loop.body.outputs[slot - 1].shape)
            elif inner in self.most and slot > loop.carries + loop.sequences:
                self._note(operand, ranges)
                self._groups.union(inner, operand)

    def _join(self, first: Sequence[Size], second: Sequence[Size]) -> None:
        for a, b in zip(first, second, strict=True):
            if isinstance(a, RunTimeSize) and isinstance(b, RunTimeSize):
                self._groups.union(a.length, b.length)


def _may_write(user: Node, array: nodes.Resize) -> bool:
    if isinstance(user, Loop):
        return array.zeroed or array in user.split(user.operands)[1]
    return isinstance(user, nodes.Update | nodes.Scatter | nodes.Resize)


def _is_from_data(length: Node, loop: Loop) -> bool:
    behind = topological_order(
        [length], stops_at=lambda node: not isinstance(node, nodes.Map | nodes.Require)
    )
    rows = loop.split(loop.body.inputs)[2]
    return any(isinstance(node, nodes.Gather) or node in rows for node in behind)
