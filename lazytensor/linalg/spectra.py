"""The Hermitian eigendecomposition and the singular value decomposition: mostly LAPACK's host steps."""

import math
from typing import Literal, NoReturn

import numpy as np

from lazytensor.errors import LazyTensorError
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Call, Core, Routine, registered
from lazytensor.graph.dtypes import BOOL, FLOAT64, Array
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Node
from lazytensor.graph.size_classes import round_up
from lazytensor.graph.structure import are_equal
from lazytensor.graph.terms import Term, f
from lazytensor.linalg.formulas import (
    as_pullback,
    called,
    diagonal_of,
    eye,
    half_lower,
    joined,
    off_diagonal,
    on_diagonal,
)
from lazytensor.linalg.operands import check_option, packed_arrays, packed_core, quietly, sides, unpacked
from lazytensor.linalg.support import support
from lazytensor.linalg.ties import Ties, are_needed, are_zero, reaches, to_first_order, without_repeated
from lazytensor.runtime import target

# The share of a gradient that may turn the vectors' phases and still pass for rounding error.
_PHASE_TOLERANCE = 1e-3


def eigenpairs(a: Term, triangle: str) -> tuple[Term, Term]:
    n, _ = a.sides
    values, vectors = unpacked(called(EIGH, a, triangle=triangle, vectors=True), [(n,), (n, n)])
    return values.real, vectors


def _eigh_core(a: Core, *, triangle: str, vectors: bool) -> Core:
    n, _ = sides(a, square=True)
    check_option("UPLO", triangle, "L", "U")
    check_option("vectors", vectors, True, False)
    return Core((n + n * n * vectors,), a.dtype)


def _eigh_on_host(a: Array, *, triangle: str, vectors: bool) -> Array:
    uplo: Literal["L", "U"] = "L" if triangle == "L" else "U"
    if vectors:
        return packed_arrays(np.linalg.eigh(a, uplo), a)
    return np.linalg.eigvalsh(a, uplo).astype(a.dtype, copy=False)


def _eigenvalues_in_lanes(count: int, a: Core, *, triangle: str, vectors: bool) -> Routine | None:
    """Vectors stay with LAPACK, whose signs no other algorithm would give."""
    n, lanes = sides(a)[0], target.host().vector_bytes // 8
    if vectors or a.dtype.kind != "f" or not 0 < n <= 3 + 2 * min(count, lanes):
        return None
    return Routine(
        "eigenvalues",
        (("element", "double" if a.dtype == FLOAT64 else "float"),),
        FLOAT64,
        numbers=(n, triangle == "L"),
        nanoseconds=n * n * (60 + 3 * n) // lanes,
        worker_bytes=round_up(8 * n * n * lanes, 64),
        error=(np.linalg.LinAlgError, "Eigenvalues did not converge"),
        lanes=lanes,
    )


def checked_eigenvectors(call: Call, derivative: Node) -> Node:
    g, n = Term(derivative), int(call.operands[0].shape[-1])
    if not (dict(call.options)["vectors"] and reaches(g, n)):
        return derivative
    values = Term(call)[:n]
    none = Term(build.full(values.shape, False, BOOL))
    are_read = ~none if _reads_a_twin(call, derivative) else support(g)[:n]
    return without_repeated(
        g, values, are_read, none, lambda marks: joined([none, _in_columns(marks, n, n)], -1)
    ).node


def _reads_a_twin(call: Call, derivative: Node) -> bool:
    """Whether the function may take the values from a second call, as from `eigvalsh` beside `eigh`."""
    return any(
        isinstance(node, Call)
        and node is not call
        and node.function.name.startswith(("eig", "svd"))
        and are_equal(node.operands[0], call.operands[0])
        for node in topological_order([derivative], call.operands)
    )


def _in_columns(marks: Term, rows: int, columns: int, transposed: bool = False) -> Term:
    """A packed matrix with each mark all down its column. Any further columns depend on all of those."""
    extra = build.broadcast(
        marks.reduced("logical_or", -1).node, (*marks.shape[:-1], columns - int(marks.shape[-1]))
    )
    matrix = Term(
        build.broadcast(joined([marks, Term(extra)], -1).row.node, (*marks.shape[:-1], rows, columns))
    )
    return (matrix.T if transposed else matrix).reshaped(2, rows * columns)


