"""Making a closed body of the work between some values and some outputs."""

from collections.abc import Mapping, Sequence

from lazytensor.graph import build
from lazytensor.graph.graph import Graph, substituted, substituted_shape
from lazytensor.graph.nodes import Constant, Input, Node
from lazytensor.graph.shapes import RunTimeSize, Shape


def lengths_of(given: Mapping[Node, Node]) -> dict[Node, Node]:
    """For values in a body and the operands that they come from, the same of their run-time sizes."""
    return {
        own.length: build.size_of(outer)
        for inner, operand in given.items()
        for own, outer in zip(inner.shape[::-1], operand.shape[::-1], strict=False)
        if isinstance(own, RunTimeSize)
    }


def closed(
    outputs: Sequence[Node], parameters: Mapping[Node, Shape], given: Mapping[Node, Node]
) -> tuple[Graph, list[Node]]:
    """A body, and the operands that follow its parameters. `given` has the operand of each value it reads.

    The lengths in all their shapes must be among those. Equal ones become one input, and so stay equal.
    """
    new: dict[Node, Node] = {}
    inputs: dict[Node, Input] = {}
    lengths = {x for node in (*parameters, *given) for x in node.lengths}
    by_operand: dict[Node, Node] = {}

    def add(node: Node, shape: Shape) -> Input:
        name = node.name if isinstance(node, Input) else None
        new[node] = inputs[node] = Input(
            (), substituted_shape(shape, new), node.dtype, name, None, origin=node.origin
        )
        return inputs[node]

    for node, operand in given.items():
        if node in lengths:
            is_known = isinstance(operand, Constant)
            new[node] = (
                operand
                if is_known
                else by_operand.get(operand) or by_operand.setdefault(operand, add(node, ()))
            )
    for node, shape in {**{x: x.shape for x in given if x not in lengths}, **parameters}.items():
        add(node, shape)
    body = Graph(substituted(outputs, new), [inputs[x] for x in (*parameters, *given) if x in inputs])
    return body, [operand for node, operand in given.items() if node in inputs]
