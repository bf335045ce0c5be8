"""A matrix with one side of run-time size, as a square one of fixed size in an orthonormal basis."""

import functools

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.array_ops import ARRAY_OPS, ArrayOp, Core, registered
from lazytensor.graph.dtypes import FLOAT64, Array
from lazytensor.graph.shapes import RunTimeSize, has_run_time_size, known
from lazytensor.graph.terms import Term, f
from lazytensor.linalg.formulas import as_pullback, called
from lazytensor.linalg.operands import check_operand, quietly
from lazytensor.linalg.spectra import singular_values


def compressed(a: Term) -> tuple[Term | None, Term, Term | None]:
    """`left`, `core` and `right`, such that `a` is `left @ core @ right.H`. None is the identity."""
    if isinstance(a.shape[-2], RunTimeSize):
        left = called(COLUMN_BASIS, a)
        return left, product(left.H, a), None
    if isinstance(a.shape[-1], RunTimeSize):
        right = called(COLUMN_BASIS, a.H)
        return None, product(a, right), right
    return None, a, None


def product(*factors: Term | None) -> Term:
    return Term(functools.reduce(build.matmul, [x.node for x in factors if x]))


def noise_of(a: Term) -> Term:
    """The share of the largest singular value that NumPy takes for rounding error."""
    epsilon = float(np.finfo(a.dtype).eps)
    if not has_run_time_size(a.shape[-2:]):
        return Term(build.constant(max(a.sides) * epsilon, FLOAT64))
    return f.maximum(*[Term(build.size_of(side)) for side in a.shape[-2:]]).cast(FLOAT64) * epsilon


def any_singular_values(a: Term) -> Term:
    core = compressed(a)[1]
    if core is a:
        return singular_values(a)
    count = build.run_time_size(build.apply("minimum", *map(build.size_of, a.shape[-2:])))
    return Term(build.resize(singular_values(core).node, (*a.shape[:-2], count)))


def _basis_core(a: Core) -> Core:
    check_operand(a)
    known(a.shape[1:])
    return a


def _basis_on_host(a: Array) -> Array:
    """Where there are fewer rows than columns, the last columns are zeros."""
    basis = np.zeros(a.shape, a.dtype)
    basis[..., : min(a.shape[-2:])] = np.linalg.qr(a).Q
    return basis


def _basis_gradient(g: Term, basis: Term, a: Term) -> list[Term | None]:
    """Only the span matters to its users, so the basis does not turn within that."""
    inverse = called(ARRAY_OPS["pinv"], basis.H @ a, noise_of(a))
    return [(g - basis @ (basis.H @ g)) @ inverse.H]


COLUMN_BASIS = registered(
    ArrayOp("column_basis", (2,), quietly(_basis_on_host), _basis_core, pullback=as_pullback(_basis_gradient))
)
