"""Copying a graph with values for its named sizes."""

import dataclasses
from collections.abc import Mapping

from lazytensor.graph import build
from lazytensor.graph.control import Loop, Rule
from lazytensor.graph.graph import Graph, substitute
from lazytensor.graph.nodes import ArgReduce, Node, Reduce, SizeOf
from lazytensor.graph.shapes import NamedSize, Size


def bound(graph: Graph, sizes: Mapping[str, Size]) -> Graph:
    return graph.through(_Binding(sizes).of(graph, {})) if sizes else graph


def spliced(graph: Graph, given: Mapping[Node, Node], sizes: Mapping[str, Size] | None = None) -> list[Node]:
    """The graph's outputs with nodes replaced as `given`, and named sizes as in `sizes`.

    A node that depends on neither stays itself, so gradients still reach the Tensors that hold it.
    """
    new = _Binding(sizes).of(graph, given) if sizes else substitute(graph.nodes, given)
    return [new[node] for node in graph.outputs]


class _Binding:
    def __init__(self, sizes: Mapping[str, Size]) -> None:
        self._sizes = sizes
        self._in_bodies: dict[Node, Node] = {}  # bodies that share nodes go on sharing them

    def of(self, graph: Graph, given: Mapping[Node, Node]) -> dict[Node, Node]:
        return substitute(graph.nodes, given, self._resized)

    def _body(self, graph: Graph) -> Graph:
        new = self.of(graph, {x: self._in_bodies[x] for x in graph.nodes if x in self._in_bodies})
        self._in_bodies |= new
        return graph.through(new)

    def _known(self, size: Size) -> Size:
        return self._sizes.get(size.name, size) if isinstance(size, NamedSize) else size

    def _resized(self, _: Node, node: Node) -> Node:
        match node:
            case SizeOf():
                return build.size_of(self._known(node.size))
            case Loop():
                body, length = (
                    self._body(node.body),
                    None if node.length is None else self._known(node.length),
                )
                if body is not node.body or length is not node.length:
                    return dataclasses.replace(node, body=body, length=length)
            case Rule(backward=Graph() as old) if (backward := self._body(old)) is not old:
                return dataclasses.replace(node, backward=backward)
            # A size of 0 may leave an extreme with nothing to choose from, which these report.
            case Reduce():
                build.reduce(node.combine, node.operands[0], node.axes)
            case ArgReduce():
                build.arg_reduce(node.combine.name, node.operands[0], node.axis)
        shape = tuple(map(self._known, node.open_shape))
        return node if shape == node.open_shape else node.replaced(node.operands, shape)
