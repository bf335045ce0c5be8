"""A reduction that tasks share needs a finishing step, whatever comes after it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt

NEXT_STEPS = {
    "solve": lambda x: np.linalg.solve(x.T @ x, x.T @ x[:, 0]),
    "cholesky": lambda x: np.linalg.cholesky(x.T @ x),
    "eigvalsh": lambda x: np.linalg.eigvalsh(x.T @ x),
    "sort": lambda x: np.sort(x.sum(0)),
    "fft": lambda x: np.fft.fft(x.max(0)),
    "unrelated_sort": lambda x: (x.sum(), np.sort(x.ravel() * 2)),
    "in_a_loop": lambda x: lt.fori_loop(0, 2, lambda i, t: t + np.sort((x * t).sum(0)) / len(x), x[0]),
}


@pytest.mark.parametrize("rows", [4097, 70_001])
@pytest.mark.parametrize("name", NEXT_STEPS)
def test_a_whole_array_operation_after_a_long_reduction(name, rows, monkeypatch):
    x = np.random.default_rng(0).standard_normal((rows, 5))
    got = lt.jit(NEXT_STEPS[name])(x)
    monkeypatch.setattr(lt, "fori_loop", lambda low, high, body, t: body(1, body(0, t)))
    expected = NEXT_STEPS[name](x)
    for ours, theirs in zip(lt.tree.leaves(got), lt.tree.leaves(expected), strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)
