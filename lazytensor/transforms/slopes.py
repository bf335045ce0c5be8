"""The derivative of a Map, from the `partials` formula in its row of the op table.

A formula is first run on Terms, which only note what it does. So only the slopes that are needed
become nodes, and each can be applied in the way that suits its form. Both modes can use this: an
elementwise derivative is its own transpose.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from lazytensor.caching import cached_property
from lazytensor.graph import build
from lazytensor.graph.dtypes import DType
from lazytensor.graph.nodes import Map, Node
from lazytensor.graph.shapes import Shape, broadcast_shapes

Slope: TypeAlias = "Term | float"

_ABSORBING = "absorbing"  # not an op: it marks a slope whose zeros win over an infinite or NaN tangent


def _operator(name: str, reflected: bool = False) -> Callable[..., Term]:
    def method(self: Term, *others: Slope) -> Term:
        return Term(self.dtype, name, *((*others, self) if reflected else (self, *others)))

    return method


class Term:
    """A value in a formula: the op `name` applied to `arguments`. Numbers among them take `dtype`."""

    def __init__(self, dtype: DType, name: str, *arguments: Slope) -> None:
        self.dtype = dtype
        self.name = name
        self.arguments = arguments

    @classmethod
    def of(cls, node: Node, dtype: DType) -> Term:
        term = cls(dtype, "")
        term.node, term.shape = node, node.shape
        return term

    @cached_property
    def node(self) -> Node:
        return build.apply(self.name, *[_node(argument, self.dtype) for argument in self.arguments])

    @cached_property
    def shape(self) -> Shape:
        return broadcast_shapes(*[each.shape for each in self.arguments if isinstance(each, Term)])

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __neg__ = _operator("negative")


class _Functions:
    """The `f` of a formula: `f.NAME(...)` applies a row of the op table."""

    def __init__(self, dtype: DType) -> None:
        self._dtype = dtype

    def __getattr__(self, name: str) -> Callable[..., Term]:
        return partial(Term, self._dtype, name)


def slopes_of(node: Map) -> Sequence[Slope | None]:
    """The slope by each operand, None where there is none. A formula may also give ready nodes."""
    if node.scalar.partials is None:
        return [None] * len(node.operands)
    terms = [Term.of(value, node.dtype) for value in (node, *node.operands)]
    slopes: Sequence[Any] = node.scalar.partials(_Functions(node.dtype), *terms)
    if node.op == "chain":
        # Where the tangent is zero the slope is never read, so not even a NaN may flow to or from it.
        slopes = (slopes[0], Term(node.dtype, _ABSORBING, slopes[1]))
    return [Term.of(slope, node.dtype) if isinstance(slope, Node) else slope for slope in slopes]


def times(tangent: Node, slope: Slope) -> Node:
    """`tangent * slope`, where a zero tangent stays zero, and so does the side that a `where` drops."""
    if not isinstance(slope, Term):
        if slope == 0:
            return build.constant(0, tangent.dtype)
        if slope in (1, -1):
            return tangent if slope == 1 else build.apply("negative", tangent)
        return build.apply(
            "multiply" if math.isfinite(slope) else "chain", tangent, _node(slope, tangent.dtype)
        )
    if slope.name == "where":
        condition, yes, no = slope.arguments
        return build.apply("where", _node(condition, slope.dtype), times(tangent, yes), times(tangent, no))
    if slope.name == _ABSORBING:
        # Both sides are the product, so further derivatives are right where the factor is zero.
        factor = _node(slope.arguments[0], slope.dtype)
        is_zero = build.apply("equal", factor, build.constant(0, factor.dtype))
        sides = build.apply("chain", factor, tangent), build.apply("chain", tangent, factor)
        return build.apply("where", is_zero, *sides)
    return build.apply("chain", tangent, slope.node)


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
            return varying, _product(steady, Term(slope.dtype, "divide", 1, divisor))
    return slope, 1


def _product(a: Slope, b: Slope) -> Slope:
    return b if a == 1 else a if b == 1 else -b if a == -1 else a * b


def _node(value: Slope, dtype: DType) -> Node:
    return value.node if isinstance(value, Term) else build.constant(value, dtype)
