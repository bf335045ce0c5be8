"""scipy.signal, scipy.ndimage, scipy.fft and distances, against SciPy."""

import numpy as np
import pytest
from scipy import fft, ndimage, signal
from scipy.spatial import distance

import lazytensor as lt

rng = np.random.default_rng(0)
X, IMAGE, KERNEL = rng.normal(size=60), rng.normal(size=(7, 9)), rng.normal(size=(4, 3))
B, A = signal.butter(3, 0.3)
SOS = signal.butter(3, 0.3, output="sos")
MODES = "reflect", "constant", "nearest", "mirror", "wrap"
slow = pytest.mark.slow


def test_lfilter(check):
    check(lambda call, b, a, x: call(signal.lfilter, b, a, x), B, 2 * A, X, wrt=(0, 1, 2))


@slow
@pytest.mark.parametrize(("b", "a"), [(B, A), (B, [2.0]), ([0.5], A), (X[:30], [1, 0.5]), (B * 1j, A)])
def test_lfilter_with_a_state(check, b, a):
    zi = rng.normal(size=(max(len(a), len(b)) - 1, 1))
    check(lambda call, x, zi: call(signal.lfilter, b, a, x, axis=0, zi=zi), IMAGE, zi, wrt=(0, 1))


def test_lfilter_refuses_a_leading_zero(call):
    with pytest.raises(ValueError, match="must not be 0"):
        lt.jit(lambda a: call(signal.lfilter, B, a, X))(np.array([0.0, 1.0]))


@slow
def test_sosfilt(check):
    zi = rng.normal(size=(2, 7, 2))
    check(lambda call, x, zi: call(signal.sosfilt, SOS, x, zi=zi), IMAGE, zi, wrt=(0, 1))


@slow
@pytest.mark.parametrize("padtype", ["odd", "even", "constant", None])
def test_filtering_both_ways(check, padtype):
    def program(call, x):
        return call(signal.filtfilt, B, A, x, 0, padtype), call(signal.sosfiltfilt, SOS, x, 0, padtype)

    check(program, X.reshape(30, 2), wrt=(0,))


def test_filters_under_vmap(call):
    found = lt.vmap(lambda pole: call(signal.lfilter, [1.0], [1.0, pole], X))(np.array([0.1, -0.5]))
    np.testing.assert_allclose(found, [signal.lfilter([1], [1, pole], X) for pole in (0.1, -0.5)])


@slow
@pytest.mark.parametrize("mode", ["same", "full", "valid"])
def test_convolutions(check, mode):
    functions = signal.convolve, signal.correlate, signal.fftconvolve, signal.convolve2d, signal.correlate2d
    check(lambda call, x, w: [call(f, x, w, mode) for f in functions], IMAGE, KERNEL, wrt=(0, 1))


@slow
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize(
    ("x", "w"),
    [
        (X[:4], X[:9]),
        (X[:9] * (1 + 2j), X[:4] + 1j),
        (KERNEL, IMAGE),
        (np.arange(9), np.arange(4)),
        (IMAGE[:1], KERNEL[:1]),
    ],
)
def test_convolutions_of_other_operands(check, mode, x, w):
    functions = [signal.convolve, signal.correlate, signal.fftconvolve, signal.oaconvolve]
    functions += [signal.convolve2d, signal.correlate2d] if x.ndim == 2 else []
    check(lambda call, x, w: [call(f, x, w, mode) for f in functions], x, w)


def test_boundaries_and_axes(check):
    def program(call, x, w):
        ends = [call(signal.convolve2d, x, w, "same", each, 2.0) for each in ("fill", "wrap", "symm")]
        return ends, call(signal.fftconvolve, x, w[:1], "same", axes=1)

    check(program, IMAGE, KERNEL)


@slow
@pytest.mark.parametrize("n", [None, 12, 1])
def test_hilbert(check, n):
    check(lambda call, x: call(signal.hilbert, x, n, 0) * (1 + 2j), IMAGE, wrt=(0,))


@slow
@pytest.mark.parametrize("mode", MODES)
def test_image_filters(check, mode):
    def program(call, x, w, sigma):
        options = {"mode": mode, "cval": 0.5}
        return (
            call(ndimage.gaussian_filter, x, (2.5, 0.7), order=(0, 2), **options),
            call(ndimage.gaussian_filter, x, sigma, order=(1, 0), **options),
            call(ndimage.gaussian_filter1d, x, sigma, radius=2, **options),
            call(ndimage.uniform_filter, x, (4, 3), origin=(1, 0), **options),
            call(ndimage.convolve, x, w, origin=(-1, 1), **options),
            call(ndimage.correlate, x, IMAGE, **options),
            call(ndimage.convolve1d, x, w[:, 0], 0, **options),
            call(ndimage.laplace, x, **options),
            call(ndimage.sobel, x, 1, **options),
        )

    check(program, IMAGE, KERNEL, 1.3, wrt=(0, 1, 2))
    check(lambda call, x, sigma: call(ndimage.gaussian_filter, x, sigma, mode=mode), IMAGE[:1, :3], 4.2)


