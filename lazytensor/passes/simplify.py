"""Exact simplification: apply small rewrites until none matches.

A rewrite takes a node whose operands are already simple, and returns None or an equal node, which may
still need broadcasting to the shape. It must keep every bit: `x * 1` may go, `x + 0.0` and `x * 0` may not.
"""

from collections.abc import Callable, Sequence
from typing import Any

from lazytensor.graph import build, nodes
from lazytensor.graph.control import Ruled
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.passes import algebra, views
from lazytensor.passes.cse import CommonNodes
from lazytensor.passes.fold import fold_scalar

_REWRITES: dict[type[Node], Sequence[Callable[[Any], Node | None]]] = {
    nodes.Map: (fold_scalar, views.map_before_broadcast, algebra.scalar_identity),
    nodes.Reshape: (views.same_shape, fold_scalar, views.merge_reshapes, views.reshape_before_broadcast),
    nodes.Broadcast: (views.same_shape, fold_scalar, views.merge_broadcasts),
    nodes.Permute: (views.permute_of_unit_axes, views.merge_permutes, views.permute_before_broadcast),
    nodes.Slice: (fold_scalar, views.merge_slices, views.slice_before_broadcast, views.piece_of_concat),
    nodes.Reduce: (algebra.reduce_of_one,),
    nodes.ArgReduce: (algebra.position_of_one,),
    nodes.Cumulative: (algebra.cumulative_of_one,),
    nodes.Resize: (views.same_shape, views.merge_resizes),
    nodes.Gather: (views.gather_of_all,),
    Ruled: (algebra.without_rule,),
    nodes.Require: (algebra.met_requirement,),
}


def simplify(graph: Graph) -> Graph:
    """The graph with every rewrite applied, and equal nodes merged."""
    simple: set[Node] = set(graph.inputs)
    common = CommonNodes()

    def rewrite(node: Node) -> Node:
        for rule in _REWRITES.get(type(node), ()):
            result = rule(node)
            if result is not None:
                return settle(build.broadcast(result, node.shape))
        simple.add(node := common.first_like(node))
        return node

    def settle(node: Node) -> Node:
        # This descends only through the few nodes that a rewrite has just made.
        if node in simple:
            return node
        operands = tuple([settle(operand) for operand in node.operands])
        return rewrite(node if operands == node.operands else node.replaced(operands))

    return graph.rewritten(lambda _, node: rewrite(node))
