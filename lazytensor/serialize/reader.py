"""The file's tables as graphs. Each node is built anew, after `kinds` has checked all that it rests on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor.custom_ops.definition import Definition
from lazytensor.errors import LazyTensorError, Origin, user_line
from lazytensor.graph import nodes
from lazytensor.graph.control import Rule, Ruled
from lazytensor.graph.dtypes import Array, DType
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import NamedSize, Shape, Size, known
from lazytensor.serialize import formulas, vocabulary
from lazytensor.serialize.distinctness import Prover
from lazytensor.serialize.kinds import KINDS, Entry, Type, check_shape, check_types
from lazytensor.serialize.records import Record, Refused, check, typed, within


class Reader:
    def __init__(self, document: Record, contents: bytes, trusted: bool) -> None:
        self.size_names: set[str] = set()
        self.arrays = self._arrays(document.get("arrays", list), contents)
        self.nodes: list[Node] = []
        self.prover = Prover(len(contents))
        rows = document.get("nodes", list)
        # Graphs may share nodes, so a few lines could stand for a vast program.
        self._work, self._work_allowed = 0, vocabulary.MAX_SHARING * 1000
        self._costs: dict[Node, tuple[int, int]] = {}  # of a node with a graph: its work, and its depth
        self._cost = (0, 0)  # of the graph that was read last
        self._inner_inputs: set[Node] = set()
        custom = [Record(row, "a custom op") for row in document.get("custom_ops", list)]
        ops = [_custom_op(record, trusted) for record in custom]
        self.custom_ops = [(op, dtype) for op, dtype, _ in ops]
        for number, row in enumerate(rows):
            try:
                self.nodes.append(self._node(Record(row, "it")))
            except (Refused, ValueError, TypeError, LazyTensorError) as error:  # as `build` raises them
                raise Refused(f"node {number}{_called(row)}: {_without_line(error)}") from None
        for record, op in zip(custom, ops, strict=True):
            self._add_formulas(record, *op)

    def size(self, value: Any) -> Size:
        if not isinstance(value, str):
            return within(value, "a size")
        self.size_names.add(typed(value, str, "a size"))
        return NamedSize(value)

    def _shape(self, record: Record) -> Shape:
        return check_shape(tuple(map(self.size, record.get("shape", list))))

    def _arrays(self, rows: Sequence[Any], contents: bytes) -> list[Array]:
        arrays: list[Array] = []
        offset = 0
        for row in rows:
            record = Record(row, "an array")
            dtype, shape = record.choice("dtype", vocabulary.DTYPES), self._shape(record)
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
            offset = end + -end % vocabulary.ALIGNMENT
        check(offset == len(contents), "arrays.bin does not end with its last array")
        return arrays

    def _node(self, record: Record) -> Node:
        make = record.choice("kind", KINDS)
        operands = record.items("operands", self.nodes)
        entry = Entry(self, record, operands, record.choice("dtype", vocabulary.DTYPES), self._shape(record))
        self._cost = (0, 0)
        self._work_allowed += vocabulary.MAX_SHARING * (1 + len(operands))
        with nodes.attributed_to(_origin(record.optional("line", list))):
            node = make(entry)
        record.close()
        check_types([node], [entry], "its result")
        if not isinstance(node, Ruled):
            _check_values(operands)
        if self._cost[1]:
            self._costs[node] = self._cost
        return node

    def graph(self, value: Any, *, inner: bool = True) -> Graph:
        record = Record(value, "a graph")
        given, outputs = record.items("inputs", self.nodes), record.items("outputs", self.nodes)
        record.close()
        return self.closed(given, outputs, inner=inner)

    def closed(self, given: list[Node], outputs: Sequence[Node], *, inner: bool) -> Graph:
        """A graph that reads no input but its own."""
        inputs = [node for node in dict.fromkeys(given) if isinstance(node, nodes.Input)]
        check(inputs == given, "a graph's inputs must be distinct input nodes")
        _check_values(outputs)
        graph = Graph(outputs, inputs)
        check(nodes.Input not in map(type, graph.nodes[len(inputs) :]), "a graph reads an input of another")
        costs = [self._costs.get(node, (0, 0)) for node in graph.nodes]
        own = sum([1 + len(node.operands) for node in graph.nodes])
        self._cost = (own + sum(work for work, _ in costs), 1 + max((depth for _, depth in costs), default=0))
        self._work += own
        check(self._cost[1] <= vocabulary.MAX_NESTING, "loops and rules are nested too deeply")
        is_backed = max(self._work, self._cost[0]) <= self._work_allowed
        check(is_backed, "its graphs repeat more nodes than a file of this size can back")
        if inner:
            check(all(node.value is None for node in inputs), "data is the input of an inner graph")
            self._inner_inputs.update(inputs)
        else:
            check(self._inner_inputs.isdisjoint(inputs), "the program shares an input with an inner graph")
        return graph

    def _add_formulas(self, record: Record, op: Definition, dtype: DType, found: formulas.Formulas) -> None:
        def formula(name: str, outputs: int) -> Graph | None:
            if (value := record.any(name)) is None:
                return None
            graph, what = self.graph(value), f"the {name} of custom op {op.name!r}"
            check(formulas.is_formula(graph, built_in=name == "meaning"), f"{what} must be elementwise")
            check_types(graph.inputs, [Type((), dtype)] * len(op.operands), f"the inputs of {what}")
            check_types(graph.outputs, [Type((), dtype)] * outputs, f"the outputs of {what}")
            return graph

        positions = record.items("slopes_by", range(len(op.operands)))
        found.meaning, slopes = formula("meaning", 1), formula("slopes", len(positions))
        found.slopes = (slopes, positions) if slopes else None
        record.close()


def _check_values(some: Sequence[Node]) -> None:
    check(Rule not in map(type, some), "only its results may read a custom_vjp")


def _custom_op(record: Record, trusted: bool) -> tuple[Definition, DType, formulas.Formulas]:
    name, c = record.get("name", str), record.get("c", str)
    if not trusted:
        reason = (
            f"custom_op {name!r} would be compiled and run. If you trust the file's author, load it with "
            "lt.load(path, trusted=True)"
        )
        raise Refused(reason, "holds C code")
    operands = [typed(operand, str, "an operand's name") for operand in record.get("operands", list)]
    dtype, found = record.choice("dtype", vocabulary.DTYPES), formulas.Formulas(name)
    check(operands and dtype.kind != "c", f"custom op {name!r} must have real operands")
    try:
        op = Definition(name, c, operands, found.numpy, found.partials)
        op.expression.check(floats=dtype.kind == "f")
    except (LazyTensorError, RecursionError) as error:
        raise Refused(str(error)) from None
    return op, dtype, found


def _origin(pair: list[Any] | None) -> Origin | None:
    if pair is None:
        return None
    check(len(pair) == 2 and typed(pair[0], str, "a file").isprintable(), "line must be a file and a number")
    return Origin(pair[0], within(pair[1], "a line"))


def _called(row: Any) -> str:
    """The node's kind and operation, if they are words."""
    words = [row.get(name) for name in ("kind", "op", "function")] if isinstance(row, dict) else []
    return "".join([f", {word[:40]}" for word in words if isinstance(word, str) and word.isidentifier()])


def _without_line(error: Exception) -> str:
    return str(error).removeprefix(f"{user_line()}: ")
