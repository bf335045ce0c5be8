"""Formulas on nodes, written as arithmetic: for slopes, complex functions, linear algebra and random draws.

They run inside transforms and passes, where a Tensor might evaluate itself.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from lazytensor.caching import cached_property
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64, DType
from lazytensor.graph.nodes import Node
from lazytensor.graph.scalar_ops import ScalarOp
from lazytensor.graph.shapes import Shape, Size, broadcast_shapes


def _operator(name: str, reflected: bool = False) -> Callable[..., Term]:
    def method(self: Term, *others: Term | complex) -> Term:
        return Applied(name, *((*others, self) if reflected else (self, *others)))

    return method


class Term:
    """A node with operators, which promote as NumPy's do. Its last axes may be seen as a vector or matrix.

    `precision` is the dtype of numbers that meet no other Term, as in `f.where(term < 0, -1, 1)`.
    """

    name: str | ScalarOp = ""
    arguments: tuple[Term | complex, ...] = ()

    def __init__(self, node: Node, precision: DType | None = None) -> None:
        self.node, self.shape = node, node.shape
        self.precision = node.dtype if precision is None else precision

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __neg__, __abs__, __rshift__ = _operator("negative"), _operator("abs"), _operator("bitwise_right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __and__, __or__, __invert__ = _operator("logical_and"), _operator("logical_or"), _operator("logical_not")

    def __matmul__(self, other: Term) -> Term:
        """The product in a derivative, whose zeros absorb infinities and NaN."""
        a, b = promoted([self, other])
        return Term(build.matmul(a, b, absorbing=True))

    def __getitem__(self, cuts: tuple[slice, ...] | slice) -> Term:
        """Slices of the last axes."""
        cuts = cuts if isinstance(cuts, tuple) else (cuts,)
        return Term(build.sliced(self.node, [*[slice(None)] * (len(self.shape) - len(cuts)), *cuts]))

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def conj(self) -> Term:
        return Term(build.conj(self.node))

    @property
    def real(self) -> Term:
        return Term(build.real(self.node))

    @property
    def imag(self) -> Term:
        return Term(build.imag(self.node))

    @property
    def sides(self) -> tuple[int, int]:
        return int(self.shape[-2]), int(self.shape[-1])

    @property
    def T(self) -> Term:
        return Term(build.transposed(self.node))

    @property
    def H(self) -> Term:
        return self.conj.T

    @property
    def row(self) -> Term:
        return self.reshaped(1, 1, self.shape[-1])

    @property
    def column(self) -> Term:
        return self.reshaped(0, 1)

    def reshaped(self, rank: int, *sizes: Size) -> Term:
        """With `sizes` in place of the last `rank` axes."""
        return Term(build.reshape(self.node, (*self.shape[: len(self.shape) - rank], *sizes)))

    def reduced(self, combine: str, *axes: int) -> Term:
        """Folded along negative axes, which stay with size 1."""
        return Term(build.reduce(combine, self.node, [len(self.shape) + axis for axis in axes]))

    def cast(self, dtype: DType) -> Term:
        return Term(build.cast(self.node, dtype))

    def required(self, holds: Term, error: type[Exception], message: str) -> Term:
        return Term(build.require(self.node, holds.node, error, message))


class Applied(Term):
    """A row of the op table applied to arguments. It only notes them, and makes its node when asked."""

    def __init__(self, name: str | ScalarOp, *arguments: Term | complex) -> None:
        self.name, self.arguments = name, arguments
        self.precision = next(each.precision for each in arguments if isinstance(each, Term))

    @cached_property
    def node(self) -> Node:  # type: ignore[override]
        conditions = int(self.name == "where")
        operands = [as_node(each, self.precision) for each in self.arguments[:conditions]]
        return build.apply(self.name, *operands, *promoted(self.arguments[conditions:], self.precision))

    @cached_property
    def shape(self) -> Shape:  # type: ignore[override]
        return broadcast_shapes(*[each.shape for each in self.arguments if isinstance(each, Term)])


def as_node(value: Term | complex, dtype: DType) -> Node:
    return value.node if isinstance(value, Term) else build.constant(value, dtype)


def promoted(values: Sequence[Term | complex], precision: DType = FLOAT64) -> list[Node]:
    """Nodes of one dtype, which is at least `precision` if all are numbers."""
    dtypes = [each.dtype for each in values if isinstance(each, Term)] or [precision]
    dtype = np.result_type(*dtypes, *[each for each in values if not isinstance(each, Term)])
    return [build.cast(as_node(each, dtype), dtype) for each in values]


class _Functions:
    """`f.NAME(...)` applies that row of the op table."""

    def __getattr__(self, name: str) -> Callable[..., Term]:
        return lambda *arguments: Applied(name, *arguments)


f = _Functions()
