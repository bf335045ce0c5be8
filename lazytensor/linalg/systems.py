"""Linear systems, inverses and determinants."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.linalg import LinAlgError

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.shapes import element_count, may_agree
from lazytensor.graph.terms import Term
from lazytensor.linalg.elimination import DET, inverted, sign_and_logarithm, solved
from lazytensor.linalg.formulas import called
from lazytensor.linalg.operands import check_matrices, floats, matrices
from lazytensor.numpy.views import flattened, moved
from lazytensor.tensor.arguments import some_axes
from lazytensor.tensor.tensor import Tensor


class SlogdetResult(NamedTuple):
    """The determinant is `sign * exp(logabsdet)`."""

    sign: Tensor
    logabsdet: Tensor


def solve(a: Any, b: Any) -> Tensor:
    """The `x` of `a @ x = b`, where `b` is one vector or a stack of matrices. A singular `a` raises."""
    matrix, given = floats(a, b)
    matrix, is_vector = matrices(Tensor(matrix.node), square=True), len(given.shape) == 1
    axis = max(len(given.shape) - 2, 0)
    if not given.shape or not may_agree(given.shape[axis], matrix.shape[-1]):
        raise ValueError(
            f"{user_line()}: solve: shapes {matrix.shape} and {given.shape} do not match. `b` must be one "
            "vector or have the matrix's number of rows: for a stack of vectors, pass b[..., None]"
        )
    matrix = Term(build.with_sizes(matrix.node, (*matrix.shape[:-2], *[given.shape[axis]] * 2)))
    if is_vector:
        return Tensor(solved(matrix, given.column).reshaped(2, *given.shape).node)
    return Tensor(solved(matrix, given).node)


def inv(a: Any) -> Tensor:
    """The inverse of each matrix. A singular one raises."""
    return Tensor(inverted(matrices(a, square=True)).node)


def det(a: Any) -> Tensor:
    """The determinant of each matrix."""
    return Tensor(called(DET, matrices(a, square=True)).node)


def slogdet(a: Any) -> SlogdetResult:
    """The determinant's sign and the logarithm of its magnitude: 0 and -inf for a singular matrix."""
    return SlogdetResult(*[Tensor(x.node) for x in sign_and_logarithm(matrices(a, square=True))])


def tensorsolve(a: Any, b: Any, axes: Sequence[int] | None = None) -> Tensor:
    """The `x` of `tensordot(a, x, x.ndim) = b`, once `axes` of `a` are moved to the end."""
    coefficients, given = (x.node for x in floats(a, b))
    rank = len(coefficients.shape)
    if axes is not None:
        last = some_axes(axes, rank)
        coefficients = moved(coefficients, last, range(rank - len(last), rank))
    shape = coefficients.shape[len(given.shape) :]
    n = element_count(shape)
    if element_count(coefficients.shape) != n * n:
        raise LinAlgError(
            f"{user_line()}: tensorsolve needs prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim]), "
            f"but the shapes are {coefficients.shape} and {given.shape}"
        )
    x = solved(Term(build.reshape(coefficients, (n, n))), Term(flattened(given)).column)
    return Tensor(x.reshaped(2, *shape).node)


def tensorinv(a: Any, ind: int = 2) -> Tensor:
    """The inverse with respect to `tensordot` over the first `ind` axes."""
    [x] = floats(a)
    if operator.index(ind) <= 0:
        raise ValueError(f"{user_line()}: tensorinv's ind must be positive, not {ind}")
    first, last = x.shape[:ind], x.shape[ind:]
    matrix = x.reshaped(len(x.shape), element_count(first), element_count(last))
    check_matrices(matrix.shape, square=True)
    return Tensor(inverted(matrix).reshaped(2, *last, *first).node)
