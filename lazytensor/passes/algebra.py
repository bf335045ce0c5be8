"""Rewrites that drop arithmetic which changes nothing. `simplify` applies them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.control import Ruled
from lazytensor.graph.nodes import ArgReduce, Broadcast, Constant, Cumulative, Map, Node, Reduce, Require
from lazytensor.graph.scalar_ops import OPS, ScalarOp


def scalar_identity(node: Map) -> Node | None:
    if node.dtype.kind == "c" and node.op in _REAL_IDENTITIES:
        return None
    rule = _IDENTITIES.get(node.scalar)
    return rule(*node.operands) if rule else None


def without_rule(node: Ruled) -> Node:
    return node.operands[0].operands[node.position]


def reduce_of_one(node: Reduce) -> Node | None:
    [x] = node.operands
    if any(x.shape[axis] != 1 for axis in node.axes):
        return None
    # A sum starts from 0.0, which clears the sign of a zero.
    return build.apply("add", x, build.constant(0, x.dtype)) if node.op == "sum" else x


def position_of_one(node: ArgReduce) -> Node | None:
    return build.constant(0, node.dtype) if node.operands[0].shape[node.axis] == 1 else None


def cumulative_of_one(node: Cumulative) -> Node | None:
    return node.operands[0] if node.shape[node.axis] == 1 else None


def met_requirement(node: Require) -> Node | None:
    x, holds = node.operands
    holds = holds.operands[0] if isinstance(holds, Broadcast) else holds
    return x if isinstance(holds, Constant) and holds.value.all() else None


def _number(node: Node) -> Any:
    """The value of a constant with one element, else None."""
    return node.value.item() if isinstance(node, Constant) and node.value.size == 1 else None


def _is_zero(node: Node, sign: int) -> bool:
    """Whether this is an integer zero, or the floating-point zero of that sign."""
    value = _number(node)
    return value == 0 and (node.dtype.kind != "f" or math.copysign(1, value) == sign)


def _add(a: Node, b: Node) -> Node | None:
    return a if _is_zero(b, -1) else b if _is_zero(a, -1) else None


def _multiply(a: Node, b: Node) -> Node | None:
    return a if _number(b) == 1 else b if _number(a) == 1 else None


def _pow(base: Node, exponent: Node) -> Node | None:
    power = _number(exponent)
    if power == 0:
        return build.constant(1, base.dtype)
    return base if power == 1 else build.apply("square", base) if power == 2 else None


def _where(condition: Node, yes: Node, no: Node) -> Node | None:
    if yes is no:
        return yes
    if not isinstance(condition, Constant):
        return None
    return yes if condition.value.all() else None if condition.value.any() else no


def _chain(tangent: Node, slope: Node) -> Node | None:
    """Drop the test for a zero tangent where a constant decides it. A zero's sign is not promised here."""
    if _number(tangent) == 0:
        return tangent
    never_zero = isinstance(tangent, Constant) and tangent.value.all()
    if not never_zero and not (isinstance(slope, Constant) and np.isfinite(slope.value).all()):
        return None
    for factor, other in ((tangent, slope), (slope, tangent)):
        if _number(factor) == -1:
            return build.apply("negative", other)
    return build.apply("multiply", tangent, slope)


def _absorb(a: Node, b: Node) -> Node | None:
    """Drop the tests for zero where a constant decides them. A zero's sign is not promised here."""
    for factor, other in ((a, b), (b, a)):
        if _number(factor) == 0:
            return factor
        if _number(factor) == -1:
            return build.apply("negative", other)
        if isinstance(factor, Constant) and np.isfinite(factor.value).all():
            return build.apply("multiply" if factor.value.all() else "chain", factor, other)
    return None


def _undoes_itself(name: str) -> Callable[[Node], Node | None]:
    return lambda x: x.operands[0] if isinstance(x, Map) and x.scalar is OPS[name] else None


# Not even 1 is neutral among complex numbers: (inf + 0j) * 1 has a NaN.
_REAL_IDENTITIES = frozenset(("add", "subtract", "multiply", "divide", "pow", "chain", "absorb"))
_IDENTITIES: dict[ScalarOp, Callable[..., Node | None]] = {
    **{OPS[name]: lambda x: x for name in ("copy", "positive", "stop_gradient")},
    **{OPS[name]: _undoes_itself(name) for name in ("negative", "logical_not", "bitwise_invert", "conj")},
    OPS["variation"]: lambda x: build.full(x.shape, 0, x.dtype),
    OPS["equal"]: lambda a, b: build.constant(True) if a is b and a.dtype.kind in "biu" else None,
    OPS["add"]: _add,
    OPS["subtract"]: lambda a, b: a if _is_zero(b, 1) else None,
    OPS["multiply"]: _multiply,
    OPS["divide"]: lambda a, b: a if _number(b) == 1 else None,
    OPS["pow"]: _pow,
    OPS["where"]: _where,
    OPS["chain"]: _chain,
    OPS["absorb"]: _absorb,
}
