"""Run-time sizes as the scheduler wants them: each a BoundedSize, whose length is an ordinary node.

A loop carries the lengths of its carries beside them, and a Resize leaves the writing of zeros to a Scatter.
"""

from __future__ import annotations

from dataclasses import replace

from lazytensor.graph import build, nodes
from lazytensor.graph.control import RAGGED, Loop, Result
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Input, Node, attributed_to
from lazytensor.graph.shapes import ANY_LENGTH, BoundedSize, RunTimeSize, Shape, Size
from lazytensor.graph.size_classes import EXACT
from lazytensor.graph.terms import Term, f
from lazytensor.passes.capacities import Capacities

TOO_LARGE = "an array whose size depends on data would outgrow the memory"


def has_run_time_sizes(graph: Graph) -> bool:
    return any(x.lengths or (isinstance(x, Loop) and has_run_time_sizes(x.body)) for x in graph.nodes)


def bounded(graph: Graph) -> Graph:
    if not has_run_time_sizes(graph):
        return graph
    scope = _Scope(Capacities(graph), {x: x for x in graph.inputs})
    return Graph(scope.outputs(graph), graph.inputs)


def with_lengths_returned(graph: Graph, returned: int) -> tuple[Graph, list[tuple[int | None, ...]]]:
    """The lengths of the first outputs follow those. For each: which length cuts each axis, if any."""
    results = graph.outputs[:returned]
    lengths = list(dict.fromkeys([length for x in results for length in x.lengths]))
    outputs = [*results, *lengths, *graph.outputs[returned:]]
    return Graph(outputs, graph.inputs) if lengths else graph, [cuts_of(x, lengths) for x in results]


def cuts_of(array: Node, lengths: list[Node]) -> tuple[int | None, ...]:
    cuts = [lengths.index(size.length) if isinstance(size, BoundedSize) else None for size in array.shape]
    return tuple(cuts) if array.lengths else ()


