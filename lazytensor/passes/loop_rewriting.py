"""Replace a graph's loops, and their results with them."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Loop, Node, Result, attributed_to

# The steps run, and the results by position. Those that nothing reads may be missing.
Outcome: TypeAlias = tuple[Node, Mapping[int, Node]]


def has_loops(graph: Graph) -> bool:
    return Loop in map(type, graph.nodes)


def with_loops_replaced(graph: Graph, rule: Callable[[Loop, Loop], Outcome]) -> Graph:
    """`rule` gets each loop as it is in `graph`, and then with its operands replaced."""
    new: dict[Node, Node] = {}
    results: dict[Node, Mapping[int, Node]] = {}
    for node in graph.nodes:
        operands = tuple([new[operand] for operand in node.operands])
        if isinstance(node, Loop):
            with attributed_to(node.origin):
                new[node], results[node] = rule(node, node.replaced(operands))
        elif isinstance(node, Result):
            new[node] = results[node.operands[0]][node.position]
        else:
            new[node] = node if operands == node.operands else node.replaced(operands)
    return Graph([new[node] for node in graph.outputs], graph.inputs)


def steps_of(loop: Loop) -> Node:
    """The steps run, without running them if that can be."""
    return loop if loop.stops else build.apply("maximum", loop.operands[0], build.constant(0, INT64))
