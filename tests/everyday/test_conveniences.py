"""Polynomial fits, histograms in several dimensions, tapers, and the smaller conveniences."""

from typing import Any

import mpmath
import numpy as np
import pytest

import lazytensor as lt


def test_polyfit(agree, slopes_agree, same_error, normal):
    def fits(x, y, w):
        return [
            np.polyfit(x, y[:, 0], 2),
            np.polyfit(x, y, 1, w=w, cov=True),
            np.polyfit(x, y[:, 1], 1, cov="unscaled"),
        ]

    x, y, w = normal(6), normal(6, 2), 1 + normal(6) ** 2
    agree(lambda x, y, w: [fits(x, y, w), np.polyfit(x, y, 1, full=True)], x, y, w)
    slopes_agree(lambda x, y, w: np.polyfit(x, y, 1, w=w), x, y, w)
    same_error(lambda x: np.polyfit(x, x[1:], 1), x)
    same_error(lambda x: np.polyfit(x, x, -1), x)
    same_error(lambda x: np.polyfit(x, x, 5, cov=True), x)


def test_sums_and_roots_of_polynomials(agree, agree_lazily):
    p, q = np.array([1.0, 2, 3, 4]), np.array([2, 1])
    agree(lambda p, q: [np.polyadd(p, q), np.polysub(q, p), np.roots(p)], p, q)
    agree_lazily(lambda p: [np.roots(p), np.roots(p[:2]), np.roots(p[:1])], np.array([0, 1, -3, 2, 0]))


def test_histograms_in_several_dimensions(agree, slopes_agree, same_error, normal):
    def counts(points, w):
        x, y, _ = points.T
        return [
            np.histogram2d(x, y, (2, 3)),
            np.histogram2d(x, y, [-1.0, 0, 2], weights=w),
            np.histogram2d(x, y, 3, [(-1, 1), (0, 2)], density=True),
            np.histogramdd(points, [2, [-1.0, 0, 1], 1]),
            np.histogramdd(x, 4),
        ]

    points, w = normal(30, 3), normal(30)
    agree(counts, points, w)
    slopes_agree(lambda w: np.histogram2d(*points.T[:2], 2, weights=w)[0], w)
    same_error(lambda points: np.histogramdd(points, [2, 2]), points)


@pytest.mark.slow
def test_small_compositions(agree, agree_lazily, slopes_agree, normal):
    def results(m, v):
        turned = [np.rollaxis(m, 2), np.rollaxis(m, 0, 3), np.rollaxis(m, 0, -1)]
        return [np.matvec(m, v), np.vecmat(v[:2], m), np.resize(v, (2, 4)), np.resize(m, 5), turned]

    m, v = normal(4, 2, 3), normal(3)
    agree(results, m, v + 1j * v[::-1])
    slopes_agree(lambda m, v: [results(m, v), np.i0(v), np.i0(v * 0), np.log(np.i0(v + 25))], m, v)
    agree(lambda v: [np.array_equiv(v, v[None]), np.array_equiv(v, v[:2]), v == None, v != None], v)  # noqa: E711
    agree_lazily(lambda v: [np.real_if_close(v + 1e-15j), np.real_if_close(v + 1e-9j)], v)
    assert lt.asarray(m).T.tobytes() == m.T.tobytes()


def test_i0_is_accurate_on_both_sides_of_its_switch():
    x = np.concatenate([np.linspace(-40, 40, 321), [18.999, 19.001, 1e-200, 700]])
    np.testing.assert_allclose(lt.jit(np.i0)(x), [float(mpmath.besseli(0, t)) for t in x], 1e-15)
    assert lt.i0(np.float32(1)).dtype == np.float32


def test_tapers():
    def tapers(xp):
        plain = [f(n) for f in (xp.bartlett, xp.blackman, xp.hamming, xp.hanning) for n in (0, 1, 6)]
        return xp.concatenate([*plain, xp.kaiser(1, 3), xp.kaiser(7, 8.6)])

    np.testing.assert_allclose(tapers(lt).numpy(), tapers(np), 1e-14, 1e-15, strict=True)


def test_vectorize(normal):
    def results(xp, x, y):
        pair = xp.vectorize(lambda a, b: (a * b, a > b), otypes=[np.float32, int])
        polynomial = xp.vectorize(lambda p, at: np.polyval(p, at), excluded={0})
        return [*pair(x[:, None], b=y), polynomial(y, x), xp.vectorize(lambda a: 1)(x)]

    x, y = normal(3), normal(2)
    for ours, theirs in zip(lt.jit(lambda x, y: results(lt, x, y))(x, y), results(np, x, y), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    np.testing.assert_array_equal(lt.vectorize(lambda a: a * 2)(x), x * 2)
    np.testing.assert_array_equal(lt.vectorize(lambda a: a if a > 0 else 0)(x), np.maximum(x, 0))
    with pytest.raises(TypeError, match="signature"):
        lt.vectorize(np.sum, signature="(n)->()")


def test_ndarray_serves_in_annotations():
    def double(x: lt.ndarray[Any, lt.dtype[lt.float64]] | None) -> lt.ndarray:
        return x * 2

    assert isinstance(double(lt.ones(2)), lt.ndarray)


def test_a_lazy_mask_is_searched_by_a_kernel(monkeypatch, normal):
    x = normal(3, 4, 2)
    expected = x[x[..., 0] > 0]
    monkeypatch.setattr(np, "nonzero", None)
    lazy = lt.asarray(x)
    np.testing.assert_array_equal(lazy[lazy[..., 0] > 0].numpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_complex_mean_is_rounded_as_numpys_is(dtype, normal):
    z = np.round(normal(50, 3, 2) @ [100, 100j]).astype(dtype)  # whole numbers, so that the sums are exact
    np.testing.assert_array_equal(lt.jit(lambda z: z.mean(1))(z), z.mean(1), strict=True)
