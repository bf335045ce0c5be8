"""The FFT routine, against NumPy's."""

import numpy as np
import pytest
from numpy import fft

import lazytensor as lt
from tests.linalg.matrices import agree, drawn

slow = pytest.mark.slow
TOLERANCE = {"c16": 4e-15, "c8": 2e-6}
SHORT = (1, 2, 3, 4, 5, 6, 7, 16, 30, 63, 64, 77, 97, 101, 128, 194, 202, 360, 1001)
LONG = (4096, 4099, 4100, 6561, 8192, 8198, 9409, 10_007, 20_014, 65_536, 100_000)


def each_kind(z, axis=-1, norm=None):
    n = z.shape[axis]
    real = fft.rfft(z.imag.copy(), None, axis, norm), fft.rfft(z.real, None, axis, norm)
    return fft.fft(z, None, axis, norm), fft.ifft(z, None, axis, norm), real, fft.irfft(z, n, axis, norm)


@pytest.mark.parametrize(
    ("rows", "lengths", "dtype"),
    [
        (19, (1, 2, 7, 101, 360), "c16"),
        (1, (64, 77, 202, 8198, 20_000), "c16"),
        *[pytest.param(rows, SHORT, dtype, marks=slow) for rows in (1, 3, 37) for dtype in TOLERANCE],
        *[pytest.param(rows, LONG, dtype, marks=slow) for rows in (1, 5) for dtype in TOLERANCE],
    ],
)
def test_lengths(rows, lengths, dtype):
    for n in lengths:
        agree(each_kind, drawn((rows, n), dtype), tolerance=TOLERANCE[dtype])


@pytest.mark.parametrize("dtype", ["c16", pytest.param("c8", marks=slow)])
@pytest.mark.parametrize("shape", [(6, 9, 20), pytest.param((4200, 2, 3), marks=slow)])
def test_other_axes_and_strides(shape, dtype):
    def transforms(z):
        along = each_kind(z, 0, "ortho"), each_kind(z[::-1, ::2], 1, "forward")
        return along, fft.irfftn(fft.rfftn(z.real)), fft.fft(z.T), fft.fft(np.broadcast_to(z[0, 0], z.shape))

    agree(transforms, drawn(shape, dtype), tolerance=TOLERANCE[dtype])


def test_rows_do_not_mix():
    x = drawn((11, 24)) * np.logspace(-300, 300, 11)[:, None]
    x[4, 5] = np.nan
    found, wanted = lt.jit(fft.rfft)(x), fft.rfft(x)
    assert np.isnan(found[4]).all()
    np.testing.assert_allclose(np.delete(found, 4, 0), np.delete(wanted, 4, 0), rtol=1e-12)


@pytest.mark.parametrize("n", [8, 9, 202, 211])
def test_what_must_be_real_is_real(n):
    half = lt.jit(fft.rfft)(drawn((n,)))
    assert half[0].imag == 0
    assert n % 2 or half[-1].imag == 0


def test_a_spectral_solver_and_its_gradient():
    decay = np.exp(-np.add.outer(fft.fftfreq(12) ** 2, fft.rfftfreq(10) ** 2))

    def evolved(u):
        return lt.fori_loop(0, 5, lambda _, u: fft.irfft2(fft.rfft2(u) * decay), u)

    u, weights = drawn((12, 10)), drawn((12, 10), seed=1)
    slope = lt.jit(lt.grad(lambda u: (evolved(u) * weights).sum()))(u)
    np.testing.assert_allclose(slope, fft.irfft2(fft.rfft2(weights) * decay**5), atol=1e-14)
