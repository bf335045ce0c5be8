import numpy as np
import pytest

import lazytensor as lt


def test_filled_arrays(agree):
    def every(xp, x, rate):
        return [
            *[
                xp.zeros(3),
                xp.ones((2, 0), xp.int8),
                xp.full((2, 3), 7),
                xp.full(3, True),
                xp.full(3, 2.9, int),
            ],
            *[xp.full((2, 3), x[0]), xp.full(3, rate), xp.zeros_like(x), xp.ones_like(x, bool, shape=3)],
            *[xp.full_like(x, rate), xp.full_like([1, 2], 3.5), xp.empty((2, 3))[:0], xp.empty_like(x)[:0]],
            *[
                xp.array([x[0], x[1]]),
                xp.array([1, 2], xp.uint8, ndmin=3),
                np.ones(2, like=x),
                np.eye(2, like=x),
            ],
            *[np.arange(3, like=x), np.asarray([1, 2], like=x), np.array([1.0], like=x), np.zeros(3, like=x)],
        ]

    agree(every, np.arange(6, dtype=np.float32).reshape(2, 3), 0.1)


def test_arange(agree):
    bounds = [(5,), (0,), (3, -9, -2), (4, 2), (0.1, 2.3, 0.1), (1, 1.3, 0.1), (-0.0, 3), (2**60, 2**60 + 5)]
    bounds += [(np.float32(4),), (np.int8(3),), (1e-20, 5)]

    def every(xp):
        typed = [xp.arange(0.1, 9, 0.7, dtype=xp.float32), xp.arange(0.5, 9, 1.5, dtype=int)]
        typed += [xp.arange(9, 0, -2, dtype=xp.uint8), xp.arange(2, dtype=bool), xp.arange(stop=3)]
        return [*[xp.arange(*each) for each in bounds], *typed]

    agree(every)


def test_linspace(agree):
    def every(xp, low, high):
        return [
            *[xp.linspace(0, 1, 7), xp.linspace(-3, 0.7, 7, endpoint=False), xp.linspace(2, 3, 1)],
            *[xp.linspace(2, 3, 0), xp.linspace(-5, 5, 7, dtype=int), xp.linspace(0, 1e-323, 7)],
            *[xp.linspace(low, high, 7, axis=1), *xp.linspace(low[0], 9, 7, retstep=True)],
        ]

    agree(every, np.array([0.1, 2], np.float32), 7.3)


def test_matrices_and_grids(agree):
    def every(xp, x):
        return [
            *[xp.eye(3), xp.eye(2, 4, k=1, dtype=bool), xp.tril(x), xp.triu(x, -1), xp.tril(x[0, 0], 1)],
            *xp.meshgrid(x[0, 0], x[0, :, 0], [1, 2]),
            *xp.meshgrid(x[0, 0], [1, 2], indexing="ij", sparse=True),
        ]

    agree(every, np.where(np.arange(24).reshape(2, 3, 4) % 5, 1.5, np.nan))


def test_questions_about_dtypes_and_shapes():
    x = lt.ones((2, 3), lt.float32)
    assert lt.finfo(x).eps == 2.0**-23
    assert lt.iinfo(lt.int8).min == -128
    assert np.result_type(x, 1.0) == np.float32
    assert lt.result_type(x, lt.int32) == np.float64
    assert np.can_cast(x, lt.float64) and not lt.can_cast(x, lt.int64)
    assert lt.isdtype(x.dtype, "real floating")
    assert (np.shape(x), np.ndim(x), np.size(x), np.size(x, 1), len(x), x.nbytes) == ((2, 3), 2, 6, 3, 2, 24)
    assert lt.broadcast_shapes((2, 1), 3) == (2, 3)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp: xp.zeros(-1),
        lambda xp: xp.zeros(2.5),
        lambda xp: xp.zeros(2, 3),
        lambda xp: xp.zeros(2, device="tpu"),
        lambda xp: xp.full(2, [1, 2, 3]),
        lambda xp: xp.full(2, 300, xp.int8),
        lambda xp: xp.arange(0, 5, 0),
        lambda xp: xp.arange(xp.inf),
        lambda xp: xp.linspace(0, 1, -1),
        lambda xp: xp.eye(-1),
        lambda xp: xp.meshgrid([1], indexing="yx"),
    ],
)
def test_mistakes_raise_numpys_error(same_error, mistake):
    same_error(mistake)
