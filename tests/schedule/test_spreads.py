"""A long variance is taken block by block, and keeps the accuracy and the special values of two passes."""

import numpy as np
import pytest

import lazytensor as lt

pytestmark = pytest.mark.slow

NOISE = np.random.default_rng(0).standard_normal((67, 3, 19, 23))
AXES = (0, 2, 3)


@lt.jit
def moments(x):
    return x.mean(AXES), x.var(AXES)


def with_one(value):
    x = NOISE.copy()
    x[5, 1, 7, 7] = value
    return x


CASES = {
    "plain": NOISE,
    "far from zero": NOISE + 3e3,
    "drifting": NOISE * 1e-2 + 1e3 + np.arange(67)[:, None, None, None] * 1e-2,
    "an outlier": with_one(1e15),
    "constant": np.full_like(NOISE, 7.0),
    "infinite": with_one(np.inf),
    "not a number": with_one(np.nan),
    "column-major": np.asfortranarray(NOISE),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", CASES)
def test_values(case, dtype):
    x = CASES[case].astype(dtype)
    mean, variance = moments(x)
    with np.errstate(all="ignore"):
        wide = x.astype(np.longdouble)
        scale, eps = np.abs(wide).mean(AXES), np.finfo(dtype).eps
        assert not np.any(np.abs(mean - wide.mean(AXES)) > 4 * eps * scale)
        # Two passes would measure from the rounded mean too.
        expected = np.square(wide - mean[:, None, None]).mean(AXES)
    np.testing.assert_allclose(variance, expected.astype(dtype), rtol=8 * eps)


def test_squares_that_overflow_give_infinity():
    assert np.all(moments((NOISE * 1e25 + 1e31).astype(np.float32))[1] == np.inf)


def test_blocks_are_finished_one_by_one_in_the_order_of_memory():
    assert (
        "67 tasks, in tiles of 1 of 67 x 1 of 19"
        in moments.program(np.resize(NOISE, (67, 19, 48, 48))).explain()
    )


def test_other_centres_and_gradients():
    x = NOISE.reshape(-1, 23)[:3600].reshape(600, 138)
    x = np.tile(x, 4)
    for fn in (
        lambda x: ((x - x.mean()) ** 2).sum(),
        lambda x: ((x - x.sum() / 3) ** 2).sum(),
        lambda x: ((x - x.mean(0)) ** 2).sum(),
        lambda x: ((x - x.mean()) * (x - x.mean(1, keepdims=True))).sum(),
        lambda x: ((x - x.mean()) / x.std())[:5],
    ):
        np.testing.assert_allclose(lt.jit(fn)(x), fn(x), rtol=1e-12)
    value, slope = lt.value_and_grad(np.var)(x)
    np.testing.assert_allclose(value, x.var(), rtol=1e-14)
    np.testing.assert_allclose(slope, 2 * (x - x.mean()) / x.size, rtol=1e-9, atol=1e-20)
