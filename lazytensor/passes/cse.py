"""Common-subexpression elimination: equal nodes become one. `simplify` applies it."""

from lazytensor.graph.nodes import Map, Node
from lazytensor.graph.scalar_ops import OPS

# Not maximum and minimum: between zeros of opposite sign, the order decides.
_COMMUTATIVE = {
    *(OPS[name] for name in ("add", "multiply", "equal", "not_equal")),
    *(OPS[f"{family}_{name}"] for family in ("logical", "bitwise") for name in ("and", "or", "xor")),
}


class CommonNodes:
    def __init__(self) -> None:
        self._first: dict[tuple[object, ...], Node] = {}

    def first_like(self, node: Node) -> Node:
        """The first node seen that does the same to the same operands."""
        commutes = isinstance(node, Map) and node.scalar in _COMMUTATIVE
        operands = frozenset(node.operands) if commutes else node.operands
        return self._first.setdefault(
            (type(node), operands, node.open_shape, node.dtype, node.attributes()), node
        )
