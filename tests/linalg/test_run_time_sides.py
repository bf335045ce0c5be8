"""Least squares on the rows or columns that a mask picks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt

CASES = {
    "lstsq": lambda a, y: np.linalg.lstsq(a, y)[0],
    "lstsq of columns": lambda a, y: np.linalg.lstsq(a.T, a.T @ y)[0],
    "lstsq of deficient rank": lambda a, y: np.linalg.lstsq(a[:, [0, 1, 1]], y)[0],
    "complex lstsq": lambda a, y: abs(np.linalg.lstsq(a + 1j * a[:, ::-1] ** 2, y)[0]),
    "singular values": lambda a, y: np.linalg.lstsq(a, y)[3],
    "pinv": lambda a, y: np.linalg.pinv(a),
    "pinv with a cutoff": lambda a, y: np.linalg.pinv(a * [1, 1, 0.05], 0.2),
    "pinv of columns": lambda a, y: np.linalg.pinv(a.T, rtol=None),
    "rank": lambda a, y: np.linalg.matrix_rank(a) * y,
    "polyfit": lambda a, y: np.polyfit(a[:, 0], y, 1, w=a[:, 1] ** 2),
}
DATA, TURN = np.random.default_rng(0).normal(size=(2, 9, 4))


@pytest.fixture(autouse=True)
def on_c(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


def slope(function, mask):
    return (function(DATA + 1e-6 * TURN, mask) - function(DATA - 1e-6 * TURN, mask)) / 2e-6


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_values_and_gradients(name):
    def fit(data, mask):
        return CASES[name](data[mask, :3], data[mask, 3])

    def total(data, mask):
        return np.sin(fit(data, mask)).sum()

    compiled, gradient = lt.jit(fit), lt.jit(lt.grad(total))
    for count in (2, 3, 7):
        mask = np.arange(9) < count
        assert_allclose(compiled(DATA, mask), fit(DATA, mask), rtol=1e-9, strict=True)
        assert_allclose(np.vdot(gradient(DATA, mask), TURN), slope(total, mask), rtol=1e-5)


def test_second_derivatives():
    gradient = lt.jit(
        lt.grad(lambda data, mask: (np.linalg.lstsq(data[mask, :3], data[mask, 3])[0] ** 2).sum())
    )
    mask = np.arange(9) < 7
    second = lt.grad(lambda data: (gradient(data, mask) * TURN).sum())(DATA)
    assert_allclose(second, slope(gradient, mask), rtol=1e-5, atol=1e-8)


def test_covariance_and_too_few_points():
    def fit(data, mask):
        return np.polyfit(data[mask, 0], data[mask, 1], 1, cov=True)[1]

    compiled = lt.jit(fit)
    assert_allclose(compiled(DATA, np.arange(9) < 6), fit(DATA, np.arange(9) < 6))
    for count, error in ((2, ValueError), (0, TypeError)):
        with pytest.raises(error):
            compiled(DATA, np.arange(9) < count)
