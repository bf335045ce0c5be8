"""The derivative of a Map, from the `partials` formula in its row of the op table.

A formula is first run on Terms, which only note what it does. So only the slopes that are needed
become nodes, and each can be applied in the way that suits its form. Both modes can use this: an
elementwise derivative is its own transpose.
"""

from __future__ import annotations

import cmath
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL
from lazytensor.graph.nodes import Map, Node
from lazytensor.graph.shapes import Shape
from lazytensor.graph.terms import Term, as_node, f

Slope: TypeAlias = "Term | complex"


def slopes_of(node: Map) -> Sequence[Slope | None]:
    """The slope by each operand, None where there is none. A formula may also give ready nodes."""
    if node.scalar.partials is None:
        return [None] * len(node.operands)
    terms = [Term(value, node.dtype) for value in (node, *node.operands)]
    slopes: Sequence[Any] = node.scalar.partials(f, *terms)
    return [Term(slope) if isinstance(slope, Node) else slope for slope in slopes]


def times(tangent: Node, slope: Slope) -> Node:
    """`tangent * slope`, which is zero where either is, whatever the other."""
    if not isinstance(slope, Term):
        if slope == 0:
            return build.constant(0, tangent.dtype)
        if slope in (1, -1):
            return tangent if slope == 1 else build.apply("negative", tangent)
        return build.apply(
            "multiply" if cmath.isfinite(slope) else "absorb", tangent, as_node(slope, tangent.dtype)
        )
    if slope.name == "where":
        condition, yes, no = slope.arguments
        return build.apply("where", as_node(condition, BOOL), times(tangent, yes), times(tangent, no))
    return build.apply("absorb", tangent, slope.node)


def factored(slope: Slope, varies: Callable[[Shape], bool]) -> tuple[Slope, Slope]:
    """The slope as a product: the factors whose shape `varies`, and the rest."""
    if not isinstance(slope, Term) or not varies(slope.shape):
        return 1, slope
    if slope.name == "negative":
        varying, steady = factored(slope.arguments[0], varies)
        return varying, -steady
    if slope.name == "multiply":
        left, right = (factored(argument, varies) for argument in slope.arguments)
        return _product(left[0], right[0]), _product(left[1], right[1])
    if slope.name == "divide":
        dividend, divisor = slope.arguments
        if not isinstance(divisor, Term) or not varies(divisor.shape):
            varying, steady = factored(dividend, varies)
            return varying, _product(steady, 1 / divisor)
    return slope, 1


def _product(a: Slope, b: Slope) -> Slope:
    return b if a == 1 else a if b == 1 else -b if a == -1 else a * b
