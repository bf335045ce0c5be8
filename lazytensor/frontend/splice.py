"""Copying a graph's operations onto other operands."""

from collections.abc import Mapping

from lazytensor.graph import build
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node, SizeOf
from lazytensor.graph.shapes import NamedSize, Size


def splice(graph: Graph, given: Mapping[Node, Node], sizes: Mapping[str, Size] | None = None) -> list[Node]:
    """The graph's outputs with nodes replaced as `given`, and named sizes as in `sizes`.

    A node that depends on neither stays itself, so gradients still reach the Tensors that hold it.
    """
    new = dict(given)
    for node in graph.nodes:
        if node in new:
            continue
        operands, shape = tuple([new[operand] for operand in node.operands]), node.shape
        if sizes:
            shape = tuple([sizes.get(s.name, s) if isinstance(s, NamedSize) else s for s in shape])
        if sizes and isinstance(node, SizeOf):
            new[node] = build.size_of(sizes.get(node.size.name, node.size))
        else:
            unchanged = operands == node.operands and shape == node.shape
            new[node] = node if unchanged else node.replaced(operands, shape)
    return [new[node] for node in graph.outputs]