def _checked_singular_vectors(call: Call, derivative: Node) -> Node:
    g, a, mode = Term(derivative), Term(call.operands[0]), str(dict(call.options)["mode"])
    shapes, k = _svd_shapes(*a.sides, mode), min(a.sides)
    start = math.prod(shapes[0])
    if mode == "values" or not k or not (reaches(g, 0, start) or reaches(g, start + k)):
        return derivative
    values = Term(call)[start : start + k].real
    none = Term(build.full(values.shape, False, BOOL))
    (m, columns), _, (rows, n) = shapes

    def layout(marks: Term) -> Term:
        return joined(
            [_in_columns(marks, m, columns), none, _in_columns(marks, n, rows, transposed=True)], -1
        )

    are_read = ~none if _reads_a_twin(call, derivative) else support(g)[start : start + k]
    # A singular value of zero is tied with its own negative.
    return without_repeated(g, values, are_read, are_zero(values), layout).node


def _eigh_gradient(g: Term, result: Term, a: Term, *, triangle: str, vectors: bool) -> list[Term]:
    n, _ = a.sides
    w, v = unpacked(result, [(n,), (n, n)]) if vectors else eigenpairs(a, triangle)
    if reaches(g, n):
        by_w, by_v = unpacked(g, [(n,), (n, n)])
        ties, turns = Ties(w.real, by_v), v.H @ by_v
        by_w = to_first_order(by_w.real, w.real, support(g)[:n])
        inner = on_diagonal(by_w) + ties.over_gaps((turns - turns.H) * 0.5)
        by_whole = _unless_phases_matter(v @ inner @ v.H, [turns])
    else:
        v = f.where(are_needed(w.real, support(g)[:n]).row, v, 0)
        by_whole = (v * to_first_order(g[:n].real, w.real, support(g)[:n]).row) @ v.H
    by_lower = half_lower(by_whole + by_whole.H)
    return [by_lower if triangle == "L" else by_lower.H]


def _unless_phases_matter(gradient: Term, turns: list[Term]) -> Term:
    """`gradient`, or an error at run time if the function changes with the phases of complex vectors."""
    if not gradient.is_complex:
        return gradient
    turned = abs(diagonal_of(sum(turns[1:], turns[0])).imag).row.reduced("add", -1)
    scale = sum(map(abs, turns[1:]), abs(turns[0])).reduced("add", -2, -1)
    holds = f.logical_not(turned > scale * _PHASE_TOLERANCE)
    message = (
        "complex eigenvectors and singular vectors have arbitrary phases, so a function that depends on "
        "those has no gradient. Use what does not, such as abs(v) or v @ v.conj().T"
    )
    return gradient.required(holds, LazyTensorError, message)


def singular_values(a: Term) -> Term:
    return called(SVD, a, mode="values").real


def singular_triplets(a: Term, mode: str = "reduced") -> tuple[Term, Term, Term]:
    u, s, vh = unpacked(called(SVD, a, mode=mode), _svd_shapes(*a.sides, mode))
    return u, s.real, vh


def _svd_shapes(m: int, n: int, mode: str) -> list[tuple[int, ...]]:
    check_option("mode", mode, "values", "reduced", "full")
    k = min(m, n)
    if mode == "values":
        return [(k,)]
    return [(m, k), (k,), (k, n)] if mode == "reduced" else [(m, m), (k,), (n, n)]


def _svd_on_host(a: Array, *, mode: str) -> Array:
    if mode == "values":
        return np.linalg.svdvals(a).astype(a.dtype, copy=False)
    return packed_arrays(np.linalg.svd(a, full_matrices=mode == "full"), a)


def _by_singular_values(g: Term, are_read: Term, u: Term, s: Term, vh: Term) -> Term:
    """The gradient through the singular values alone."""
    shared = to_first_order(_off_corner(g.real, s), s, are_read)
    needed = are_needed(s, are_read)
    return (f.where(needed.row, u, 0) * shared.row) @ f.where(needed.column, vh, 0)


