"""The arrays, custom ops and nodes that have been read so far, and the checks of graphs made of them."""

import math
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lazytensor.custom_ops.definition import Definition
from lazytensor.graph import build, nodes
from lazytensor.graph.control import Rule
from lazytensor.graph.dtypes import BOOL, INT64, Array, DType
from lazytensor.graph.graph import Graph, substitute, topological_order
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import ANY_LENGTH, NamedSize, RunTimeSize, Shape, Size, is_static, known
from lazytensor.serialize import opcodes
from lazytensor.serialize.distinctness import Prover
from lazytensor.serialize.records import Record, check, item, typed, within


class Tables:
    """`pickled` tables come from this release's own writer, so they need neither proofs nor limits."""

    def __init__(self, arrays: Sequence[Any], contents: bytes, pickled: bool) -> None:
        self.pickled = pickled
        self.size_names: set[str] = set()
        self.arrays = self._arrays(arrays, contents)
        self.custom_ops: list[tuple[Definition, DType]] = []
        self.nodes: list[Node] = []
        self.prover = Prover(len(contents))
        # Graphs may share nodes, so a few lines could stand for a vast program.
        self._work, self._work_allowed = 0, opcodes.MAX_SHARING * 1000
        self._costs: dict[Node, tuple[int, int]] = {}  # of a node with a graph: its work, and its depth
        self._cost = (0, 0)  # of the graph that was read last
        self._inner_inputs: set[Node] = set()
        self._sizes: dict[Node, Size] = {}
        self._made: dict[Node, Node] = {}  # for each of `nodes`, what it was before it was given its sizes

    def operands(self, record: Record) -> list[Node]:
        """The next node's. Each adds to the work that the file's size can back."""
        operands = record.items("operands", self.nodes)
        self._work_allowed += opcodes.MAX_SHARING * (1 + len(operands))
        return operands

    def add(self, node: Node, shape: Shape) -> None:
        """The next node, which owns the graph that was read since the last one, if any was.

        Nothing proves the run-time sizes in its declared `shape`, so it is cut or padded to them.
        """
        if not self.pickled:
            node = _with_checked_indices(node, self._made)
        pairs = zip(node.shape, shape, strict=True)
        self.nodes.append(build.resize(node, tuple([own if x is ANY_LENGTH else x for own, x in pairs])))
        self._made.setdefault(self.nodes[-1], node)
        if self._cost[1]:
            self._costs[node], self._cost = self._cost, (0, 0)

    def size(self, value: Any) -> Size:
        if not isinstance(value, str):
            return within(value, "a size")
        self.size_names.add(typed(value, str, "a size"))
        return NamedSize(value)

    def _any_size(self, value: Any) -> Size:
        if not isinstance(value, dict):
            return ANY_LENGTH if value is None else self.size(value)
        record = Record(value, "a size")
        length = item(self.nodes, record.any("length"), "a length")
        record.close()
        check(length.dtype == INT64 and not length.shape, "a length must be an int64 scalar")
        if length not in self._sizes:
            self._sizes[length] = RunTimeSize(_never_negative(length))
        return self._sizes[length]

    def shape(self, record: Record) -> Shape:
        return check_shape(tuple(map(self._any_size, record.get("shape", list))))

    def _arrays(self, rows: Sequence[Any], contents: bytes) -> list[Array]:
        arrays: list[Array] = []
        offset = 0
        for row in rows:
            record = Record(row, "an array")
            dtype, shape = record.choice("dtype", opcodes.DTYPES), self.shape(record)
            record.close()
            check(is_static(shape), "an array has a named size")
            count = math.prod(known(shape))
            end = offset + count * dtype.itemsize
            check(end <= len(contents), f"array {len(arrays)} claims more bytes than the file has")
            flat = np.frombuffer(contents, dtype.newbyteorder("<"), count, offset)
            check(dtype.kind != "b" or flat.view(np.uint8).max(initial=0) <= 1, "a bool is neither 0 nor 1")
            array = np.require(flat, dtype, "A").view(dtype).reshape(known(shape))
            array.flags.writeable = False
            arrays.append(array)
            offset = end + -end % opcodes.ALIGNMENT
        check(offset == len(contents), "arrays.bin does not end with its last array")
        return arrays

    def graph(self, value: Any, *, inner: bool = True) -> Graph:
        record = Record(value, "a graph")
        given, outputs = record.items("inputs", self.nodes), record.items("outputs", self.nodes)
        record.close()
        return self.closed([self._made[x] for x in given], outputs, inner=inner)

    def closed(self, given: list[Node], outputs: Sequence[Node], *, inner: bool) -> Graph:
        """A graph that reads no input but its own."""
        inputs = [node for node in dict.fromkeys(given) if isinstance(node, nodes.Input)]
        check(inputs == given, "a graph's inputs must be distinct input nodes")
        check_values(outputs)
        graph = Graph(outputs, inputs)
        check(nodes.Input not in map(type, graph.nodes[len(inputs) :]), "a graph reads an input of another")
        costs = [self._costs.get(node, (0, 0)) for node in graph.nodes]
        own = sum([1 + len(node.operands) for node in graph.nodes])
        self._cost = (own + sum(work for work, _ in costs), 1 + max((depth for _, depth in costs), default=0))
        self._work += own
        check(self.pickled or self._cost[1] <= opcodes.MAX_NESTING, "loops and rules are nested too deeply")
        is_backed = self.pickled or max(self._work, self._cost[0]) <= self._work_allowed
        check(is_backed, "its graphs repeat more nodes than a file of this size can back")
        if inner:
            check(all(node.value is None for node in inputs), "data is the input of an inner graph")
            self._inner_inputs.update(inputs)
        else:
            check(not any(node.lengths for node in inputs), "an argument has a run-time size")
            check(self._inner_inputs.isdisjoint(inputs), "the program shares an input with an inner graph")
        return graph


def _never_negative(length: Node) -> Node:
    match length:
        case nodes.Length():
            return length
        case nodes.Map(op="maximum", operands=[_, nodes.Constant() as low]) if low.value == 0:
            return length
    return length if counted_mask(length) else build.apply("maximum", length, build.size_of(0))


def counted_mask(length: Node) -> Node | None:
    """The vector of bools whose count this scalar is."""
    match length:
        case nodes.Reshape(
            operands=[nodes.Reduce(op="sum", operands=[nodes.Map(op="astype", operands=[x])])]
        ):
            return x if x.dtype == BOOL and len(x.shape) == 1 else None
    return None


def _with_checked_indices(node: Node, earlier: Container[Node]) -> Node:
    """`build` may add unchecked reads and writes of its own, where run-time sizes meet."""

    def rule(_: Node, x: Node) -> Node:
        if isinstance(x, nodes.Gather | nodes.Scatter) and not all(x.checked):
            return replace(x, checked=(True,) * len(x.checked))
        return x

    if not any(x.lengths for x in (node, *node.operands)):
        return node
    added = [x for x in topological_order([node], stops_at=earlier.__contains__) if x not in earlier]
    return substitute(added, {}, rule).get(node, node)


def check_shape(shape: Shape) -> Shape:
    check(len(shape) <= opcodes.MAX_AXES, f"a shape has more than {opcodes.MAX_AXES} axes")
    count = math.prod([size for size in shape if isinstance(size, int) and size])
    check(count <= opcodes.MAX_ELEMENTS, "a shape has more elements than any memory")
    return shape


def check_values(some: Sequence[Node]) -> None:
    check(Rule not in map(type, some), "only its results may read a custom_vjp")
