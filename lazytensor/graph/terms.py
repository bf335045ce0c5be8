"""Formulas on nodes, written as arithmetic. A Term only notes what is done, and makes nodes when asked."""

from __future__ import annotations

from collections.abc import Callable

from lazytensor.caching import cached_property
from lazytensor.graph import build
from lazytensor.graph.dtypes import DType
from lazytensor.graph.nodes import Node
from lazytensor.graph.scalar_ops import ScalarOp
from lazytensor.graph.shapes import Shape, broadcast_shapes


def _operator(name: str, reflected: bool = False) -> Callable[..., Term]:
    def method(self: Term, *others: Term | float) -> Term:
        return Term(self.dtype, name, *((*others, self) if reflected else (self, *others)))

    return method


class Term:
    """A value in a formula: the op `name` applied to `arguments`. Numbers among them take `dtype`."""

    def __init__(self, dtype: DType, name: str | ScalarOp, *arguments: Term | float) -> None:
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
        return build.apply(self.name, *[as_node(argument, self.dtype) for argument in self.arguments])

    @cached_property
    def shape(self) -> Shape:
        return broadcast_shapes(*[each.shape for each in self.arguments if isinstance(each, Term)])

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __neg__, __abs__ = _operator("negative"), _operator("abs")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __and__, __or__, __invert__ = _operator("logical_and"), _operator("logical_or"), _operator("logical_not")


def as_node(value: Term | float, dtype: DType) -> Node:
    return value.node if isinstance(value, Term) else build.constant(value, dtype)


class Functions:
    """The `f` of a formula: `f.NAME(...)` applies a row of the op table, in `dtype` or that of its Terms."""

    def __init__(self, dtype: DType | None = None) -> None:
        self._dtype = dtype

    def __getattr__(self, name: str) -> Callable[..., Term]:
        def applied(*arguments: Term | float) -> Term:
            dtypes = [self._dtype, *[each.dtype for each in arguments if isinstance(each, Term)]]
            return Term(next(dtype for dtype in dtypes if dtype is not None), name, *arguments)

        return applied
