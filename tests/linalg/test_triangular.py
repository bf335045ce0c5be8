"""Triangular solves, against NumPy's general one."""

import numpy as np
import pytest
from numpy import linalg as la

import lazytensor as lt
from lazytensor.graph.terms import Term
from lazytensor.linalg.elimination import solved_triangular
from lazytensor.tensor.tensor import Tensor, node_of
from tests.linalg.matrices import drawn

FORMS = [(lower, unit) for lower in (True, False) for unit in (True, False)]


def substituted(a, b, lower=True, unit=False):
    return Tensor(solved_triangular(Term(node_of(a)), Term(node_of(b)), lower=lower, unit=unit).node)


def what_is_read(a, lower, unit):
    a = np.tril(a) if lower else np.triu(a)
    return np.where(np.eye(a.shape[-1], dtype=bool), 1, a) if unit else a


def tame(n, dtype, batch=()):
    return drawn((*batch, n, n), dtype) / n + 2 * np.eye(n, dtype=dtype)


@pytest.mark.parametrize("backend", ["c", "numpy"])
@pytest.mark.parametrize(
    ("n", "columns", "dtype"),
    [(1, 1, "f8"), (5, 3, "f4"), (7, 130, "f8"), (4, 2, "c16"), (70, 1, "f8"), (131, 37, "f8"), (3, 0, "c8")],
)
def test_only_the_triangle_is_read(n, columns, dtype, backend, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    a, b = tame(n, dtype, (2,)), drawn((2, n, columns), dtype, 1)
    spoilt = [np.where(what_is_read(a, *form) == a, a, np.nan) for form in FORMS]
    found = lt.jit(lambda each, b: [substituted(a, b, *form) for a, form in zip(each, FORMS, strict=True)])
    for got, form in zip(found(spoilt, b), FORMS, strict=True):
        wanted = la.solve(what_is_read(a, *form), b)
        np.testing.assert_allclose(got, wanted, atol=200 * np.finfo(dtype).eps, rtol=0, strict=True)


@pytest.mark.parametrize(("n", "dtype"), [(3, "f8"), (3, "c16"), (90, "f8")])
def test_a_zero_on_the_diagonal_raises(n, dtype):
    a = tame(n, dtype)
    a[n // 2, n // 2] = 0
    with pytest.raises(la.LinAlgError, match="Singular"):
        lt.jit(substituted)(a, a)


@pytest.mark.parametrize(
    ("lower", "unit", "dtype"), [(True, False, "c16"), (False, False, "f8"), (True, True, "f8")]
)
def test_gradients_in_lanes(lower, unit, dtype):
    def gradient(solver):
        def loss(a, b):
            return (abs(lt.vmap(lambda b: solver(a, b))(b)) ** 2).sum()

        return lt.jit(lt.grad(loss, argnums=(0, 1)))(tame(4, dtype), drawn((3, 4, 2), dtype, 1))

    ours = gradient(lambda a, b: substituted(a, b, lower, unit))
    for got, wanted in zip(
        ours, gradient(lambda a, b: la.solve(what_is_read(a, lower, unit), b)), strict=True
    ):
        np.testing.assert_allclose(got, wanted, atol=1e-12)
