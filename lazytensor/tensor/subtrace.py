"""Tracing a part of a computation on body parameters: a loop's body, a branch, or a function under vmap."""

from collections.abc import Mapping, Sequence

from lazytensor.graph import build
from lazytensor.graph.closure import closed, lengths_of
from lazytensor.graph.dtypes import DType
from lazytensor.graph.graph import Graph, substitute, topological_order
from lazytensor.graph.nodes import Input, Node, View, is_large_constant
from lazytensor.graph.shapes import ANY_LENGTH, Shape
from lazytensor.tensor.history import history_of


def body_parameter(shape: Shape, dtype: DType, name: str | None = None) -> Input:
    """An input of a body: a value that differs from one step, or one lane, to the next."""
    node = build.placeholder(shape, dtype, name)
    history_of(node).is_body_parameter = True
    return node


def dated(node: Node) -> Node:
    """A node that no Tensor holds, noted as made now, so that a later body does not take it for its own."""
    history_of(node)
    return node


def enclosed(outputs: Sequence[Node], parameters: Sequence[Input]) -> tuple[Graph, list[Node]]:
    """A graph of what was recorded since the first parameter was made, and the values that it captures.

    Its inputs are the parameters and then one for each of those values. Work that needs no parameter stays
    in it all the same, because it must not raise unless the graph runs.
    """
    start = history_of(parameters[0]).serial

    def is_outer(node: Node) -> bool:
        return isinstance(node, Input) or is_large_constant(node) or history_of(node).serial < start

    roots = [*outputs, *[x for node in parameters for x in node.needs]]
    outer = {x: x for x in topological_order(roots, parameters, is_outer)[len(parameters) :] if is_outer(x)}
    return closed(outputs, {x: x.open_shape for x in parameters}, outer | lengths_of(outer))


def with_stand_ins(outputs: Sequence[Node], stand_ins: Mapping[Node, Node], first: Input) -> list[Node]:
    """`outputs`, with the work since the parameter `first` done on stand-ins for some older values."""
    start = history_of(first).serial

    def is_outer(node: Node) -> bool:
        return node in stand_ins or (history_of(node).serial < start and not isinstance(node, View))

    order = [x for x in topological_order(outputs, stops_at=is_outer) if not is_outer(x)] if stand_ins else []
    new = substitute(order, stand_ins)
    return [new.get(node, node) for node in outputs]


def reshaped_result(result: Node, shape: Shape) -> Node:
    """A carry's last value, with the run-time sizes that it is known to have kept."""
    kept = [own if size is ANY_LENGTH else size for own, size in zip(result.shape, shape, strict=True)]
    return build.resize(result, tuple(kept))
