"""The square of something with a corner at 0 is smooth there, and so are its derivatives."""

import numpy as np
import pytest
from numpy import linalg as la
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt

EYE, ZERO = np.eye(2), np.zeros(2)
A = np.array([[1.0, 2], [3, 5]])


def forward(f):
    return lambda x: lt.vmap(lambda t: lt.jvp(f, (x,), (t,))[1])(EYE)


def squared_in_a_loop(w):
    size = la.norm(w)
    return lt.fori_loop(0, 3, lambda i, total: total + size**2 * i, 0.0)


# Each is `w @ matrix @ w`.
QUADRATICS = {
    "norm": (lambda w: la.norm(w) ** 2, EYE),
    "norm by itself": (lambda w: la.norm(w) * la.norm(w), EYE),
    "scaled norm": (lambda w: 0.5 * la.norm(A @ w) * la.norm(A @ w), A.T @ A / 2),
    "norms of rows": (lambda w: (la.norm(A * w, axis=1) ** 2).sum(), np.diag((A * A).sum(0))),
    "frobenius": (lambda w: la.norm(A * w, "fro") ** 2, np.diag((A * A).sum(0))),
    "abs": (lambda w: (abs(w) ** 2).sum(), EYE),
    "abs over a scale": (lambda w: np.square(abs(w) / 2).sum(), EYE / 4),
    "abs dot abs": (lambda w: abs(w) @ abs(w), EYE),
    "element of abs": (lambda w: abs(w)[1] ** 2.0, np.diag([0, 1])),
    "complex abs": (lambda w: abs(w[0] + 1j * w[1]) ** 2, EYE),
    "spectrum": (lambda w: (abs(np.fft.fft(w)) ** 2).sum(), 2 * EYE),
    "hypot": (lambda w: np.hypot(w[0], w[1]) ** 2, EYE),
    "root of squares": (lambda w: np.sqrt((w * w).sum()) ** 2, EYE),
    "std": (lambda w: w.std() ** 2, (EYE - 0.5) / 2),
    "nanstd": (lambda w: np.nanstd(w, ddof=1) ** 2, EYE - 0.5),
    "sort": (lambda w: (np.sort(w) ** 2).sum(), EYE),
    "sorted sizes": (lambda w: (np.sort(abs(A * w)) ** 2).sum(), np.diag((A * A).sum(0))),
    "sorted norms": (lambda w: (np.sort(la.norm(A * w, axis=1)) ** 2).sum(), np.diag((A * A).sum(0))),
    "variance of both signs": (lambda w: np.var(np.concatenate([abs(w), -abs(w)])), EYE / 2),
    "std of both signs": (lambda w: np.std(np.stack([abs(w), -abs(w)])) ** 2, EYE / 2),
    "sum of sizes": (lambda w: ((abs(w) + 2 * abs(w) - 0) ** 2).sum(), 9 * EYE),
    "sum of one size": (lambda w: abs(w[:1]).sum() ** 2.0, np.diag([1, 0])),
    "odd terms cancel": (lambda w: ((abs(w) + w) ** 2 + (abs(w) - w) ** 2).sum(), 4 * EYE),
    "shifts cancel": (lambda w: ((abs(w) + 1) ** 2 + (abs(w) - 1) ** 2 - 2).sum(), 2 * EYE),
    "equal sizes": (lambda w: np.var(np.stack([abs(w), abs(w)]), axis=0).sum(), 0 * EYE),
    "opposite arguments": (lambda w: ((abs(w) - abs(-w)) ** 2).sum(), 0 * EYE),
    "opposite elements": (lambda w: np.var(abs(np.stack([w, -w])), axis=0).sum(), 0 * EYE),
    "loop": (squared_in_a_loop, 3 * EYE),
    "inside a loop": (lambda w: lt.fori_loop(0, 2, lambda i, s: s + la.norm(w) ** 2, 0.0), 2 * EYE),
}


@pytest.mark.parametrize("backend", ["numpy", pytest.param("c", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", QUADRATICS)
def test_hessian_in_every_mode(name, backend, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", backend)
    f, matrix = QUADRATICS[name]
    modes = [lt.hessian(f), forward(forward(f)), lambda w: lt.vjp(lt.grad(f), w)[1](EYE[0])[0]]
    run = lt.jit(lambda w: [lt.grad(f)(w), *[mode(w) for mode in modes]])
    for w in (ZERO, np.array([0.5, -2]), np.array([0, 0.1])):
        expected = 2 * matrix @ w, 2 * matrix, 2 * matrix, 2 * matrix[0]
        for found, wanted in zip(run(w), expected, strict=True):
            assert_allclose(found, wanted, atol=1e-12)


def test_hessian_of_a_ridge_penalty_at_zero():
    found = lt.hessian(lambda w: la.norm(A @ w - 1) ** 2 + 0.1 * la.norm(w) ** 2)(ZERO)
    assert_allclose(found, 2 * A.T @ A + 0.2 * EYE)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: abs(x) ** 4,
        lambda x: np.cos(np.hypot(x, 0) ** 2) * -2,
        lambda x: np.cos((abs(x) + abs(x)) ** 2 / 4) * -2,
    ],
)
def test_higher_orders_at_zero(f):
    found = []
    for _ in range(4):
        f = lt.grad(f)
        found.append(f(0.0))
    assert_allclose(found, [0, 0, 0, 24])


def test_the_value_still_comes_from_the_root():
    w = np.array([1.0, 1.0])
    assert lt.value_and_grad(lambda w: la.norm(w) ** 2)(w)[0] == np.sqrt(2) * np.sqrt(2) != 2


def test_a_sort_follows_its_permutation_at_ties():
    x, weights = np.array([2.0, 1, 2, 1]), np.array([1.0, 10, 100, 1000])
    assert_array_equal(lt.grad(lambda x: np.sort(x) @ weights)(x), [100, 1, 1000, 10])
    assert_array_equal(lt.jvp(np.sort, (x,), (weights,))[1], [10, 1000, 1, 100])
