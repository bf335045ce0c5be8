"""The Hermitian eigendecomposition and the singular value decomposition, which LAPACK does as host steps."""

from typing import Literal, NoReturn

import numpy as np

from lazytensor.errors import LazyTensorError
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Core, registered
from lazytensor.graph.dtypes import Array
from lazytensor.graph.nodes import Call, Node
from lazytensor.linalg.formulas import (
    Value,
    applied,
    as_pullback,
    called,
    divided,
    eye,
    half_lower,
    off_diagonal,
    on_diagonal,
    over_gaps,
    where,
)
from lazytensor.linalg.operands import check_option, packed_arrays, packed_core, quietly, sides, unpacked

# The share of a gradient that may turn the vectors' phases and still pass for rounding error.
_PHASE_TOLERANCE = 1e-3


def eigenpairs(a: Value, triangle: str) -> tuple[Value, Value]:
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


def _eigh_gradient(g: Value, result: Value, a: Value, *, triangle: str, vectors: bool) -> list[Value]:
    n, _ = a.sides
    if vectors:
        (w, v), (by_w, by_v) = (unpacked(x, [(n,), (n, n)]) for x in (result, g))
        turns = v.H @ by_v
        by_whole = v @ (on_diagonal(by_w.real) + over_gaps((turns - turns.H) * 0.5, w.real)) @ v.H
        by_whole = _unless_phases_matter(by_whole, [turns])
    else:
        _, v = eigenpairs(a, triangle)
        by_whole = (v * g.real.row) @ v.H
    by_lower = half_lower(by_whole + by_whole.H)
    return [by_lower if triangle == "L" else by_lower.H]


def _unless_phases_matter(gradient: Value, turns: list[Value]) -> Value:
    """`gradient`, or an error at run time if the function changes with the phases of complex vectors."""
    if not gradient.is_complex:
        return gradient
    turned = abs(sum(turns[1:], turns[0]).diagonal.imag).row.reduced("add", -1)
    scale = sum(map(abs, turns[1:]), abs(turns[0])).reduced("add", -2, -1)
    holds = applied("logical_not", turned > scale * _PHASE_TOLERANCE)
    message = (
        "complex eigenvectors and singular vectors have arbitrary phases, so a function that depends on "
        "those has no gradient. Use what does not, such as abs(v) or v @ v.conj().T"
    )
    return Value(build.require(gradient.node, holds.node, LazyTensorError, message))


def singular_values(a: Value) -> Value:
    return called(SVD, a, mode="values").real


def singular_triplets(a: Value, mode: str = "reduced") -> tuple[Value, Value, Value]:
    u, s, vh = unpacked(called(SVD, a, mode=mode), _svd_shapes(*a.sides, mode))
    return u, s.real, vh


def _svd_shapes(m: int, n: int, mode: str) -> list[tuple[int, ...]]:
    check_option("mode", mode, "values", "reduced", "full")
    k = min(m, n)
    return (
        [(k,)]
        if mode == "values"
        else [(m, k), (k,), (k, n)]
        if mode == "reduced"
        else [(m, m), (k,), (n, n)]
    )


def _svd_on_host(a: Array, *, mode: str) -> Array:
    if mode == "values":
        return np.linalg.svdvals(a).astype(a.dtype, copy=False)
    return packed_arrays(np.linalg.svd(a, full_matrices=mode == "full"), a)


def _by_singular_values(g: Value, u: Value, s: Value, vh: Value) -> Value:
    """The gradient through the singular values alone. Like `abs`, each has slope 0 at 0."""
    return (u * where(applied("equal", s, 0), 0, g.real).row) @ vh


def _svd_gradient(g: Value, result: Value, a: Value, *, mode: str) -> list[Value]:
    if mode == "values":
        return [_by_singular_values(g, *singular_triplets(a))]
    m, n = a.sides
    k = min(m, n)
    (u, s, vh), (by_u, by_s, by_vh) = (unpacked(x, _svd_shapes(m, n, mode)) for x in (result, g))
    (u, by_u), (v, by_v), s = leading_columns(u, by_u, k), leading_columns(vh.H, by_vh.H, k), s.real
    left, right = u.H @ by_u, v.H @ by_v
    together, apart = left + right, left - right
    twist = apart - apart.H if a.is_complex else off_diagonal(apart - apart.H)
    sums = s.row + s.column if a.is_complex else where(eye(k), 1, s.row + s.column)
    inner = (over_gaps(together - together.H, s) + divided(twist, sums)) * 0.5
    gradient = u @ inner @ v.H + _by_singular_values(by_s, u, s, v.H)
    if m > k:
        gradient += divided(by_u - u @ left, s.row) @ v.H
    if n > k:
        gradient += u @ divided(by_v - v @ right, s.row).H
    return [_unless_phases_matter(gradient, [left, right])]


def leading_columns(basis: Value, g: Value, count: int) -> tuple[Value, Value]:
    """The first columns of an orthonormal basis, and their gradient. The rest turn to stay orthogonal."""
    if basis.shape[-1] == count:
        return basis, g
    return basis[:count], g[:count] - basis[count:] @ (g[count:].H @ basis[:count])


_WITHOUT_GRADIENT = {
    "svd": "the extra vectors of svd(full_matrices=True) are arbitrary, and have no gradient. "
    "Pass full_matrices=False",
    "qr": "the extra columns of qr(mode='complete') are arbitrary, and have no gradient. Pass mode='reduced'",
}


def completed(basis: Value, determined: int, source: str) -> Value:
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
    ArrayOp("eigh", (2,), quietly(_eigh_on_host), _eigh_core, pullback=as_pullback(_eigh_gradient))
)
SVD = registered(
    ArrayOp(
        "svd",
        (2,),
        quietly(_svd_on_host),
        lambda a, mode: packed_core(_svd_shapes(*sides(a), mode), a.dtype),
        pullback=as_pullback(_svd_gradient),
    )
)
ARBITRARY_BASIS = registered(
    ArrayOp(
        "arbitrary_basis", (2,), lambda basis, source: basis.copy(), _basis_core, pullback=_refuse_gradient
    )
)
