"""The blocked factorisations, against NumPy's."""

import numpy as np
import pytest
from numpy import linalg as la

import lazytensor as lt
from tests.linalg.matrices import agree, drawn, positive

slow = pytest.mark.slow


def everything(a, b, p):
    spoilt = np.where(np.tri(p.shape[-1], dtype=bool), p, np.nan)
    roots = la.cholesky(spoilt), la.cholesky(spoilt.mT, upper=True)
    return la.solve(a, b), la.solve(a.mT, b[..., ::-2]), la.inv(a), la.det(a), tuple(la.slogdet(a)), roots


@pytest.mark.parametrize(
    ("batch", "n", "columns", "dtype"),
    [
        ((), 33, 1, "f8"),
        ((2, 3), 41, 50, "f8"),
        ((), 300, 101, "f8"),
        *[pytest.param((3,), n, 9, "f8", marks=slow) for n in (32, 40, 64, 65, 129)],
        *[pytest.param((), n, 17, "f4", marks=slow) for n in (33, 150)],
        *[pytest.param((2,), n, 3, "c16", marks=slow) for n in (17, 48, 49)],
        *[pytest.param((), n, 2, "f8", marks=slow) for n in (1536, 1537)],
    ],
)
def test_values(batch, n, columns, dtype):
    a = drawn((*batch, n, n), dtype) / (n / np.e) ** 0.5  # whose determinant is near 1
    agree(
        everything,
        a,
        drawn((*batch, n, columns), dtype, 1),
        positive(n, dtype, batch),
        tolerance=2e-7 if dtype == "f4" else 1e-9,
    )


@pytest.mark.parametrize(("first", "second"), [(0, 1), (3, 69), (40, 17)])
def test_equal_rows_are_singular(first, second):
    a = drawn((70, 70))
    a[first] = a[second]
    assert lt.jit(lambda a: (la.det(a), *la.slogdet(a)))(a) == (0, 0, -np.inf)
    with pytest.raises(la.LinAlgError, match="Singular"):
        lt.jit(la.inv)(a)


def test_nan_passes_through_only_its_own_matrix():
    a = positive(35, batch=(2,))
    a[0, 20, 3] = np.nan
    for function in (la.inv, la.cholesky, la.det):
        found = lt.jit(function)(a)
        assert np.isnan(found[0]).any()
        np.testing.assert_allclose(found[1], function(a[1]), rtol=1e-10, atol=1e-13)


def test_the_determinant_overflows_only_at_the_end():
    np.testing.assert_allclose(lt.jit(la.det)(np.diag([1e300] * 20 + [1e-300] * 20 + [-3])), -3, rtol=1e-13)


def test_threads_change_no_bit(monkeypatch):
    a, found = drawn((260, 260)), []
    for threads in ("1", "2"):
        monkeypatch.setenv("LAZYTENSOR_NUM_THREADS", threads)
        found.append(lt.jit(lambda a: la.inv(a))(a))
    np.testing.assert_array_equal(*found)


def test_in_a_loop():
    def iterated(a, x):
        return lt.fori_loop(0, 3, lambda i, x: la.solve(a + i * np.eye(40), x), x)

    a, x = drawn((40, 40)), drawn((40,))
    wanted = la.solve(a + 2 * np.eye(40), la.solve(a + np.eye(40), la.solve(a, x)))
    np.testing.assert_allclose(lt.jit(iterated)(a, x), wanted, rtol=1e-9)


def test_gradients():
    p, y = positive(45), drawn((45,))
    found = lt.jit(
        lt.grad(lambda p: y @ la.solve(p, y) + 2 * np.log(np.diag(la.cholesky((p + p.T) / 2))).sum())
    )(p)
    np.testing.assert_allclose(found, la.inv(p) - np.outer(la.solve(p, y), la.solve(p, y)), atol=1e-12)
