"""The arrays, custom ops and nodes that have been read so far, and the checks of graphs made of them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor.custom_ops.definition import Definition
from lazytensor.graph import nodes
from lazytensor.graph.control import Rule
from lazytensor.graph.dtypes import Array, DType
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import NamedSize, Shape, Size, known
from lazytensor.serialize import opcodes
from lazytensor.serialize.distinctness import Prover
from lazytensor.serialize.records import Record, check, typed, within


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

    def operands(self, record: Record) -> list[Node]:
        """The next node's. Each adds to the work that the file's size can back."""
        operands = record.items("operands", self.nodes)
        self._work_allowed += opcodes.MAX_SHARING * (1 + len(operands))
        return operands

    def add(self, node: Node) -> None:
        """The next node, which owns the graph that was read since the last one, if any was."""
        self.nodes.append(node)
        if self._cost[1]:
            self._costs[node], self._cost = self._cost, (0, 0)

    def size(self, value: Any) -> Size:
        if not isinstance(value, str):
            return within(value, "a size")
        self.size_names.add(typed(value, str, "a size"))
        return NamedSize(value)

    def shape(self, record: Record) -> Shape:
        return check_shape(tuple(map(self.size, record.get("shape", list))))

    def _arrays(self, rows: Sequence[Any], contents: bytes) -> list[Array]:
        arrays: list[Array] = []
        offset = 0
        for row in rows:
            record = Record(row, "an array")
            dtype, shape = record.choice("dtype", opcodes.DTYPES), self.shape(record)
            record.close()
            check(not self.size_names, "an array has a named size")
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
        return self.closed(given, outputs, inner=inner)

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
            check(self._inner_inputs.isdisjoint(inputs), "the program shares an input with an inner graph")
        return graph


def check_shape(shape: Shape) -> Shape:
    check(len(shape) <= opcodes.MAX_AXES, f"a shape has more than {opcodes.MAX_AXES} axes")
    count = math.prod([size for size in shape if isinstance(size, int) and size])
    check(count <= opcodes.MAX_ELEMENTS, "a shape has more elements than any memory")
    return shape


def check_values(some: Sequence[Node]) -> None:
    check(Rule not in map(type, some), "only its results may read a custom_vjp")
