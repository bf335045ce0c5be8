"""The operations that run in generated C on small matrices: solving, inverting, determinants and Cholesky."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Call, Core, InC, registered
from lazytensor.graph.dtypes import Array
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import NamedSize, broadcast_shapes, with_rank
from lazytensor.graph.terms import Term, f
from lazytensor.linalg.formulas import (
    as_pullback,
    called,
    diagonal_of,
    eye,
    half_lower,
    hermitian,
    joined,
    off_diagonal,
    on_diagonal,
)
from lazytensor.linalg.operands import check_dtype, interleaved, packed_arrays, quietly, sides, unpacked
from lazytensor.linalg.spectra import singular_triplets
from lazytensor.numpy.views import merged_size, moved
from lazytensor.transforms.products import product_of_others

# Beyond this side, LAPACK's blocked algorithms repay a host step.
LARGEST_IN_C = 48
_COLUMNS_AT_ONCE = 128
_SINGULAR = (LinAlgError, "Singular matrix")
_INDEFINITE = (LinAlgError, "Matrix is not positive definite")


def solved(a: Term, b: Term) -> Term:
    """The `x` of `a @ x = b`. Along the axes where one matrix serves many `b`, those become more columns."""
    if _fits_as_real(a):
        x = solved(_as_real(a), interleaved(b.real.T, b.imag.T).T)
        return f.complex(x[::2, :], x[1::2, :])
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rank = len(batch) + 2
    a_shape, b_shape = with_rank(a.shape, rank), with_rank(b.shape, rank)
    shared = [axis for axis in range(rank - 2) if a_shape[axis] == 1 and b_shape[axis] != 1]
    merged = [b_shape[axis] for axis in (*shared, rank - 1) if b_shape[axis] != 1]
    if not shared or (len(merged) > 1 and NamedSize in map(type, merged)):
        return called(SOLVE, a, b)
    places = range(rank - 1 - len(shared), rank - 1)
    wide = moved(build.reshape(b.node, b_shape), shared, places)
    matrix = build.reshape(a.node, tuple(size for axis, size in enumerate(a_shape) if axis not in shared))
    x = called(SOLVE, Term(matrix), Term(wide).reshaped(len(shared) + 1, merged_size(merged)))
    return Term(moved(x.reshaped(1, *wide.shape[places.start :]).node, places, shared))


def inverted(a: Term) -> Term:
    return solved(a, eye(a.shape[-1]).cast(a.dtype)) if _fits_as_real(a) else called(INV, a)


def lower_root(a: Term) -> Term:
    """The Cholesky factor, from the lower triangle."""
    if not _fits_as_real(a):
        return called(CHOLESKY, a)
    root = called(CHOLESKY, _as_real(hermitian(a)))
    return f.complex(root[::2, ::2], off_diagonal(root[1::2, ::2]))


def sign_and_logarithm(a: Term) -> tuple[Term, Term]:
    sign, logarithm = unpacked(called(SLOGDET, a), [(), ()])
    return sign, logarithm.real


def _fits_as_real(a: Term) -> bool:
    return a.is_complex and 0 < 2 * a.sides[0] <= LARGEST_IN_C


def _as_real(a: Term) -> Term:
    """The real matrix that acts as `a` does, on real and imaginary parts in turn."""
    return interleaved(interleaved(a.real, -a.imag).T, interleaved(a.imag, a.real).T).T


def _in_c(function: str, n: int, beside: int, error: Any = None) -> InC | None:
    """A function that works on rows of doubles, which hold the matrix and `beside` more columns."""
    if not n:
        return None
    nanoseconds = 20 * n + n * n * (n + 3 * beside) // 10
    return InC(function, (n,), 8 * n * (n + beside + 3), nanoseconds, error, outrun=n > LARGEST_IN_C)


def _solve_in_c(a: Core, b: Core) -> InC | None:
    n, columns = sides(b)
    block = min(columns, _COLUMNS_AT_ONCE)
    once = _in_c("solve", n, block, _SINGULAR)
    if once is None or not columns:
        return None
    return once._replace(numbers=(n, columns, block), nanoseconds=once.nanoseconds * columns // block)


def _solution_core(a: Core, b: Core) -> Core:
    n, _ = sides(a, square=True)
    check_dtype(b, a.dtype)
    if len(b.shape) != 2 or b.shape[0] != n:
        raise ValueError(f"{user_line()}: solve: a matrix of shape {a.shape} needs {n} rows, not {b.shape}")
    return b


def _solve_gradient(g: Term, x: Term, a: Term, b: Term) -> list[Term]:
    by_b = solved(a.H, g)
    return [-by_b @ x.H, by_b]


def _solve_in_lanes(call: Call, operands: Sequence[Node], batched: Sequence[bool]) -> Node | None:
    return None if batched[0] else solved(*map(Term, operands)).node


def _cholesky_gradient(g: Term, root: Term, a: Term) -> list[Term]:
    by_whole = solved(root.H, solved(root.H, half_lower(root.H @ g)).H)
    return [half_lower(by_whole + by_whole.H)]


def _slogdet_gradient(g: Term, result: Term, a: Term) -> list[Term]:
    by_sign, by_logarithm = unpacked(g, [(1, 1), (1, 1)])
    if a.is_complex:
        sign = result[:1].column
        by_logarithm = f.complex(by_logarithm.real, (by_sign * sign.conj).imag)
    return [f.absorb(by_logarithm, inverted(a).H)]


def _det_gradient(g: Term, det: Term, a: Term) -> list[Term]:
    return [f.absorb(g.reshaped(0, 1, 1), _cofactors(a).conj)]


def _cofactors(a: Term) -> Term:
    """The slope of the determinant by each element."""
    if a.shape[-1] == 2:
        return f.where(eye(2), a[::-1, ::-1], -a[::-1, ::-1])
    if a.shape[-1] != 3:
        return called(COFACTORS, a)
    rows = joined([a[1:, :], a], -2)
    cycled = joined([rows[1:], rows], -1)
    return cycled[:3, :3] * cycled[1:4, 1:4] - cycled[:3, 1:4] * cycled[1:4, :3]


def _cofactors_on_host(a: Array) -> Array:
    det = np.asarray(np.linalg.det(a))
    vanishes = det == 0
    result = np.empty(a.shape, a.dtype)
    result[~vanishes] = det[~vanishes][:, None, None] * np.linalg.inv(a[~vanishes]).mT
    u, s, vh = np.linalg.svd(a[vanishes])
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[:, None, :]).prod(axis=-1)
    result[vanishes] = np.linalg.det(u @ vh)[:, None, None] * np.conj(u * others[:, None, :] @ vh)
    return result


def _cofactors_gradient(g: Term, cofactors: Term, a: Term) -> list[Term]:
    """Between the singular vectors the matrix is diagonal, and the slopes are products with no quotient."""
    u, s, vh = singular_triplets(a)
    without_one = f.where(eye(s.shape[-1]), 1, s.row)
    without_two = off_diagonal(Term(product_of_others(without_one.node, len(a.shape) - 1)))
    inner = u.H @ g.conj @ vh.H
    slopes = on_diagonal((without_two * diagonal_of(inner).row).reduced("add", -1).reshaped(2, s.shape[-1]))
    phase = called(DET, u @ vh).reshaped(0, 1, 1)
    return [phase.conj * (u @ (slopes - without_two * inner.T).conj @ vh)]


def _of_one_matrix(
    name: str,
    numpy: Callable[[Array], Any],
    gradient: Callable[..., list[Term]],
    *,
    shape: tuple[int, ...] | None = None,
    augmented: bool = False,
    error: Any = None,
) -> ArrayOp:
    """The row for a function of a square matrix. Its result has `shape`, or else the matrix's own."""

    def result(a: Core) -> Core:
        sides(a, square=True)
        return a if shape is None else Core(shape, a.dtype)

    def in_c(a: Core) -> InC | None:
        n, _ = sides(a)
        return _in_c(name, n, n if augmented else 0, error)

    return registered(ArrayOp(name, (2,), quietly(numpy), result, in_c, as_pullback(gradient)))


SOLVE = registered(
    ArrayOp(
        "solve",
        (2, 2),
        quietly(np.linalg.solve),
        _solution_core,
        _solve_in_c,
        as_pullback(_solve_gradient),
        _solve_in_lanes,
    )
)
INV = _of_one_matrix("inv", np.linalg.inv, lambda g, x, a: [-x.H @ g @ x.H], augmented=True, error=_SINGULAR)
CHOLESKY = _of_one_matrix("cholesky", np.linalg.cholesky, _cholesky_gradient, error=_INDEFINITE)
DET = _of_one_matrix("det", np.linalg.det, _det_gradient, shape=())
SLOGDET = _of_one_matrix(
    "slogdet", lambda a: packed_arrays(np.linalg.slogdet(a), a), _slogdet_gradient, shape=(2,)
)
COFACTORS = _of_one_matrix("cofactors", _cofactors_on_host, _cofactors_gradient, augmented=True)
