"""Which elements of its result a function reads, going by the form of the cotangent and not its numbers."""

from dataclasses import replace

from lazytensor.graph import build, nodes
from lazytensor.graph.dtypes import BOOL
from lazytensor.graph.nodes import Node
from lazytensor.graph.terms import Term, f

_DEPTH = 32  # how far back to look
_SIGN_OR_PART = ("negative", "conj", "real", "imag", "astype")


def support(g: Term) -> Term:
    """False where `g` is zero whatever the values: outside a slice, or on the side that a `where` drops."""
    found: dict[Node, Node | None] = {}

    def known(node: Node, depth: int) -> Node | None:
        """The mask, or None where nothing is known."""
        if node not in found:
            found[node] = None
            if isinstance(node, nodes.Constant):
                found[node] = None if node.value.all() else build.constant(node.value != 0)
            elif depth and (operands := _data_operands(node)):
                masks = [known(x, depth - 1) for x in operands]
                if any(masks) or node.op == "where":
                    filled = [
                        mask or build.full(x.shape, True, BOOL)
                        for mask, x in zip(masks, operands, strict=True)
                    ]
                    found[node] = build.broadcast(_combined(node, filled), node.shape)
        return found[node]

    return Term(known(g.node, _DEPTH) or build.full(g.shape, True, BOOL))


def _data_operands(node: Node) -> tuple[Node, ...]:
    """The operands whose zeros can make `node` zero."""
    if isinstance(node, nodes.View | nodes.Gather | nodes.Require) or node.op in (
        *_SIGN_OR_PART,
        "divide",
        "sum",
    ):
        return node.operands[:1]
    if isinstance(node, nodes.Scatter):
        return node.operands[:2]
    if node.op == "where":
        return node.operands[1:]
    return (
        node.operands
        if node.op in ("add", "complex", "multiply", "absorb", "matmul", "concat", "update")
        else ()
    )


def _combined(node: Node, masks: list[Node]) -> Node:
    match node:
        case nodes.Map(op="where"):
            return build.apply("where", node.operands[0], *masks)
        case nodes.Map(op="add" | "complex"):
            return build.apply("logical_or", *masks)
        case nodes.Map(op="multiply" | "absorb"):
            return build.apply("logical_and", *masks)
        case nodes.Map() | nodes.Require():
            return masks[0]
        case nodes.Reduce():
            return build.reduce("logical_or", masks[0], node.axes)
        case nodes.Matmul():
            return f.logical_and(
                Term(masks[0]).reduced("logical_or", -1), Term(masks[1]).reduced("logical_or", -2)
            ).node
        case nodes.Scatter():
            return build.scatter(masks[0], masks[1], node.operands[2:], node.axis, "logical_or")
    return replace(node, operands=(*masks, *node.operands[len(masks) :]), dtype=BOOL)
