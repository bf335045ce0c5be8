"""Reverse mode in two runs: what the first must keep, and the graph that the second runs on that."""

from collections.abc import Sequence

from lazytensor.graph import build
from lazytensor.graph.control import Loop
from lazytensor.graph.graph import Graph, substituted, topological_order
from lazytensor.graph.nodes import Input, Map, Node, View
from lazytensor.transforms.reverse import pullback


def deferred_pullback(outputs: Sequence[Node], variables: Sequence[Node]) -> tuple[list[Node], Graph]:
    """The residuals, and a graph from `(*cotangents, *residuals)` to the cotangents of the variables.

    Views and elementwise work on the variables are done again, since they fuse and cost no memory.
    """
    cotangents = [build.placeholder(build.opened(output.shape), output.dtype) for output in outputs]
    seeds = [build.with_sizes(x, output.shape) for x, output in zip(cotangents, outputs, strict=True)]
    slopes = pullback(outputs, seeds, variables)
    first_run = set(topological_order([*outputs, *variables]))
    order = topological_order(slopes)

    late: set[Node] = set(cotangents)
    varying, fixed = set(variables), set[Node]()
    for node in order:
        if not late.isdisjoint(node.needs):
            late.add(node)
        if not varying.isdisjoint(node.needs):
            varying.add(node)
        elif node not in varying and not isinstance(node, Input) and fixed.issuperset(node.needs):
            fixed.add(node)
    # An outer derivative may follow any other node of the first run, so that is kept as it is.
    own = varying.difference(variables)

    needed = set(slopes)
    stand_ins: dict[Node, Input] = {}
    for node in reversed(order):
        if node not in needed or node in fixed:
            continue
        is_free = isinstance(node, Map | View) and (node in own or node not in first_run)
        if node in late or is_free or _has_open_lengths(node):
            needed.update(node.needs)
        else:
            stand_ins[node] = build.placeholder(node.shape, node.dtype)

    given: dict[Node, Node] = dict(stand_ins.items())
    return list(stand_ins), Graph(substituted(slopes, given), [*cotangents, *stand_ins.values()])


def _has_open_lengths(node: Node) -> bool:
    """Such a value cannot be an input of the second run, which computes it again."""
    return bool(node.lengths) or isinstance(node, Loop)
