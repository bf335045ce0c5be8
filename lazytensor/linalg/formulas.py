"""Matrix formulas on nodes. Pullbacks run inside transforms, where a Tensor might evaluate itself."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from lazytensor.frontend.namespace.matrices import diagonal_node
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Option
from lazytensor.graph.dtypes import DType
from lazytensor.graph.nodes import Call, Node
from lazytensor.graph.shapes import Size


def _promoted(*terms: Value | complex) -> list[Node]:
    dtype = np.result_type(*[term.dtype if isinstance(term, Value) else term for term in terms])
    return [build.cast(x.node, dtype) if isinstance(x, Value) else build.constant(x, dtype) for x in terms]


def applied(name: str, *terms: Value | complex) -> Value:
    """A row of the scalar op table, with NumPy's promotion."""
    return Value(build.apply(name, *_promoted(*terms)))


def _operator(name: str) -> Callable[[Value, Value | complex], Value]:
    return lambda a, b: applied(name, a, b)


class Value:
    """A stack of matrices, vectors or numbers, with operators that build nodes."""

    def __init__(self, node: Node) -> None:
        self.node, self.shape, self.dtype = node, node.shape, node.dtype
        self.is_complex = node.dtype.kind == "c"

    __add__, __sub__ = _operator("add"), _operator("subtract")
    __mul__, __truediv__ = _operator("multiply"), _operator("divide")
    __gt__, __lt__, __and__ = _operator("greater"), _operator("less"), _operator("logical_and")

    def __matmul__(self, other: Value) -> Value:
        return Value(build.matmul(*_promoted(self, other)))

    def __neg__(self) -> Value:
        return applied("negative", self)

    def __abs__(self) -> Value:
        return applied("abs", self)

    def __getitem__(self, cuts: tuple[slice, ...] | slice) -> Value:
        """Slices of the last axes."""
        cuts = cuts if isinstance(cuts, tuple) else (cuts,)
        return Value(build.sliced(self.node, [*[slice(None)] * (len(self.shape) - len(cuts)), *cuts]))

    @property
    def sides(self) -> tuple[int, int]:
        return int(self.shape[-2]), int(self.shape[-1])

    @property
    def T(self) -> Value:
        rank = len(self.shape)
        return Value(build.permute(self.node, [*range(rank - 2), rank - 1, rank - 2]))

    @property
    def H(self) -> Value:
        return self.conj.T

    @property
    def conj(self) -> Value:
        return Value(build.conj(self.node))

    @property
    def real(self) -> Value:
        return Value(build.real(self.node))

    @property
    def imag(self) -> Value:
        return Value(build.imag(self.node))

    @property
    def row(self) -> Value:
        return self.reshaped(1, 1, self.shape[-1])

    @property
    def column(self) -> Value:
        return self.reshaped(0, 1)

    @property
    def diagonal(self) -> Value:
        return Value(diagonal_node(self.node, len(self.shape) - 2, len(self.shape) - 1))

    def reshaped(self, rank: int, *sizes: Size) -> Value:
        """With `sizes` in place of the last `rank` axes."""
        return Value(build.reshape(self.node, (*self.shape[: len(self.shape) - rank], *sizes)))

    def reduced(self, combine: str, *axes: int) -> Value:
        """Folded along negative axes, which stay with size 1."""
        return Value(build.reduce(combine, self.node, [len(self.shape) + axis for axis in axes]))

    def cast(self, dtype: DType) -> Value:
        return Value(build.cast(self.node, dtype))


def called(op: ArrayOp, *operands: Value, **options: Option) -> Value:
    return Value(build.call(op, *[x.node for x in operands], **options))


def where(condition: Value, yes: Value | complex, no: Value | complex) -> Value:
    return Value(build.apply("where", condition.node, *_promoted(yes, no)))


def joined(pieces: Sequence[Value], axis: int) -> Value:
    return Value(build.concat(_promoted(*pieces), len(pieces[0].shape) + axis))


def positions(n: Size) -> Value:
    return Value(build.iota(n))


def eye(n: Size) -> Value:
    """The identity, as bools."""
    return applied("equal", positions(n).column, positions(n))


def on_diagonal(vector: Value) -> Value:
    return where(eye(vector.shape[-1]), vector.row, 0)


def off_diagonal(a: Value) -> Value:
    return where(eye(a.shape[-1]), 0, a)


def half_lower(a: Value) -> Value:
    """The lower triangle with its diagonal halved."""
    index = positions(a.shape[-1])
    return where(index.column > index, a, where(eye(a.shape[-1]), a * 0.5, 0))


def hermitian(a: Value) -> Value:
    """The Hermitian matrix that LAPACK reads from the lower triangle."""
    index = positions(a.shape[-1])
    return where(index.column > index, a, where(eye(a.shape[-1]), a.real, a.H))


def divided(cotangent: Value, divisor: Value) -> Value:
    """A quotient that is zero wherever the cotangent is, even over zero."""
    return applied("chain", cotangent, applied("reciprocal", divisor))


def over_gaps(cotangent: Value, values: Value) -> Value:
    """Element `i, j` divided by `values[j] - values[i]`, and zeros on the diagonal."""
    gaps = where(eye(values.shape[-1]), 1, values.row - values.column)
    return divided(off_diagonal(cotangent), gaps)


def as_pullback(gradient: Callable[..., Sequence[Value | None]]) -> Callable[[Call, Node], list[Node | None]]:
    """The pullback for `gradient(g, result, *operands, **options)`, which gives one for each operand.

    Gradients are the conjugates of cotangents, so that formulas read as in the real case with `.H` for `.T`.
    """

    @functools.wraps(gradient)
    def pullback(call: Call, cotangent: Node) -> list[Node | None]:
        parts = gradient(Value(cotangent).conj, Value(call), *map(Value, call.operands), **dict(call.options))
        pairs = zip(parts, call.operands, strict=True)
        return [build.broadcast(part.conj.cast(x.dtype).node, x.shape) if part else None for part, x in pairs]

    return pullback
