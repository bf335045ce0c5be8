"""Arrays that are large, empty, batched or of a named size."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lazytensor as lt


def of_a_row(x):
    return [
        [np.median(x), np.nanquantile(x, [0.1, 0.9]), np.histogram(x, 4), np.interp(0.1, np.sort(x), x)],
        [np.convolve(x, x[:3]), np.diag(x), np.delete(x, np.argmax(x)), np.bincount(x > 0, minlength=2)],
    ]


def test_under_vmap(agree, normal):
    def results(rows):
        if isinstance(rows, lt.Tensor):
            return lt.vmap(of_a_row)(rows)
        return lt.tree.map(lambda *each: np.stack(each), *map(of_a_row, rows))

    agree(results, normal(3, 6))


def test_named_sizes(normal):
    def results(x):
        return [
            *[fold(x, axis=0) for fold in (np.median, np.nanmean, np.nanmax, np.average)],
            *[np.quantile(x, 0.3, 0), np.cov(x, rowvar=False), np.diff(x), np.hstack([x, x])],
            *[sliding_window_view(x, 2, 1), np.cross(x, x[:, ::-1]), np.histogram(x[:, 0], 3)[0]],
        ]

    x, data = lt.placeholder(("n", 3)), normal(6, 3)
    for got, want in zip(lt.compile([x], results(x))(data), results(data), strict=True):
        np.testing.assert_allclose(got, want, 1e-12)


def test_empty_arrays(agree, normal):
    def results(v):
        none = v[:0]
        return [
            [
                np.diag(none),
                np.kron(none, v),
                np.vander(none, 2),
                np.trace(np.diag(none)),
                np.ediff1d(none, v),
            ],
            [np.trapezoid(none), np.unwrap(none), np.interp(none, v, v), sliding_window_view(v, 0)],
            [np.nanmean(none), np.nanmedian(none), np.nansum(none), np.nanquantile(none, 0.5), np.cov(none)],
            [np.digitize(v, none), np.digitize(none, v[:1]), np.histogram(v, v[:1]), np.insert(none, 0, v)],
        ]

    agree(results, normal(3))


@pytest.mark.slow
def test_large_arrays(agree):
    def results(x, taps):
        return [
            [np.convolve(x, taps), np.correlate(taps[:7], x, "same"), np.correlate(taps, taps, "full")],
            [
                np.histogram(x, 70),
                np.bincount(x, x, 1000),
                np.median(x),
                np.quantile(x.reshape(-1, 50), 0.3, 1),
            ],
            [np.einsum("ab,cb,cd", *[x.reshape(-1, 100) * 1.0] * 3), sliding_window_view(x, 20).max(-1)],
        ]

    rng = np.random.default_rng(0)
    agree(results, rng.integers(1000, size=50_000), rng.integers(9, size=1500) * 1.0)