def _off_corner(by_values: Term, values: Term) -> Term:
    """Like `abs`, a singular value has slope 0 at 0. A `where` would hide that it is read."""
    return f.absorb(by_values, f.not_equal(values, 0).cast(values.dtype))


def _svd_gradient(g: Term, result: Term, a: Term, *, mode: str) -> list[Term]:
    if mode == "values":
        return [_by_singular_values(g, support(g), *singular_triplets(a))]
    m, n = a.sides
    k = min(m, n)
    (u, s, vh), (by_u, by_s, by_vh) = (unpacked(x, _svd_shapes(m, n, mode)) for x in (result, g))
    start = math.prod(u.sides)
    are_read = support(g)[start : start + k]
    if not k or not (reaches(g, 0, start) or reaches(g, start + k)):
        return [_by_singular_values(by_s, are_read, u[:k], s.real, vh[:k, :])]
    (u, by_u), (v, by_v), s = leading_columns(u, by_u, k), leading_columns(vh.H, by_vh.H, k), s.real
    ties, left, right = Ties(s, by_u, by_v), u.H @ by_u, v.H @ by_v
    together, apart = left + right, left - right
    twist = apart - apart.H if a.is_complex else off_diagonal(apart - apart.H)
    sums = s.row + s.column if a.is_complex else f.where(eye(k), 1, s.row + s.column)
    inner = (ties.over_gaps(together - together.H) + ties.divided(twist, sums)) * 0.5
    by_s = to_first_order(_off_corner(by_s.real, s), s, are_read)
    gradient = u @ (inner + on_diagonal(by_s)) @ v.H
    if m > k:
        gradient += ties.divided(by_u - u @ left, s.row) @ v.H
    if n > k:
        gradient += u @ ties.divided(by_v - v @ right, s.row).H
    return [_unless_phases_matter(gradient, [left, right])]


def leading_columns(basis: Term, g: Term, count: int) -> tuple[Term, Term]:
    """The first columns of an orthonormal basis, and their gradient. The rest turn to stay orthogonal."""
    if basis.shape[-1] == count:
        return basis, g
    return basis[:count], g[:count] - basis[count:] @ (g[count:].H @ basis[:count])


_WITHOUT_GRADIENT = {
    "svd": "the extra vectors of svd(full_matrices=True) are arbitrary, and have no gradient. "
    "Pass full_matrices=False",
    "qr": "the extra columns of qr(mode='complete') are arbitrary, and have no gradient. Pass mode='reduced'",
}


def completed(basis: Term, determined: int, source: str) -> Term:
    """A square basis, of which the matrix fixes only some vectors. One more real one is fixed by those."""
    is_unique = basis.sides[0] - determined <= (0 if basis.is_complex else 1)
    return basis if is_unique else called(ARBITRARY_BASIS, basis, source=source)


def _basis_core(basis: Core, *, source: str) -> Core:
    sides(basis, square=True)
    check_option("source", source, *_WITHOUT_GRADIENT)
    return basis


def _refuse_gradient(call: Call, cotangent: Node) -> NoReturn:
    raise LazyTensorError(f"{call.origin}: {_WITHOUT_GRADIENT[str(dict(call.options)['source'])]}")


EIGH = registered(
    ArrayOp(
        "eigh",
        (2,),
        quietly(_eigh_on_host),
        _eigh_core,
        pullback=as_pullback(_eigh_gradient),
        checked=checked_eigenvectors,
        as_routine=_eigenvalues_in_lanes,
    )
)
SVD = registered(
    ArrayOp(
        "svd",
        (2,),
        quietly(_svd_on_host),
        lambda a, mode: packed_core(_svd_shapes(*sides(a), mode), a.dtype),
        pullback=as_pullback(_svd_gradient),
        checked=_checked_singular_vectors,
    )
)
ARBITRARY_BASIS = registered(
    ArrayOp(
        "arbitrary_basis", (2,), lambda basis, source: basis.copy(), _basis_core, pullback=_refuse_gradient
    )
)