def test_values_of_each_family(check):
    def program(call, x):
        functions = fft.dct, signal.hilbert, distance.pdist, ndimage.laplace
        return (
            [call(f, x) for f in functions],
            call(signal.sosfilt, SOS, x),
            call(signal.fftconvolve, x, KERNEL),
        )

    check(program, IMAGE)


def test_image_dtypes_and_zeros(check):
    ring, holed = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]]), np.where(IMAGE > 1.5, np.nan, IMAGE)
    check(lambda call, x: call(ndimage.convolve, x, ring, mode="wrap"), (IMAGE > 0).astype(np.uint8))
    check(lambda call, x, w: [call(ndimage.convolve, x, each) for each in (w, ring)], holed, ring * 1.0)
    check(lambda call, x, s: call(ndimage.gaussian_filter, x, [s, 1]), IMAGE.astype("f"), 0.0, rtol=1e-6)


@slow
@pytest.mark.parametrize("mode", [*MODES, "grid-constant", "grid-wrap"])
def test_map_coordinates(check, mode):
    def program(call, x, at):
        return call(ndimage.map_coordinates, x, at, order=1, mode=mode, cval=2.0)

    check(program, IMAGE, rng.uniform(-12, 20, (2, 99)), wrt=(0, 1) if mode == "mirror" else ())
    check(program, IMAGE, rng.integers(-2, 20, (2, 99)) / 2)


@slow
def test_fourier_names(check):
    def program(call, x):
        spectrum = call(fft.rfft2, x, workers=2)
        return (
            spectrum,
            call(fft.irfftn, spectrum, (7, 9)),
            call(fft.fftshift, call(fft.ifft, x, 5, 0, "ortho")),
        )

    check(program, IMAGE, wrt=(0,))


@slow
@pytest.mark.parametrize("kind", [2, 1, 3, 4])
@pytest.mark.parametrize("norm", ["ortho", None, "forward"])
def test_cosine_and_sine_transforms(check, kind, norm):
    def program(call, x):
        each = [
            call(f, x, kind, n, 0, norm) for f in (fft.dct, fft.idct, fft.dst, fft.idst) for n in (2, 7, 8)
        ]
        return each, call(fft.dctn, x, kind, norm=norm)

    check(program, IMAGE, wrt=(0,) if norm == "ortho" else ())


@slow
@pytest.mark.parametrize("columns", [3, 9])
def test_distances(check, columns):
    def program(call, x, y):
        metrics = "euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"
        return (
            [call(distance.cdist, x, y, metric) for metric in metrics],
            call(distance.cdist, x, x, "minkowski", p=3, w=np.arange(columns)),
            call(distance.cdist, x, x),
            call(distance.squareform, call(distance.pdist, x)),
        )

    check(program, IMAGE[:4, :columns], IMAGE[4:, :columns], wrt=(0, 1))


def test_distances_among_many_points(check):
    check(lambda call, x: call(distance.pdist, x), rng.normal(size=(257, 2)))


def test_a_running_mean_carries_a_nan_on(check):
    check(lambda call, x: call(ndimage.uniform_filter1d, x, 5), np.where(np.arange(60) == 30, np.nan, X))


def test_what_is_lacking_goes_to_the_host(call):
    for program in (
        lambda x: call(ndimage.map_coordinates, x, np.ones((2, 3))),
        lambda x: call(ndimage.gaussian_filter, x.astype(int), 1.0),
        lambda x: call(distance.cdist, x, x, "canberra"),
    ):
        with pytest.raises(AssertionError, match="went to the host"):
            lt.jit(program)(IMAGE)


@pytest.mark.parametrize("start", [[0.0, 0, 0], [0.5, 0.9, 0.2]])
def test_lazy_gradients_reach_the_settings_that_a_filter_closes_over(start, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")

    def loss(x, w):
        return (ndimage.gaussian_filter1d(x + ndimage.convolve(x, w), 1 + w[0], radius=2) ** 2).sum()

    w = lt.asarray(start)
    found = lt.gradients(lt.jit(lambda x: loss(x, w))(lt.asarray(X)), w)
    expected = [(loss(X, start + step) - loss(X, start - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["linear", "constant"])
@pytest.mark.slow
def test_detrend(check, kind):
    def program(call, x):
        return [call(signal.detrend, x, axis, kind) for axis in (0, 1, -1)]

    x = np.random.default_rng(0).normal(size=(7, 1, 4))
    check(program, x, wrt=(0,))
    check(program, (9 * x).astype(int))
    check(program, x.astype(np.float32), atol=1e-5)


@pytest.mark.parametrize("mode", ["interp", "mirror", "constant", "nearest", "wrap"])
@pytest.mark.slow
def test_savgol_filter(check, mode):
    def program(call, x):
        return [
            call(signal.savgol_filter, x, 5, 2, mode=mode, cval=2.0),
            call(signal.savgol_filter, x, 7, 3, deriv=1, delta=0.5, axis=0, mode=mode),
            call(signal.savgol_filter, x[0], 1, 0, mode=mode),
        ]

    x = np.random.default_rng(0).normal(size=(12, 5))
    check(program, x, wrt=(0,))
    check(program, x.astype(np.float32), atol=1e-5)
