"""Operands for the tests of `linalg` and `fft`."""

import numpy as np


def drawn(shape, dtype=np.float64, seed=0):
    real, imag = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def positive(n, dtype=np.float64, batch=()):
    a = drawn((*batch, n, n), dtype)
    return a @ a.conj().mT + np.eye(n, dtype=dtype)