class _Scope:
    """What the nodes of one graph become."""

    def __init__(self, capacities: Capacities, new: dict[Node, Node]) -> None:
        self._capacities, self.new = capacities, new
        self._lengths: dict[tuple[Node, int], list[Node]] = {}  # of each loop's results

    def outputs(self, graph: Graph) -> list[Node]:
        for node in graph.nodes:
            if node not in self.new:
                with attributed_to(node.origin):
                    self.new[node] = self._checked(
                        node, self._copy(node, [self.new[x] for x in node.operands])
                    )
        return [self.new[x] for x in graph.outputs]

    def shape(self, node: Node) -> Shape:
        return tuple([self._size(x.length) if isinstance(x, RunTimeSize) else x for x in node.shape])

    def _size(self, length: Node) -> BoundedSize:
        room = self._capacities.of(length)
        return BoundedSize(room, self.new[length], min(self._capacities.typical[length], room))

    def _checked(self, old: Node, node: Node) -> Node:
        if isinstance(old, Loop) or not self._may_overflow(old):
            return node
        return Term(node).required(Term(node) <= self._capacities.of(old), MemoryError, TOO_LARGE).node

    def _may_overflow(self, length: Node) -> bool:
        return length in self._capacities.most and self._capacities.most[length] > self._capacities.of(length)

    def _copy(self, node: Node, operands: list[Node]) -> Node:
        if isinstance(node, Loop):
            return self._loop(node, operands)
        if isinstance(node, Result) and isinstance(old := node.operands[0], Loop):
            self.new.update(zip(node.lengths, self._lengths[old, node.position], strict=True))
            [loop] = operands
            assert isinstance(loop, Loop)
            moved = (node.position >= old.carries) * (loop.carries - old.carries)
            return Result((loop,), self.shape(node), node.dtype, node.position + moved)
        if node in self._capacities.views:
            rank = len(node.shape)
            return nodes.Slice((operands[0],), self.shape(node), node.dtype, (0,) * rank, (1,) * rank)
        if isinstance(node, nodes.Resize):
            growth = self._capacities.growth[node] if node.zeroed else []
            return _with_zeros(build.resize(operands[0], self.shape(node), False), operands[0].shape, growth)
        is_same = not node.lengths and tuple(operands) == node.operands
        return node if is_same else node.replaced(operands, self.shape(node))

    def _loop(self, loop: Loop, operands: list[Node]) -> Loop:
        inner, body, split = _Scope(self._capacities, {}), loop.body, 1 + loop.carries
        counters: dict[Input, Node] = {}  # more carries, with their first values
        given: dict[Input, Node] = {}  # and more invariants
        inner.new.update({x: x for x in body.inputs if not x.lengths})
        for slot, x in enumerate(body.inputs):
            for axis in [axis for axis, size in enumerate(x.open_shape) if size is ANY_LENGTH]:
                own = inner.new[build.size_of(x.shape[axis])] = build.placeholder((), INT64, "length")
                (counters if slot < split else given)[own] = build.size_of(
                    operands[slot].shape[axis - len(x.shape)]
                )
        inputs = [replace(x, shape=inner.shape(x)) if x.lengths else x for x in body.inputs]
        inner.new.update(zip(body.inputs, inputs, strict=True))
        given_lengths = {length for x in body.inputs for length in x.lengths}
        inner.new.update({x: self._checked(x, inner.new[x]) for x in body.inputs if x not in given_lengths})
        outputs = inner.outputs(body)

        following: list[Node] = []
        lengths: list[list[Node]] = [[] for _ in outputs]  # as counters
        for position, (x, parameter) in enumerate(zip(body.inputs[1:split], inputs[1:], strict=False)):
            for size, after in zip(x.open_shape, outputs[position].shape, strict=True):
                following += [build.size_of(after)] * (size is ANY_LENGTH)
            lengths[position] = list(parameter.lengths)
            outputs[position] = _in_room_of(outputs[position], parameter)
            operands[1 + position] = _in_room_of(operands[1 + position], parameter)
        for position in range(loop.carries, len(outputs)):
            for length in outputs[position].lengths:
                seen = build.placeholder((), INT64, "length")
                counters[seen] = build.size_of(-1)
                is_even = (Term(seen) < 0) | f.equal(Term(seen), Term(length))
                following.append(Term(length).required(is_even, ValueError, RAGGED).node)
                lengths[position].append(seen)
        if self._may_overflow(loop):
            room = self._capacities.of(loop)
            if loop.stops:
                outputs[0] = (
                    Term(outputs[0]).required(Term(inputs[0]) < room - 1, MemoryError, TOO_LARGE).node
                )
            else:
                operands[0] = (
                    Term(operands[0]).required(Term(operands[0]) <= room, MemoryError, TOO_LARGE).node
                )

        inputs = [*inputs[:split], *counters, *inputs[split:], *given]
        new = replace(
            loop,
            operands=(*operands[:split], *counters.values(), *operands[split:], *given.values()),
            body=Graph([*outputs[: loop.carries], *following, *outputs[loop.carries :]], inputs),
            carries=loop.carries + len(counters),
        )
        outside = dict[Node, Node](zip(inputs, new.operands, strict=True))
        outside |= {x: Result((new,), (), INT64, n) for n, x in enumerate(counters, loop.carries)}
        for position, inside in enumerate(lengths):
            found = [outside[x] for x in inside]
            if position >= loop.carries:
                found = [new] * (loop.length is None) + [f.maximum(Term(x), 0).node for x in found]
            self._lengths[loop, position] = found
        return new


def _in_room_of(x: Node, carry: Node) -> Node:
    """`x`, laid out as the carry is, whatever its own sizes."""

    def size(own: Size, room: Size) -> Size:
        if not isinstance(room, BoundedSize) or isinstance(own, BoundedSize):
            return own
        return BoundedSize(int(room), build.size_of(own), max(int(own), EXACT + 1))

    return build.resize(x, tuple(map(size, x.shape, carry.shape)), zeroed=False)


def _with_zeros(x: Node, old: Shape, axes: list[int]) -> Node:
    for axis in axes:
        start, size = Term(build.size_of(old[axis])), x.shape[axis]
        count = f.maximum(Term(build.size_of(size)) - start, 0).node
        gap = BoundedSize(max(int(size), EXACT + 1), count, EXACT + 1)
        index = build.reshape((start + Term(build.iota(gap))).node, (1,) * axis + (gap,))
        x = build.scatter(x, build.constant(0, x.dtype), [index], axis, distinct=True, checked=False)
    return x
