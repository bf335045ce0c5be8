"""Operands and checks for the tests of `linalg` and `fft`."""

import numpy as np

import lazytensor as lt


def drawn(shape, dtype=np.float64, seed=0):
    real, imag = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def positive(n, dtype=np.float64, batch=()):
    a = drawn((*batch, n, n), dtype)
    return a @ a.conj().mT + np.eye(n, dtype=dtype)


def agree(function, *args, tolerance=None):
    results, expected = (lt.tree.leaves(f(*args)) for f in (lt.jit(function), function))
    for position, (got, wanted) in enumerate(zip(results, map(np.asarray, expected), strict=True)):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), position
        error = tolerance or (2e-5 if wanted.dtype.char in "fF" else 1e-11)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=error * scale, err_msg=str(position))
