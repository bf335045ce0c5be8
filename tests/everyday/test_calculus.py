import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lazytensor as lt

MODES = ("valid", "same", "full")


def differences(a, v):
    points = np.cumsum(1 + v * v)
    return [
        [np.diff(a), np.diff(a, 2, 0, prepend=0), np.diff(a, append=a[:, :2]), np.diff(v, 9)],
        [np.ediff1d(a), np.ediff1d(a, to_end=a[0], to_begin=a[1, 1])],
        [np.gradient(a), np.gradient(a, 0.5, points, edge_order=2), np.gradient(a, points, axis=-1)],
        [np.gradient(a, points[0], axis=0), np.gradient(v[:2])],
        [np.trapezoid(a), np.trapezoid(a, points), np.trapezoid(a, a * a, axis=0), np.trapezoid(v, dx=0.1)],
        [np.unwrap(4 * a), np.unwrap(4 * a, 5, 0), np.unwrap(3 * v, period=4), np.unwrap(3 * v, period=3)],
    ]


def polynomials(a, v):
    return [
        [np.polyval(v, a), np.polyval([1, 2], a), np.polyval(v, 2.0), np.polyval(v[:0], a)],
        [np.polyder(v), np.polyder(v, 2), np.polyder(v, 7), np.polyint(v), np.polyint(v, 2, [1, 2])],
    ]


def windows(a, v):
    return [
        [np.convolve(a[0, :4], v, mode) for mode in MODES],
        [np.correlate(a[0, :4], v, mode) for mode in MODES],
        [np.correlate(a.ravel(), v[:2], "same"), np.convolve(v, 2), np.convolve(v, v, "same")],
        [
            sliding_window_view(a, (2, 3)),
            sliding_window_view(a, 2, 0),
            sliding_window_view(a, (2, 3), (1, -1)),
        ],
    ]


def interpolations(a, v):
    knots = np.cumsum(0.1 + v * v) - 1
    return [
        [np.interp(a, knots, v), np.interp(a, knots, v, -7, v[1]), np.interp(a, v, knots, period=3.5)],
        [np.interp(0.25, knots, v), np.interp(a, knots[:1], v[:1], left=3.0)],
    ]


FAMILIES = [differences, polynomials, windows, interpolations]


@pytest.mark.parametrize("family", FAMILIES)
def test_values(agree, normal, family):
    agree(family, normal(3, 5), normal(5))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_narrow_dtypes(agree, normal, family):
    agree(family, normal(3, 5).astype(np.float32), np.array([2, -1, 0, 3, -2], np.int16))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_gradients(slopes_agree, normal, family):
    slopes_agree(family, normal(3, 5), normal(5))


def test_special_values(agree, normal):
    def results(x, heights, z):
        return [
            [np.interp(x, [0, 1, 2, 2, 3, 4], heights), np.interp(x, [0, 1, 2], z[:3])],
            [np.convolve(z.real, heights[:3]), np.convolve(x > 1, x < 1), np.diff(x > 1)],
            [np.correlate(z, z[:2], "full"), np.correlate(z[:2], z), np.unwrap(x * np.pi)],
        ]

    x = np.array([0, 1, 0.5, 1.5, 2, 2.5, 3, 4, 3.5, -np.inf, np.inf, np.nan])
    agree(results, x, np.array([1, np.inf, np.inf, 2, -np.inf, 5]), normal(4) + 1j * normal(4))


def test_interp_has_a_slope_at_its_knots():
    slopes = lt.grad(lambda x: np.interp(x, [0, 1, 2], [0, 3, 8]).sum())(np.array([-1.0, 0, 1, 2, 3]))
    assert slopes.tolist() == [0, 3, 5, 5, 0]


def test_a_convolution_is_as_small_for_any_number_of_taps():
    graphs = [lt.Graph([np.convolve(lt.placeholder((9000,)), lt.placeholder((k,)))]) for k in (5, 500)]
    assert len(graphs[0].dag) == len(graphs[1].dag)
    assert all(not node["shape"] for node in graphs[1].dag.nodes.values() if node["op"] == "constant")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda a: np.diff(a, -1),
        lambda a: np.diff(a[0, 0]),
        lambda a: np.ediff1d(a.astype(int), 0.5),
        lambda a: np.gradient(a[:2], edge_order=2),
        lambda a: np.gradient(a, 1, 2, 3),
        lambda a: np.gradient(a, a[0], axis=0),
        lambda a: np.interp(a, a[0], a[:, 0]),
        lambda a: np.interp(a, a[0], a[0], period=0),
        lambda a: np.convolve(a, a[0]),
        lambda a: np.convolve(a[0], a[0, :0]),
        lambda a: np.correlate(a[0], a[0], "most"),
        lambda a: sliding_window_view(a, 2),
        lambda a: sliding_window_view(a, 4, 0),
        lambda a: np.polyder(a[0], -1),
    ],
)
def test_errors(same_error, normal, mistake):
    same_error(mistake, normal(3, 5))


def test_interp_at_infinite_knots(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    args = np.array([-np.inf, -1, 0.5, np.inf]), np.array([-np.inf, 0, 1, np.inf]), np.arange(4.0)
    np.testing.assert_array_equal(lt.jit(np.interp)(*args), np.interp(*args))
