"""Gradients through eigenvectors and singular vectors, which divide by the gaps between their values.

The vectors of a repeated value are an arbitrary basis of their space. A function that notices which basis
it is has no gradient, and one that does not has a quotient of zero over zero, to rounding.
"""

from itertools import accumulate

import numpy as np

from lazytensor.errors import LazyTensorError
from lazytensor.graph import build
from lazytensor.graph.nodes import Broadcast, Concat, Constant, Node
from lazytensor.graph.terms import Term, f
from lazytensor.linalg.formulas import eye, off_diagonal

# In epsilons: of the greatest value, and of the gradient by a vector.
_GAP_OF_A_TIE, _ROUNDING = 8, 256
_MESSAGE = (
    "this gradient passes through the vectors of a repeated eigenvalue or singular value, or of a singular "
    "value of zero, and those vectors have none. Use only the other vectors, or the values from eigvalsh, "
    "eigvals or svdvals. Or separate the values, by adding small unequal numbers to the diagonal"
)


class Ties:
    """Which of some values are equal to rounding. `by_vectors` are the gradients by their vectors."""

    def __init__(self, values: Term, *by_vectors: Term) -> None:
        self._values = values
        first, *others = [abs(g).reduced("add", -2).reduced("maximum", -1) for g in by_vectors]
        self._noise = sum(others, first) * (_ROUNDING * _epsilon(values))

    def divided(self, cotangent: Term, divisor: Term) -> Term:
        """A quotient that over a vanishing divisor is zero if the cotangent is, and otherwise raises."""
        vanishes, matters = _vanishes(divisor, self._values), self._matters(cotangent)
        # Forward mode transposes this at a cotangent of exactly zero, and must keep the infinite slope.
        kept = f.where(vanishes & ~matters & f.not_equal(cotangent, 0), 0, cotangent)
        return _unless(vanishes & matters, f.chain(kept, f.reciprocal(divisor)))

    def over_gaps(self, cotangent: Term) -> Term:
        """Element `i, j` divided by `values[j] - values[i]`, and zeros on the diagonal."""
        gaps = f.where(eye(cotangent.shape[-1]), 1, self._values.row - self._values.column)
        return self.divided(off_diagonal(cotangent), gaps)

    def checked(self, by_values: Term, *turns: Term) -> Term:
        """`by_values`, which raises where a function weights the vectors of a tie by their values.

        Its gradient, as that of `v * exp(w) @ v.T`, is then a limit of zero over zero that first
        derivatives do not tell. `turns` are the gradients by the vectors, in their own basis.
        """
        first, *others = [abs(each) for each in turns]
        is_coupled = self._matters(sum(others, first))
        most = abs(by_values.row).reduced("maximum", -1)
        is_uneven = abs(by_values.row - by_values.column) > most * _epsilon(by_values) ** 0.5
        fails = (_are_tied(self._values) & (is_coupled | is_uneven)).reduced("logical_or", -2)
        return _unless(fails.reshaped(2, by_values.shape[-1]), by_values)

    def checked_at_zero(self, by_values: Term) -> Term:
        """`by_values`, which raises where it reaches a singular value of zero: that has a corner."""
        return _unless(f.equal(self._values, 0) & f.not_equal(by_values, 0), by_values)

    def _matters(self, cotangent: Term) -> Term:
        return abs(cotangent) > self._noise


def _epsilon(x: Term) -> float:
    return float(np.finfo(x.dtype).eps)


def _vanishes(gaps: Term, values: Term) -> Term:
    return abs(gaps) <= abs(values.row).reduced("maximum", -1) * (_GAP_OF_A_TIE * _epsilon(values))


def _are_tied(values: Term) -> Term:
    return _vanishes(values.row - values.column, values) & ~eye(values.shape[-1])


def to_first_order(by_values: Term, values: Term) -> Term:
    """`by_values`, with a slope of NaN at a tie, where a second derivative would need the vectors."""
    if values.shape[-1] == 0:
        return by_values
    is_tied = _are_tied(values).reduced("logical_or", -2).reshaped(2, values.shape[-1])
    slope = f.where(is_tied & f.not_equal(by_values, 0), np.nan, Term(build.constant(0, values.dtype)))
    return by_values + f.chain(values - f.stop_gradient(values), slope)


def _unless(fails: Term, x: Term) -> Term:
    return x.required(~fails, LazyTensorError, _MESSAGE)


def reaches(g: Term, start: int, stop: int | None = None) -> bool:
    """Whether the function reads any of `result[start:stop]`, going by the form of its gradient `g`."""
    node = g.node.operands[0] if g.node.op == "conj" else g.node
    pieces = node.operands if isinstance(node, Concat) and node.axis == len(node.shape) - 1 else [node]
    edges = list(accumulate((int(piece.shape[-1]) for piece in pieces), initial=0))
    stop = edges[-1] if stop is None else stop
    spans = zip(pieces, edges, edges[1:], strict=False)
    return any(max(first, start) < min(last, stop) and not _is_zeros(x) for x, first, last in spans)


def _is_zeros(node: Node) -> bool:
    node = node.operands[0] if isinstance(node, Broadcast) else node
    return isinstance(node, Constant) and not node.value.any()
