"""The operations that run in generated C: solving, inverting, determinants and Cholesky."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Call, Core, InC, Option, Routine, registered
from lazytensor.graph.dtypes import Array
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import broadcast_shapes, is_static, with_rank
from lazytensor.graph.terms import Term, f
from lazytensor.linalg.blocked import blocked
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
    triangle,
)
from lazytensor.linalg.operands import (
    check_dtype,
    check_operand,
    interleaved,
    packed_arrays,
    quietly,
    sides,
    unpacked,
)
from lazytensor.linalg.spectra import singular_triplets
from lazytensor.numpy.views import merged_size, moved
from lazytensor.transforms.products import product_of_others

_LARGEST_AS_REAL = 48  # beyond this side, doing twice the arithmetic costs more than a host step
_LARGEST_BY_ROWS = 48  # and beyond this one, so does elimination that is not blocked
_COLUMNS_AT_ONCE = 128
_SINGULAR = (LinAlgError, "Singular matrix")
_INDEFINITE = (LinAlgError, "Matrix is not positive definite")


def solved(a: Term, b: Term) -> Term:
    """The `x` of `a @ x = b`."""
    return _in_parts(solved, a, b) if _fits_as_real(a) else _solution(SOLVE, a, b)


def solved_triangular(a: Term, b: Term, *, lower: bool, unit: bool = False) -> Term:
    """The `x` of `a @ x = b`, from one triangle of `a`, whose diagonal counts as ones if it is `unit`."""
    if not a.is_complex or 0 in (*a.sides, b.shape[-1]):
        return _solution(SOLVE_TRIANGULAR, a, b, lower=lower, unit=unit)
    # The real form of a complex triangle is a triangle only if the diagonal is real.
    rest = triangle(a, lower=lower, strict=True)
    if not unit:
        pivots = diagonal_of(a).column
        pivots = pivots.required(f.not_equal(pivots, 0), *_SINGULAR)
        rest, b = rest / pivots, b / pivots
    return _in_parts(functools.partial(solved_triangular, lower=lower, unit=True), rest, b)


def _in_parts(solver: Callable[[Term, Term], Term], a: Term, b: Term) -> Term:
    x = solver(_as_real(a), interleaved(b.real.T, b.imag.T).T)
    return f.complex(x[::2, :], x[1::2, :])


def _solution(op: ArrayOp, a: Term, b: Term, **options: Option) -> Term:
    """Along the axes where one matrix serves many `b`, those become more columns."""
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rank = len(batch) + 2
    a_shape, b_shape = with_rank(a.shape, rank), with_rank(b.shape, rank)
    shared = [axis for axis in range(rank - 2) if a_shape[axis] == 1 and b_shape[axis] != 1]
    merged = [b_shape[axis] for axis in (*shared, rank - 1) if b_shape[axis] != 1]
    if not shared or (len(merged) > 1 and not is_static(merged)):
        return called(op, a, b, **options)
    places = range(rank - 1 - len(shared), rank - 1)
    wide = moved(build.reshape(b.node, b_shape), shared, places)
    matrix = build.reshape(a.node, tuple(size for axis, size in enumerate(a_shape) if axis not in shared))
    x = called(op, Term(matrix), Term(wide).reshaped(len(shared) + 1, merged_size(merged)), **options)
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
    return a.is_complex and 0 < a.sides[0] <= _LARGEST_AS_REAL


def _as_real(a: Term) -> Term:
    """The real matrix that acts as `a` does, on real and imaginary parts in turn."""
    return interleaved(interleaved(a.real, -a.imag).T, interleaved(a.imag, a.real).T).T


def _in_c(function: str, n: int, beside: int, error: Any = None) -> InC | None:
    """A function that works on rows of doubles, which hold the matrix and `beside` more columns."""
    if not n:
        return None
    nanoseconds = 20 * n + n * n * (n + 3 * beside) // 10
    return InC(function, (n,), 8 * n * (n + beside + 3), nanoseconds, error, outrun=n > _LARGEST_BY_ROWS)


def _solve_in_c(a: Core, b: Core) -> InC | None:
    n, columns = sides(b)
    block = min(columns, _COLUMNS_AT_ONCE)
    once = _in_c("solve", n, block, _SINGULAR)
    if once is None or not columns:
        return None
    return once._replace(numbers=(n, columns, block), nanoseconds=once.nanoseconds * columns // block)


def _substitution_in_c(a: Core, b: Core, *, lower: bool, unit: bool) -> InC | None:
    n, columns = sides(b)
    if not (n and columns):
        return None
    block = min(columns, _COLUMNS_AT_ONCE)
    numbers = (n, columns, block, int(lower), int(unit))
    return InC("solve_triangular", numbers, 8 * n * block, 5 * n + n * n * (columns + 8) // 16, _SINGULAR)


def _substitution_on_host(a: Array, b: Array, *, lower: bool, unit: bool) -> Array:
    n, x = a.shape[-1], b.astype(np.promote_types(b.dtype, np.float64))
    if not unit and (np.diagonal(a, 0, -2, -1) == 0).any():
        raise LinAlgError(_SINGULAR[1])
    for i in range(n) if lower else reversed(range(n)):
        row, found = slice(i, i + 1), slice(i) if lower else slice(i + 1, n)
        x[..., row, :] -= a[..., row, found] @ x[..., found, :]
        if not unit:
            x[..., row, :] /= a[..., row, row]
    return x.astype(b.dtype, copy=False)


def _substitution_gradient(g: Term, x: Term, a: Term, b: Term, *, lower: bool, unit: bool) -> list[Term]:
    by_b = solved_triangular(a.H, g, lower=not lower, unit=unit)
    return [triangle(-by_b @ x.H, lower=lower, strict=unit), by_b]


def _solution_core(a: Core, b: Core, **options: bool) -> Core:
    check_operand(a, square=True)
    n = a.shape[0]
    check_dtype(b, a.dtype)
    if len(b.shape) != 2 or b.shape[0] != n:
        raise ValueError(f"{user_line()}: solve: a matrix of shape {a.shape} needs {n} rows, not {b.shape}")
    return b


def _solve_gradient(g: Term, x: Term, a: Term, b: Term) -> list[Term]:
    by_b = solved(a.H, g)
    return [-by_b @ x.H, by_b]


def _solve_in_lanes(call: Call, operands: Sequence[Node], batched: Sequence[bool]) -> Node | None:
    a, b = map(Term, operands)
    return None if batched[0] else _solution(call.function, a, b, **dict(call.options)).node


def _cholesky_gradient(g: Term, root: Term, a: Term) -> list[Term]:
    by_half = solved_triangular(root.H, half_lower(root.H @ g), lower=False)
    by_whole = solved_triangular(root.H, by_half.H, lower=False)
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
        check_operand(a, square=True)
        return a if shape is None else Core(shape, a.dtype)

    def in_c(a: Core) -> InC | None:
        n, _ = sides(a)
        return _in_c(name, n, n if augmented else 0, error)

    def as_routine(count: int, a: Core) -> Routine | None:
        return None if name == "cofactors" else blocked(name, a, sides(a)[0] * augmented, error)

    return registered(
        ArrayOp(name, (2,), quietly(numpy), result, in_c, as_pullback(gradient), as_routine=as_routine)
    )


SOLVE = registered(
    ArrayOp(
        "solve",
        (2, 2),
        quietly(np.linalg.solve),
        _solution_core,
        _solve_in_c,
        as_pullback(_solve_gradient),
        _solve_in_lanes,
        as_routine=lambda count, a, b: blocked("solve", a, sides(b)[1], _SINGULAR),
    )
)
SOLVE_TRIANGULAR = registered(
    ArrayOp(
        "solve_triangular",
        (2, 2),
        quietly(_substitution_on_host),
        _solution_core,
        _substitution_in_c,
        as_pullback(_substitution_gradient),
        _solve_in_lanes,
        as_routine=lambda count, a, b, **form: blocked("solve_triangular", a, sides(b)[1], _SINGULAR, **form),
    )
)
INV = _of_one_matrix("inv", np.linalg.inv, lambda g, x, a: [-x.H @ g @ x.H], augmented=True, error=_SINGULAR)
CHOLESKY = _of_one_matrix("cholesky", np.linalg.cholesky, _cholesky_gradient, error=_INDEFINITE)
DET = _of_one_matrix("det", np.linalg.det, _det_gradient, shape=())
SLOGDET = _of_one_matrix(
    "slogdet", lambda a: packed_arrays(np.linalg.slogdet(a), a), _slogdet_gradient, shape=(2,)
)
COFACTORS = _of_one_matrix("cofactors", _cofactors_on_host, _cofactors_gradient, augmented=True)
