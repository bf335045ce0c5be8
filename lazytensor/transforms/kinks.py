"""The slope that a linear function of `abs` loses at 0, which the function's square needs.

With `u = L(abs(x))` and `d = L(where(x == 0, x, 0))`, the second derivative of `u**2 + d**2` is the mean of
those of `u**2` just above and just below the corner. So it is right wherever there is one. `d` is 0, so the
first derivative stays as it was.
"""

from collections.abc import Container

from lazytensor.graph import build, nodes
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Node

_MOST_NODES = 64  # a bound on the work for one square, so that long chains stay linear
_SUMS = ("add", "subtract", "sum", "negative", "positive", "copy", "astype")
_PRODUCTS = ("multiply", "matmul", "divide")


def lost_slope(u: Node, stops: Container[Node]) -> Node | None:
    """That `d`, if `u` is made only of sums, products and such sizes, and is linear in the sizes."""

    def is_leaf(node: Node) -> bool:
        return node in stops or not node.operands or node.dtype.kind in "biu"

    found, seen = [u], {u}
    for node in found:
        if is_leaf(node):
            continue
        if len(found) > _MOST_NODES or node.dtype.kind != "f":
            return None
        if not (_is_move(node) or node.op in (*_SUMS, *_PRODUCTS, "abs")):
            return None
        found += [x for x in dict.fromkeys(node.operands) if x not in seen]
        seen.update(node.operands)
    if not any(node.op == "abs" for node in found):
        return None

    lost: dict[Node, Node] = {}
    for node in topological_order([u], stops_at=is_leaf):
        places = [at for at, x in enumerate(node.operands) if x in lost]
        if is_leaf(node):
            continue
        if node.op == "abs":
            # Only a variable's own elements can surely all rise at once, as `x` and `-x` cannot.
            variable = x = node.operands[0]
            while not is_leaf(variable) and (
                isinstance(variable, nodes.View | nodes.Gather) or variable.op == "copy"
            ):
                variable = variable.operands[0]
            if not is_leaf(variable) or x.dtype.kind != "f":
                return None
            zero = build.constant(0, x.dtype)
            lost[node] = build.apply("where", build.apply("equal", x, zero), x, zero)
        elif places and node.op in _PRODUCTS:
            if len(places) > 1 or (node.op == "divide" and places != [0]):
                return None
            lost[node] = node.replaced([lost.get(x, x) for x in node.operands])
        elif places:
            lost[node] = node.replaced([lost[x] if x in lost else _held(x) for x in node.operands])
    return lost.get(u)


def _is_move(node: Node) -> bool:
    return isinstance(node, nodes.View | nodes.Gather | nodes.Concat)


def _held(operand: Node) -> Node:
    """What takes the place of a term that has no corner. An index stays."""
    if operand.dtype.kind != "f":
        return operand
    return build.broadcast(build.constant(0, operand.dtype), operand.shape)
