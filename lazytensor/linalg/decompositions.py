"""Factorisations of matrices."""

from typing import Any, NamedTuple

from lazytensor import numpy as namespace
from lazytensor.graph.terms import Term
from lazytensor.linalg.compression import any_singular_values
from lazytensor.linalg.elimination import lower_root
from lazytensor.linalg.factorisations import EIG, general_eigenpairs, qr_factors
from lazytensor.linalg.formulas import called
from lazytensor.linalg.operands import matrices
from lazytensor.linalg.spectra import EIGH, completed, eigenpairs, singular_triplets
from lazytensor.tensor.tensor import Tensor, node_of


class EigResult(NamedTuple):
    """Column `i` of the vectors belongs to value `i`."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class EighResult(NamedTuple):
    """The values ascend, and column `i` of the vectors belongs to value `i`."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    """The matrix is `Q @ R`."""

    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    """The matrix is `U * S @ Vh`, without the extra vectors of `full_matrices`."""

    U: Tensor
    S: Tensor
    Vh: Tensor


def _tensors(*values: Term) -> list[Tensor]:
    return [Tensor(x.node) for x in values]


def cholesky(a: Any, /, *, upper: bool = False) -> Tensor:
    """The triangular root of a positive definite matrix, of which only that triangle is read."""
    x = matrices(a, square=True)
    return Tensor((lower_root(x.T).T if upper else lower_root(x)).node)


def qr(a: Any, mode: str = "reduced") -> Any:
    """Orthonormal columns and an upper triangle. `mode` is "reduced", "complete", "r" or "raw"."""
    x = matrices(a)
    factors = qr_factors(x, mode)
    if mode == "complete":
        factors[0] = completed(factors[0], x.sides[1], "qr")
    results = _tensors(*factors)
    return results[0] if mode == "r" else tuple(results) if mode == "raw" else QRResult(*results)


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    """The eigenvalues and eigenvectors of a Hermitian matrix, from its lower or upper ("U") triangle."""
    return EighResult(*_tensors(*eigenpairs(matrices(a, square=True), UPLO.upper())))


def eigvalsh(a: Any, UPLO: str = "L") -> Tensor:
    """The ascending eigenvalues of a Hermitian matrix, from its lower or upper ("U") triangle."""
    return Tensor(called(EIGH, matrices(a, square=True), triangle=UPLO.upper(), vectors=False).real.node)


def eig(a: Any) -> EigResult:
    """The eigenvalues and right eigenvectors. They are complex, whatever their values."""
    return EigResult(*_tensors(*general_eigenpairs(matrices(a, square=True))))


def eigvals(a: Any) -> Tensor:
    """The eigenvalues. They are complex, whatever their values."""
    return Tensor(called(EIG, matrices(a, square=True), vectors=False).node)


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """The singular value decomposition, or without `compute_uv` just the values, which descend."""
    if hermitian:
        return _hermitian_svd(a) if compute_uv else namespace.flip(namespace.sort(abs(eigvalsh(a))), -1)
    if not compute_uv:
        return svdvals(a)
    x = matrices(a)
    u, s, vh = singular_triplets(x, "full" if full_matrices else "reduced")
    if full_matrices:
        u, vh = (completed(basis, min(x.sides), "svd") for basis in (u, vh))
    return SVDResult(*_tensors(u, s, vh))


def _hermitian_svd(a: Any) -> SVDResult:
    values, vectors = eigh(a)
    order = namespace.flip(namespace.argsort(abs(values)), -1)
    values = namespace.take_along_axis(values, order, axis=-1)
    u = namespace.take_along_axis(vectors, order[..., None, :], axis=-1)
    v = namespace.where(values[..., None, :] < 0, -u, u)
    return SVDResult(u, abs(values), Tensor(Term(node_of(v)).H.node))


def svdvals(x: Any, /) -> Tensor:
    """The singular values, which descend."""
    return Tensor(any_singular_values(matrices(x)).node)
