"""Making a closed body of the work between some values and some outputs."""

from collections.abc import Mapping, Sequence

from lazytensor.graph import build
from lazytensor.graph.graph import Graph, substituted, substituted_shape
from lazytensor.graph.nodes import Input, Node
from lazytensor.graph.shapes import RunTimeSize


def lengths_of(given: Mapping[Node, Node]) -> dict[Node, Node]:
    """For values in a body and the operands that they come from, the same of their run-time sizes."""
    return {
        own.length: build.size_of(outer)
        for inner, operand in given.items()
        for own, outer in zip(inner.shape[::-1], operand.shape[::-1], strict=False)
        if isinstance(own, RunTimeSize)
    }


def closed(outputs: Sequence[Node], parameters: Mapping[Node, Input], given: Sequence[Node]) -> Graph:
    """A graph whose inputs are the values of `parameters`, and then a new one for each of `given`.

    The lengths in the shapes of those must be among them.
    """
    new: dict[Node, Node] = dict(parameters)
    inputs: dict[Node, Input] = {}
    for node in sorted(given, key=lambda node: bool(node.lengths)):
        name = node.name if isinstance(node, Input) else None
        shape = substituted_shape(node.shape, new)
        new[node] = inputs[node] = Input((), shape, node.dtype, name, None, origin=node.origin)
    return Graph(substituted(outputs, new), [*parameters.values(), *[inputs[node] for node in given]])
