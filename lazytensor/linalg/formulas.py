"""What matrix formulas on Terms are made of, and how such a formula becomes a pullback."""

import functools
import math
from collections.abc import Callable, Sequence

from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Call, Option
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Size
from lazytensor.graph.terms import Term, f, promoted
from lazytensor.numpy.matrices import diagonal_node


def called(op: ArrayOp, *operands: Term, **options: Option) -> Term:
    return Term(build.call(op, *[x.node for x in operands], **options))


def joined(pieces: Sequence[Term], axis: int) -> Term:
    return Term(build.concat(promoted(pieces), len(pieces[0].shape) + axis))


def positions(n: Size) -> Term:
    return Term(build.iota(n))


def eye(n: Size) -> Term:
    """The identity, as bools."""
    return f.equal(positions(n).column, positions(n))


def diagonal_of(a: Term) -> Term:
    return Term(diagonal_node(a.node, len(a.shape) - 2, len(a.shape) - 1))


def on_diagonal(vector: Term) -> Term:
    return f.where(eye(vector.shape[-1]), vector.row, 0)


def off_diagonal(a: Term) -> Term:
    return f.where(eye(a.shape[-1]), 0, a)


def triangle(a: Term, *, lower: bool, strict: bool = False) -> Term:
    """One triangle of a square matrix, without the diagonal if `strict`, and zeros elsewhere."""
    index = positions(a.shape[-1])
    larger, smaller = (index.column, index) if lower else (index, index.column)
    return f.where(larger > smaller if strict else larger >= smaller, a, 0)


def half_lower(a: Term) -> Term:
    """The lower triangle with its diagonal halved."""
    index = positions(a.shape[-1])
    return f.where(index.column > index, a, f.where(eye(a.shape[-1]), a * 0.5, 0))


def hermitian(a: Term) -> Term:
    """The Hermitian matrix that LAPACK reads from the lower triangle."""
    index = positions(a.shape[-1])
    return f.where(index.column > index, a, f.where(eye(a.shape[-1]), a.real, a.H))


def as_pullback(gradient: Callable[..., Sequence[Term | None]]) -> Callable[[Call, Node], list[Node | None]]:
    """The pullback for `gradient(g, result, *operands, **options)`, which gives one for each operand.

    Gradients are the conjugates of cotangents, so that formulas read as in the real case with `.H` for `.T`.
    """

    @functools.wraps(gradient)
    def pullback(call: Call, cotangent: Node) -> list[Node | None]:
        g = Term(cotangent)
        parts = gradient(g.conj, Term(call), *map(Term, call.operands), **dict(call.options))
        pairs = zip(parts, call.operands, strict=True)
        return [
            _kept_zero(Term(build.broadcast(part.conj.cast(x.dtype).node, x.shape)), g, len(call.batch))
            if part
            else None
            for part, x in pairs
        ]

    return pullback


def _kept_zero(part: Term, g: Term, rank: int) -> Node:
    """`part`, but 0 for NaN in each matrix whose cotangent is all zeros. Its slope by that stays NaN."""
    axes, ones = range(rank - len(g.shape), 0), (1,) * (len(part.shape) - rank)
    is_unused, total = (
        (x.reduced(combine, *axes) if axes else x).reshaped(len(axes), *ones)
        for x, combine in ((f.equal(g, 0), "logical_and"), (g.real, "add"))
    )
    return f.where(is_unused & f.isnan(part), f.absorb(total, math.nan).cast(part.dtype), part).node
