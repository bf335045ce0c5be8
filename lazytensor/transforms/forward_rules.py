"""For each kind of node, the tangent of its result from those of its operands."""

from collections.abc import Sequence
from dataclasses import replace

from lazytensor.errors import LazyTensorError
from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Rule, Ruled
from lazytensor.graph.nodes import Node
from lazytensor.transforms import complex_rules, products
from lazytensor.transforms.cotangents import no_derivative, scatter_winners
from lazytensor.transforms.placement import added
from lazytensor.transforms.reverse import pullback
from lazytensor.transforms.rules import rule_cotangents
from lazytensor.transforms.slopes import slopes_of, times


def tangent_of(node: Node, tangents: Sequence[Node | None]) -> Node:
    """`tangents` has one for each operand, or None where that is zero. Not for a Loop or Result."""
    selects = isinstance(node, nodes.View | nodes.Gather) or node.op in ("where", "real", "conj", "copy")
    checks = [x for x in tangents if isinstance(x, nodes.Require) and x.operands[1].shape == x.shape]
    if not (selects and checks):
        return _tangent_of(node, tangents)
    # A check on each element moves with the elements, so that those which are left out cannot raise.
    found = _tangent_of(node, [x.operands[0] if x and x in checks else x for x in tangents])
    for check in checks:
        holds = check.operands[1]
        if node.op == "where":
            sides = [holds if x is check else build.constant(True) for x in tangents[1:]]
            holds = build.apply("where", node.operands[0], *sides)
        elif not isinstance(node, nodes.Map):
            holds = replace(node, operands=(holds, *node.operands[1:]), dtype=holds.dtype)
        found = replace(
            check, operands=(found, build.broadcast(holds, node.shape)), shape=node.shape, dtype=node.dtype
        )
    return found


def _tangent_of(node: Node, tangents: Sequence[Node | None]) -> Node:
    def filled(position: int) -> Node:
        operand = node.operands[position]
        return tangents[position] or build.full(operand.shape, 0, operand.dtype)

    def linear_in(count: int) -> Node:
        return node.replaced([*map(filled, range(count)), *node.operands[count:]])

    match node:
        case nodes.Map(op="astype") | nodes.View() | nodes.Gather() | nodes.Require() | nodes.Resize():
            return linear_in(1)
        case nodes.Reduce(op="sum") | nodes.Cumulative(op="cumulative_sum"):
            return linear_in(1)
        case nodes.Scatter(combine=combine) if combine is None or combine.name == "add":
            return linear_in(2)
        case nodes.Scatter(combine=combine) if combine and combine.reduction in ("max", "min"):
            wins, count = scatter_winners(node)
            zero = build.constant(0, node.dtype)
            kept, written = (build.apply("where", wins[n], filled(n), zero) for n in range(2))
            return build.apply(
                "divide", build.scatter(kept, written, node.operands[2:], node.axis, "add"), count
            )
        case nodes.Concat() | nodes.Update():
            return linear_in(len(tangents))
        case Call() if node.function.pullback:
            # The copy hides the tangent's form, which does not tell what the function goes on to read.
            return node.function.checked(node, build.apply("copy", _transposed_pullback(node, tangents)))
        case nodes.Map() if complex_rules.is_non_holomorphic(node):
            return complex_rules.tangent_of(node, [*map(filled, range(len(tangents)))])
        case nodes.Map():
            pairs = zip(tangents, slopes_of(node), strict=True)
            parts = [times(tangent, slope) for tangent, slope in pairs if tangent and slope is not None]
            return build.broadcast(added(parts or [build.constant(0, node.dtype)]), node.shape)
        case nodes.Matmul(operands=(a, b)):
            factors = ((tangents[0], b), (a, tangents[1]))
            return added([build.matmul(x, y, absorbing=True) for x, y in factors if x and y])
        case nodes.Reduce(op="max" | "min"):
            return _mean_of_winners(node, filled(0))
        case nodes.Reduce(op="prod"):
            return _product_tangent(node.operands[0], node.axes, filled(0))
        case nodes.Cumulative(op="cumulative_prod"):
            return products.running_product_tangent(node.operands[0], filled(0), node.axis)
        case nodes.Cumulative(op="cumulative_max" | "cumulative_min"):
            return products.running_extreme_tangent(node, filled(0))
        case Rule() if node.is_solvers:
            return _conjugate(rule_cotangents(node, {0: _conjugate(filled(1))}, {node.operands[1]})[0][1])
        case Ruled():  # its Rule has made the tangent
            return filled(0)
        case Rule():
            message = (
                f"forward mode cannot pass through {node.name}, since a custom_vjp gives only the reverse "
                "derivative. Use lt.grad, lt.vjp, lt.jacobian or lt.hessian, or the function without its rule"
            )
            raise LazyTensorError(node.at_line(message))
    raise no_derivative(node)


def _conjugate(x: Node) -> Node:
    return build.apply("conj", x) if x.dtype.kind == "c" else x


def _transposed_pullback(node: Call, tangents: Sequence[Node | None]) -> Node:
    """A pullback is linear in its cotangent, so its own pullback carries tangents forward."""
    assert node.function.pullback
    cotangent = build.apply("copy", build.full(node.shape, 0, node.dtype))
    pairs = zip(node.function.pullback(node, cotangent), tangents, strict=True)
    given = [(part, tangent) for part, tangent in pairs if part and tangent]
    return pullback([part for part, _ in given], [tangent for _, tangent in given], [cotangent])[0]


def _mean_of_winners(node: nodes.Reduce, tangent: Node) -> Node:
    wins = build.apply("equal", node.operands[0], node)
    total = build.reduce("add", build.apply("where", wins, tangent, build.constant(0, node.dtype)), node.axes)
    count = build.reduce("add", build.cast(wins, node.dtype), node.axes)
    # Nothing equals a NaN. As in reverse mode, its slope is zero.
    return build.apply("divide", total, build.apply("maximum", count, build.constant(1, node.dtype)))


def _product_tangent(x: Node, axes: Sequence[int], tangent: Node) -> Node:
    """A product over several axes is one product after another."""
    for axis in axes:
        tangent = build.reduce(
            "add", build.apply("absorb", tangent, products.product_of_others(x, axis)), [axis]
        )
        x = products.product_along(x, axis)
    return tangent
