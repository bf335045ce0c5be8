"""`scipy.sparse.linalg`: direct solvers, differentiated at the solution, and conjugate gradients."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from lazytensor import linalg
from lazytensor import numpy as xp
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.functional.loops import while_loop
from lazytensor.graph.terms import Term
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline, only
from lazytensor.scipy.implicit import Traced, linear_solution
from lazytensor.scipy.sparse import entries_of
from lazytensor.scipy.sparse_matrix import Sparse
from lazytensor.scipy.sparse_ops import sparse_solved
from lazytensor.scipy.stand_ins import StandIn, adopted, adopts, is_scipys, named, static
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["LinearOperator", "cg", "factorized", "splu", "spsolve"]

_BAD_ATOL = "`atol` must be a real, non-negative number."


def _solution(matrix: Any, b: Tensor, transposed: bool = False, raises: bool = False) -> Tensor:
    entries = entries_of(matrix)
    if b.ndim not in (1, 2) or entries.shape != (len(b), len(b)):
        raise ValueError(
            f"{user_line()}: a square matrix must fit b, but the shapes are {entries.shape} and {b.shape}"
        )
    dtype = np.result_type(np.float32, entries.data.dtype, b.dtype)
    nodes = node_of(entries.data, dtype), node_of(entries.rows), node_of(entries.columns)
    columns = node_of(b[:, None] if b.ndim == 1 else b, dtype)
    return Tensor(
        sparse_solved(*map(Term, (*nodes, columns)), transposed=transposed, raises=raises)
        .reshaped(2, *b.shape)
        .node
    )


def spsolve(A: Any, b: Any) -> Tensor:
    if isinstance(b, StandIn):
        decline("a sparse right-hand side")
    given = tensor(b)
    return _solution(A, given[:, 0] if given.shape[1:] == (1,) else given)


@dataclasses.dataclass
class Factors(StandIn):
    """The matrix is factored at the first solve, and the host keeps the factors."""

    matrix: Sparse

    def original(self) -> Any:
        return named("scipy.sparse.linalg.splu")(self.matrix.original().tocsc())

    def original_class(self) -> Any:
        return named("scipy.sparse.linalg.SuperLU")

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def solve(self, rhs: Any, trans: str = "N") -> Tensor:
        only("trans", trans, "N", "T", "H")
        return _solution(self.matrix.conj() if trans == "H" else self.matrix, tensor(rhs), trans != "N", True)


@dataclasses.dataclass
class Triangles(StandIn):
    """Factors that SuperLU has found already."""

    L: Sparse
    U: Sparse
    perm_r: Any
    perm_c: Any

    def solve(self, rhs: Any, trans: str = "N") -> Tensor:
        only("trans", trans, "N", "T", "H")
        order = 1 if trans == "N" else -1
        before, after = map(tensor, (self.perm_r, self.perm_c)[::order])
        x = xp.zeros_like(tensor(rhs))
        x[before] = rhs
        for factor in (self.L, self.U)[::order]:
            x = Factors(factor).solve(x, trans)
        return x[after]


@adopts("scipy.sparse.linalg.SuperLU")
def _triangles(theirs: Any) -> Triangles:
    return Triangles(adopted(theirs.L), adopted(theirs.U), theirs.perm_r, theirs.perm_c)


def splu(A: Any) -> Factors:
    return Factors(A.copy() if isinstance(A, Sparse) else Sparse.of(entries_of(A), "csc", True))


def factorized(A: Any) -> Any:
    return splu(A).solve


@dataclasses.dataclass
class Operator(StandIn):
    """A matrix that is given by a function. Its dtype is that of the vectors, unless it was named."""

    shape: tuple[int, int] = static()
    function: Any = static()
    dtype: Any = static()

    def original(self) -> Any:
        return self.original_class()(self.shape, self.function, dtype=self.dtype)

    def original_class(self) -> Any:
        return named("scipy.sparse.linalg.LinearOperator")

    def matvec(self, x: Any) -> Tensor:
        only("shape", tensor(x).shape, self.shape[1:])
        return xp.reshape(self.function(x), self.shape[:1])

    dot = __matmul__ = __mul__ = __call__ = matvec


def LinearOperator(shape: Any, matvec: Any, *, dtype: Any = None) -> Operator:
    return Operator(tuple(shape), matvec, None if dtype is None else np.dtype(dtype))


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: Any = 1e-5,
    atol: Any = 0.0,
    maxiter: int | None = None,
    M: Any = None,
) -> tuple[Tensor, Tensor]:
    """SciPy's very steps, so that the result is the same at any tolerance.

    They stop once `b` is solved for, however few its directions, so they do not give the derivatives.
    """

    def solve(right: Tensor) -> Tensor:
        enough = xp.clip(rtol, np.finfo(dtype).eps, 1e-5) * linalg.norm(right)
        found, count = _descent(product, guide, xp.zeros_like(right), right, enough, patience)
        return required(
            found, (count < patience) | xp.isnan(enough), RuntimeError, "cg did not converge for a derivative"
        )

    if any(map(is_scipys, (*type(A).__mro__, *type(M).__mro__))) or isinstance(x0, str):
        decline("a LinearOperator that was made of concrete values")
    A, b = A if isinstance(A, StandIn) else tensor(A), xp.ravel(tensor(b))
    if A.shape != (len(b), len(b)):
        decline("these shapes")
    dtype = np.result_type(
        *[x if x.kind in "fc" else np.float64 for x in (A.dtype, b.dtype) if x is not None]
    )
    b, limit = xp.astype(b, dtype), 10 * len(b) if maxiter is None else maxiter
    product, patience = Traced(lambda x: A @ x, b.shape, dtype), 20 * len(b) + 100
    guide = Traced(lambda x: x if M is None else M @ x, b.shape, dtype)
    if product.drops_effects or guide.drops_effects:
        raise LazyTensorError(f"{user_line()}: under cg, a matvec cannot print or change state. Remove that")
    size, start = linalg.norm(b), xp.zeros_like(b) if x0 is None else xp.ravel(tensor(x0)).astype(dtype)
    tolerance = xp.maximum(required(tensor(atol), tensor(atol) >= 0, ValueError, _BAD_ATOL), rtol * size)
    residual = b if x0 is None else b - product(start)
    x, count = _descent(product, guide, start, residual, tolerance, xp.where(size == 0, 0, limit))
    x, is_cut_short = xp.where(size == 0, b, x), (count == limit) & (size != 0)
    solution = linear_solution(x, product, b, solve, "scipy.sparse.linalg.cg")
    # A search that the caller cuts short is a function of its own, whose derivatives are those of its steps.
    x = solution if maxiter is None else xp.where(is_cut_short, x, solution)
    return x, Tensor(node_of(xp.where(is_cut_short, limit, 0)), weak=True)


def _descent(
    product: Traced, guide: Traced, x: Tensor, residual: Tensor, tolerance: Tensor, limit: Any
) -> tuple[Tensor, Tensor]:
    """Where preconditioned conjugate gradients lead from `x`, and in how many steps."""

    def goes_on(state: tuple[Any, ...]) -> Any:
        return (state[0] < limit) & ~(linalg.norm(state[2]) < tolerance) & (size != 0)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        count, x, residual, direction, last = state
        z = guide(residual)
        rho = xp.vdot(residual, z)
        direction = direction * (rho / last) + z
        image = product(direction)
        length = rho / xp.vdot(direction, image)
        return count + 1, x + length * direction, residual - length * image, direction, rho

    size = linalg.norm(residual)
    count, x, *_ = while_loop(goes_on, step, (0, x, residual, xp.zeros_like(x), xp.ones((), x.dtype)))
    return x, count
