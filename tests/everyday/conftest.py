import warnings

import numpy as np
import pytest

import lazytensor as lt

STEP = 1e-6


def in_numpy(fn, *args):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return fn(*args)


def assert_same(got, want):
    got, want = lt.tree.leaves(got), lt.tree.leaves(want)
    assert len(got) == len(want)
    for place, (ours, theirs) in enumerate(zip(map(np.asarray, got), map(np.asarray, want), strict=True)):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), f"result {place}"
        if theirs.dtype.kind in "fc":
            tolerance = 64 * np.finfo(theirs.dtype).eps
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=f"result {place}")
        else:
            np.testing.assert_array_equal(ours, theirs, f"result {place}")


@pytest.fixture
def normal():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.standard_normal(shape)


@pytest.fixture
def agree():
    """Check that `fn`, written with NumPy's functions, gives the same arrays when it is compiled."""
    return lambda fn, *args: assert_same(lt.jit(fn)(*args), in_numpy(fn, *args))


@pytest.fixture
def agree_lazily():
    """The same, on lazy arrays."""
    return lambda fn, *args: assert_same(lt.evaluate(fn(*map(lt.asarray, args))), in_numpy(fn, *args))


@pytest.fixture
def slopes_agree():
    """Check the gradient of a random sum of `fn`'s float results against differences taken in NumPy."""

    def check(fn, *args):
        rng = np.random.default_rng(1)
        weights = [rng.standard_normal(np.shape(x)) for x in lt.tree.leaves(in_numpy(fn, *args))]

        def loss(args):
            pairs = zip(lt.tree.leaves(fn(*args)), weights, strict=True)
            return sum(np.sum(np.where(np.isnan(x), 0, x) * w) for x, w in pairs if x.dtype == np.float64)

        for place, got in enumerate(lt.grad(loss)(args)):
            want = np.zeros_like(got)
            for index in np.ndindex(want.shape):
                for sign in (1, -1):
                    moved = [x.copy() for x in args]
                    moved[place][index] += sign * STEP
                    want[index] += sign * in_numpy(loss, moved) / (2 * STEP)
            np.testing.assert_allclose(got, want, 1e-5, 1e-6, err_msg=f"argument {place}")

    return check


@pytest.fixture
def same_error():
    """Check that `fn` raises when it is compiled and run, with the type of NumPy's error."""

    def check(fn, *args):
        with pytest.raises((ValueError, TypeError, IndexError, RuntimeError, ZeroDivisionError)) as expected:
            in_numpy(fn, *args)
        with pytest.raises(next(k for k in expected.type.__mro__ if not k.__name__.startswith(("_", "UF")))):
            lt.jit(fn)(*args)

    return check
