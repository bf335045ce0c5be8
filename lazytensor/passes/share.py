"""Shared subexpressions: equal nodes become one."""

from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Map, Node
from lazytensor.graph.scalar_ops import OPS

# Not maximum and minimum: between zeros of opposite sign, the order decides.
_COMMUTATIVE = {
    *(OPS[name] for name in ("add", "multiply", "equal", "not_equal")),
    *(OPS[f"{family}_{name}"] for family in ("logical", "bitwise") for name in ("and", "or", "xor")),
}


def share_subexpressions(graph: Graph) -> Graph:
    """Replace each node by the first one that does the same to the same operands."""
    first: dict[tuple[object, ...], Node] = {}

    def shared(node: Node) -> Node:
        commutes = isinstance(node, Map) and node.scalar in _COMMUTATIVE
        operands = frozenset(node.operands) if commutes else node.operands
        return first.setdefault((type(node), operands, node.shape, node.dtype, node.attributes()), node)

    return graph.rewritten(shared)
