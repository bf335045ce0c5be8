"""Eigenvalues in the lanes of vectors, against LAPACK's."""

import numpy as np
import pytest
from numpy import linalg as la

import lazytensor as lt
from tests.linalg.matrices import agree, drawn

eigvalsh = lt.jit(la.eigvalsh)


@pytest.mark.parametrize("dtype", ["f8", pytest.param("f4", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("count", "n"), [(3, 1), (9, 2), (1001, 3), (1, 5), (1, 6), (20, 8), (20, 19), (20, 20)]
)
def test_either_triangle(count, n, dtype):
    tolerance = 1e-14 if dtype == "f8" else 2e-7
    agree(lambda a: (la.eigvalsh(a), la.eigvalsh(a, "U")), drawn((count, n, n), dtype), tolerance=tolerance)


def test_hard_matrices():
    a = drawn((3, 3))
    scaled = [a * scale for scale in (0, 1e-310, 1e-200, 1e200, 5e307)]
    stack = np.array([*scaled, np.ones((3, 3)), np.eye(3), 1 - np.eye(3), np.eye(3) + 1e-9 * a])
    for got, wanted in zip(eigvalsh(stack), la.eigvalsh(stack), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=2e-15 * abs(wanted).max() + 2e-323)


def test_a_matrix_does_not_depend_on_its_neighbours():
    stack = drawn((16, 4, 4))
    np.testing.assert_array_equal(eigvalsh(stack)[5], eigvalsh(stack[5]))


def test_what_is_not_finite():
    a = drawn((2, 3, 3))
    a[0, 1, 1], a[1, 0, 2] = np.inf, np.nan
    np.testing.assert_allclose(eigvalsh(a), [[np.nan] * 3, la.eigvalsh(a[1])])
    with pytest.raises(la.LinAlgError, match="did not converge"):
        eigvalsh(a.mT)
