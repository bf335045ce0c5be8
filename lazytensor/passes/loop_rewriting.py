"""Replace a graph's loops, and their results with them."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from lazytensor.graph import build
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.graph import Graph, substitute
from lazytensor.graph.nodes import Node

# The steps run, and the results by position. Those that nothing reads may be missing.
Outcome: TypeAlias = tuple[Node, Mapping[int, Node]]


def has_loops(graph: Graph) -> bool:
    return Loop in map(type, graph.nodes)


def with_loops_replaced(graph: Graph, rule: Callable[[Loop, Loop], Outcome]) -> Graph:
    """`rule` gets each loop as it is in `graph`, and then with its operands replaced."""
    results: dict[Node, Mapping[int, Node]] = {}

    def replaced(old: Node, node: Node) -> Node:
        if isinstance(old, Loop) and isinstance(node, Loop):
            node, results[old] = rule(old, node)
        return results[old.operands[0]][old.position] if isinstance(old, Result) else node

    new = substitute(graph.nodes, {}, replaced)
    return Graph([new[node] for node in graph.outputs], graph.inputs)


def steps_of(loop: Loop) -> Node:
    """The steps run, without running them if that can be."""
    return loop if loop.stops else build.apply("maximum", loop.operands[0], build.constant(0, INT64))
