import warnings

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.graph.dtypes import SUPPORTED

FOLDS = ["sum", "prod", "min", "max", "any", "all"]
MOMENTS = ["mean", "var", "std"]
ALONG_ONE_AXIS = ["argmin", "argmax", "cumsum", "cumprod"]
COMMON = ("bool", "int8", "uint64", "float32")


def sample(*shape, dtype=np.float64):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize(
    "dtype", [d if d.name in COMMON else pytest.param(d, marks=pytest.mark.slow) for d in SUPPORTED], ids=str
)
def test_values_in_every_dtype(agree, dtype):
    names = FOLDS + MOMENTS + ALONG_ONE_AXIS
    agree(lambda xp, x: {n: getattr(xp, n)(x, axis=1) for n in names}, sample(6, 5, dtype=dtype), rtol=1e-6)


@pytest.mark.parametrize("name", FOLDS + MOMENTS + ALONG_ONE_AXIS)
def test_result_shapes_and_dtypes(name):
    options = [{"axis": axis} for axis in (None, 0, -1, np.int64(1))]
    if name not in ALONG_ONE_AXIS:
        options += [{"axis": axes} for axes in ((), (2, 0), (0, 1, 2))]
    if not name.startswith("cum"):
        options += [{**each, "keepdims": True} for each in options]
    for dtype in SUPPORTED:
        x = sample(2, 3, 4, dtype=dtype)
        for keywords in options:
            got, want = getattr(lt.asarray(x), name)(**keywords), getattr(x, name)(**keywords)
            assert (got.shape, got.dtype) == (want.shape, want.dtype), keywords


def test_sets_of_axes(agree):
    def every(xp, x):
        found = [getattr(xp, n)(x, axis=a) for n in ("sum", "max", "var") for a in (None, (), (2, 0))]
        return [*found, xp.argmin(x), xp.argmax(x, keepdims=True), xp.cumsum(x), xp.sum(x[0, 0, 0], axis=0)]

    agree(every, sample(3, 4, 5), rtol=1e-14)


def test_keywords(agree):
    def every(xp, x, i):
        mask = x[0] > -3
        return [
            *[
                xp.sum(i, dtype=xp.int8),
                xp.sum(x, dtype=xp.int32),
                xp.sum(x, 0, xp.bool),
                xp.mean(i, dtype="f4"),
            ],
            *[
                xp.sum(x, 1, initial=2.5),
                xp.prod(x, 1, where=mask),
                xp.max(i, 1, initial=80),
                xp.mean(i, dtype=int),
            ],
            *[xp.min(x, 1, where=mask, initial=-1), xp.any(x, 1, where=x > 2), xp.all(x, 1, where=mask)],
            *[xp.mean(x, 1, where=mask), xp.var(x, 1, ddof=1, where=mask), xp.std(x, 1, correction=0.5)],
            xp.var(x, 1, mean=xp.mean(x, 1, keepdims=True)),
            xp.cumulative_sum(i, axis=1, include_initial=True, dtype=xp.int8),
            xp.cumulative_prod(x[0], include_initial=True),
        ]

    agree(every, sample(4, 7), sample(4, 7, dtype=np.int8) * 40, rtol=1e-7)


def test_nothing_to_reduce(agree):
    def every(xp, x, one):
        found = [getattr(xp, n)(x, axis=1) for n in ("sum", "prod", "any", "all", "mean", "var", "cumsum")]
        return [*found, xp.max(x, axis=0), xp.max(x, 1, initial=4), xp.var(one, ddof=2), xp.sum(one, axis=())]

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        agree(every, np.ones((3, 0)), np.array([-0.0]))


def test_named_sizes():
    def every(x):
        return [
            x.mean(),
            x.var(axis=0, ddof=1),
            x.argmax(),
            x.argmin(keepdims=True),
            x.reshape(-1, 2, 2).sum(1),
        ]

    x = lt.placeholder(("n", 4))
    program = lt.compile([x], every(x))
    spoiled = sample(5, 4)
    spoiled[3:, 1] = np.nan
    for rows in (sample(5, 4), spoiled):
        for got, want in zip(program(rows), every(rows), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-14, strict=True)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, x: xp.sum(x, axis=2),
        lambda xp, x: xp.sum(x, axis=(0, -2)),
        lambda xp, x: xp.sum(x, axis=0.5),
        lambda xp, x: xp.sum(x, where=x),
        lambda xp, x: xp.sum(x[0], where=x > 0),
        lambda xp, x: xp.max(x[:0]),
        lambda xp, x: xp.max(x, where=x > 0),
        lambda xp, x: xp.argmax(x[:0], axis=0),
        lambda xp, x: xp.argmax(x, axis=(0, 1)),
        lambda xp, x: xp.var(x, ddof=1, correction=1),
        lambda xp, x: xp.cumulative_sum(x),
    ],
)
def test_mistakes_raise_numpys_error(same_error, mistake):
    same_error(mistake, np.ones((2, 3)))
