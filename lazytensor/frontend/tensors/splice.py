"""Copying a graph's operations onto other operands."""

from collections.abc import Mapping

from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Size


def splice(graph: Graph, given: Mapping[Node, Node], sizes: Mapping[str, Size] | None = None) -> list[Node]:
    """The graph's outputs with nodes replaced as `given`, and named sizes as in `sizes`.

    A node that depends on neither stays itself, so gradients still reach the Tensors that hold it.
    """
    new = graph.substitutions(given, sizes or {})
    return [new[node] for node in graph.outputs]
