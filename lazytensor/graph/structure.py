"""Comparing graphs by what they compute, where nodes themselves compare by identity."""

from collections.abc import Container, Hashable, Mapping
from hashlib import sha256

from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Loop, Rule
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import (
    Constant,
    Gather,
    Iota,
    Map,
    Node,
    Require,
    Scatter,
    View,
    is_large_constant,
)
from lazytensor.graph.shapes import RunTimeSize


def structure(graph: Graph) -> Hashable:
    """All that decides what the graph gives and raises. Its `repr` is the same in every process."""
    number: dict[Node, int] = {node: position for position, node in enumerate(graph.inputs)}
    rows: list[object] = [(numbered_shape(node, number), node.dtype.char) for node in graph.inputs]
    for node in graph.nodes:
        if node in number:
            continue
        number[node] = len(rows)
        if isinstance(node, Constant):
            traits: Hashable = (
                sha256(node.value.data).digest() if is_large_constant(node) else node.value.tobytes()
            )
        elif isinstance(node, Loop):
            traits = structure(node.body), node.attributes()[1:]
        else:
            traits = node.attributes()
        operands = tuple([number[operand] for operand in node.operands])
        line = node.origin if can_raise(node) else None
        rows.append(
            (type(node).__name__, operands, numbered_shape(node, number), node.dtype.char, traits, line)
        )
    return tuple(rows), tuple([number[node] for node in graph.outputs])


def numbered_shape(node: Node, number: Mapping[Node, int]) -> Hashable:
    """The shape, with the number of the node behind each run-time size."""
    if not node.lengths:
        return node.shape
    return tuple([("?", number.get(x.length)) if isinstance(x, RunTimeSize) else x for x in node.open_shape])


def can_raise(node: Node) -> bool:
    if isinstance(node, Map):
        return node.scalar.natural_operand is not None and node.dtype.kind == "i"
    return (
        any(node.checked) if isinstance(node, Gather | Scatter) else isinstance(node, Call | Require | Loop)
    )


def are_equal(a: Node, b: Node, stops: Container[Node] = (), most: int = 512) -> bool:
    """Whether they are the same work on the same nodes, as far as `most` comparisons before `stops` show."""

    def signature(node: Node) -> tuple[object, ...]:
        return type(node), node.shape, node.dtype, len(node.operands), node.attributes()

    pending, seen = [(a, b)], set()
    while pending:
        a, b = pair = pending.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if len(seen) > most or a in stops or b in stops:
            return False
        if isinstance(a, Loop | Rule) or signature(a) != signature(b):
            return False
        pending += zip(a.operands, b.operands, strict=True)
    return True


def is_ramp(node: Node, depth: int = 8) -> bool:
    """Whether it is an array of positions, as a slice with traced bounds has. It need never be in memory."""
    if node.dtype != INT64 or not node.shape or not depth:
        return False
    if not (isinstance(node, View) or node.op in ("add", "subtract", "multiply", "negative")):
        return isinstance(node, Iota)
    return all(is_ramp(x, depth - 1) for x in node.operands if x.shape)
