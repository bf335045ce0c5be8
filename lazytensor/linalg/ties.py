"""Gradients through eigenvectors and singular vectors, which divide by the gaps between their values.

The vectors of a repeated value are an arbitrary basis of their space. A function that notices which basis
it is has no gradient, and one that does not has a quotient of zero over zero, to rounding.
"""

from collections.abc import Callable
from itertools import accumulate

import numpy as np

from lazytensor.errors import LazyTensorError
from lazytensor.graph import build
from lazytensor.graph.nodes import Broadcast, Concat, Constant, Node, Require
from lazytensor.graph.terms import Term, f
from lazytensor.linalg.formulas import eye, off_diagonal
from lazytensor.linalg.support import support

# In epsilons: of the greatest value, and of the gradient by a vector.
_GAP_OF_A_TIE, _ROUNDING = 8, 256
_MESSAGE = (
    "this derivative needs the vectors of a repeated eigenvalue or singular value, or of a singular value of "
    "zero, and those vectors have none. A second derivative by such a value needs them too. Separate the "
    "values, by adding small unequal numbers to the diagonal, or use only the other vectors"
)


class Ties:
    """Which of some values are equal to rounding. `by_vectors` are the gradients by their vectors."""

    def __init__(self, values: Term, *by_vectors: Term) -> None:
        self._values = values
        first, *others = [abs(g).reduced("add", -2).reduced("maximum", -1) for g in by_vectors]
        self._noise = sum(others, first) * (_ROUNDING * _epsilon(values))

    def divided(self, cotangent: Term, divisor: Term) -> Term:
        """A quotient that over a vanishing divisor is zero if the cotangent is, and otherwise raises."""
        vanishes = _vanishes(divisor, self._values)
        quotient = f.absorb(cotangent, f.where(vanishes, 0, f.reciprocal(divisor)))
        return quotient.required(~(vanishes & (abs(cotangent) > self._noise)), LazyTensorError, _MESSAGE)

    def over_gaps(self, cotangent: Term) -> Term:
        """Element `i, j` divided by `values[j] - values[i]`, and zeros on the diagonal."""
        gaps = f.where(eye(cotangent.shape[-1]), 1, self._values.row - self._values.column)
        return self.divided(off_diagonal(cotangent), gaps)


def _epsilon(x: Term) -> float:
    return float(np.finfo(x.dtype).eps)


def _vanishes(gaps: Term, values: Term) -> Term:
    return abs(gaps) <= abs(values.row).reduced("maximum", -1) * (_GAP_OF_A_TIE * _epsilon(values))


def _are_tied(values: Term) -> Term:
    return _vanishes(values.row - values.column, values) & ~eye(values.shape[-1])


def _are_repeated(values: Term) -> Term:
    return _are_tied(values).reduced("logical_or", -2).reshaped(2, values.shape[-1])


def are_zero(values: Term) -> Term:
    return _vanishes(values.row, values).reshaped(2, values.shape[-1])


def without_repeated(
    g: Term, values: Term, are_read: Term, are_odd: Term, layout: Callable[[Term], Term]
) -> Term:
    """`g`, which raises at the vectors of a repeated value if the function reads that value too.

    Its gradient, as that of `v * log(w) @ v.T`, is then a limit of zero over zero that first derivatives
    do not tell. The numbers in `g` do not even show this case, so its form decides. A tangent has no
    known form, so forward mode raises wherever that of such a vector is read.

    `are_read` marks the values that it reads, and `are_odd` those that count as repeated by themselves.
    `layout` takes a mark for each value to one for each element of `g` that is in that value's vectors.
    """
    fails = layout(are_needed(values, are_read) & (are_odd | _are_repeated(values))) & support(g)
    return g.required(~fails, LazyTensorError, _MESSAGE)


def are_needed(values: Term, are_read: Term) -> Term:
    """The values that are read, or tied with one that is. The vectors of the rest must not make it raise."""
    if values.shape[-1] == 0:
        return are_read
    beside = (_are_tied(values) & are_read.column).reduced("logical_or", -2)
    return are_read | beside.reshaped(2, values.shape[-1])


def to_first_order(by_values: Term, values: Term, are_read: Term) -> Term:
    """`by_values`, shared equally among equal values, since no one of their vectors is special.

    It is made to read the values, so that a second derivative at a tie raises in `without_repeated`.
    """
    if values.shape[-1] == 0:
        return by_values
    # Closer than a tie, since the small values of a graded matrix are distinct.
    bound = f.minimum(abs(values.row), abs(values.column)) * (4 * _GAP_OF_A_TIE * _epsilon(values))
    are_equal = (abs(values.row - values.column) <= bound) | eye(values.shape[-1])
    total, count = (
        x.reduced("add", -1).reshaped(2, values.shape[-1])
        for x in (f.where(are_equal, by_values.row, 0), are_equal.cast(bound.dtype))
    )
    # A factor survives the transposition to forward mode, and `support` does not see through this zero.
    zero = f.stop_gradient(Term(build.constant(0, values.dtype)))
    return f.absorb(total / count, 1 + f.absorb(f.where(are_read, values, 0), zero))


def unless_defective(vectors: Term, values: Term) -> Term:
    """`vectors`, which raise where a repeated eigenvalue has too few of them to be a basis."""
    fails = _are_tied(values) & (abs(vectors.H @ vectors) > 1 - _ROUNDING * _epsilon(values))
    message = (
        "this derivative passes through a repeated eigenvalue of a defective matrix, which has too few "
        "eigenvectors to give it. Separate the values, by adding small unequal numbers to the diagonal"
    )
    return vectors.required(~fails, LazyTensorError, message)


def reaches(g: Term, start: int, stop: int | None = None) -> bool:
    """Whether the function reads any of `result[start:stop]`, going by the form of its gradient `g`."""
    node = g.node.operands[0] if g.node.op == "conj" else g.node
    node = node.operands[0] if isinstance(node, Require) else node
    pieces = node.operands if isinstance(node, Concat) and node.axis == len(node.shape) - 1 else [node]
    edges = list(accumulate((int(piece.shape[-1]) for piece in pieces), initial=0))
    stop = edges[-1] if stop is None else stop
    spans = zip(pieces, edges, edges[1:], strict=False)
    return any(max(first, start) < min(last, stop) and not _is_zeros(x) for x, first, last in spans)


def _is_zeros(node: Node) -> bool:
    node = node.operands[0] if isinstance(node, Broadcast) else node
    return isinstance(node, Constant) and not node.value.any()
