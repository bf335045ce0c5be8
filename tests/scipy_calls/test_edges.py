"""Arguments at the edges of what SciPy takes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, linalg, ndimage, sparse, special, stats
from scipy.spatial import distance

import lazytensor as lt

X = np.array([[1.0, 2, 4], [3, -1, 2], [0.5, 7, 1]])
PLACES = np.array([0, 1, 2, 2, 0]), np.array([0, 1, 2, 2, 2])


def test_tiny_parameters_of_incomplete_functions(check):
    def program(call, a):
        return call(special.gammainc, a, 0.5), call(special.betainc, a, 2.0, 0.1)

    check(program, np.array([1e-20, 1e-12, 1e-8]), rtol=1e-13, atol=0)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_correlation_at_any_scale(check, scale):
    check(lambda call, x: tuple(call(stats.pearsonr, x, X.T.ravel())), X.ravel() * scale)


def test_the_largest_gap_passes_over_nan(check):
    check(lambda call, x: call(distance.cdist, x, X + 1, "chebyshev"), np.where(X == 2, np.nan, X))


@pytest.mark.parametrize(
    "program",
    [
        lambda x: integrate.simpson(x, dx=x[0]),
        lambda x: linalg.solve(x.astype(np.int8), np.ones(3, np.int8)),
        lambda x: linalg.toeplitz(x[0] > 1),
    ],
)
def test_unusual_operands(program):
    found, wanted = np.asarray(lt.jit(program)(X)), program(X)
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    assert_allclose(found, wanted, rtol=1e-12)


def test_a_blur_of_infinite_radius_raises(call):
    with pytest.raises(ValueError, match="radius"):
        lt.jit(lambda sigma: call(ndimage.gaussian_filter, X, sigma))(np.array(np.inf))


@pytest.mark.parametrize("dtype", [bool, np.int8])
@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.csr_array])
def test_sums_of_narrow_entries_saturate_or_wrap(kind, dtype):
    def program(data, rows):
        found = []
        for places in (PLACES, (rows, PLACES[1])):
            a = kind((data, places), shape=(3, 3))
            found += [a @ X, (a + a.T) @ X, (a @ a) @ X, a.tocsr() @ X, a.tocsr()[2, 2], a.sum()]
        return found

    data = np.full(5, 100).astype(dtype)
    for found, wanted in zip(lt.jit(program)(data, PLACES[0]), program(data, PLACES[0]), strict=True):
        assert found.dtype == wanted.dtype
        assert_allclose(found, wanted)


@pytest.mark.parametrize("made", [lambda a: a[:], lambda a: a.tocoo(), lambda a: a.tocoo(copy=True)])
def test_a_new_matrix_has_entries_of_its_own(made):
    def program(data):
        a = sparse.csr_array((data, PLACES), shape=(3, 3))
        b = made(a)
        b *= 2
        return a.toarray(), b.toarray()

    assert_allclose(lt.jit(program)(np.arange(5.0)), program(np.arange(5.0)))


def test_scaling_in_place_is_seen_by_every_name():
    def program(data, turns):
        a = sparse.csr_array((data, PLACES), shape=(3, 3))
        same, turned = a, a.T
        for _ in range(turns):
            same *= 2
        turned /= 4
        return a.toarray()

    for turns in (np.array(0), np.array(3)):
        assert_allclose(lt.jit(program)(np.arange(5.0), turns), program(np.arange(5.0), turns))


@pytest.mark.parametrize("name", ["betainc", "betaincc"])
def test_python_numbers_leave_an_incomplete_beta_in_single_precision(name):
    def f(x):
        return getattr(special, name)(2.5, 1.5, x)

    x = np.array([0.1, 0.7], np.float32)
    assert_allclose(lt.jit(f)(x), f(x), rtol=1e-6, strict=True)


@pytest.mark.parametrize("weights", [[1.0, np.nan, 1.0], [1e-20, 1e-19, 0.0]])
def test_correlate_drops_weights_that_are_not_above_epsilon(weights, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    x, weights = np.arange(1.0, 6), np.array(weights)
    wanted = ndimage.correlate(x, weights)
    np.testing.assert_array_equal(lt.jit(lambda x, w: ndimage.correlate(x, w))(x, weights), wanted)
    np.testing.assert_array_equal(lt.jit(lambda x: ndimage.correlate(x, weights))(x), wanted)
