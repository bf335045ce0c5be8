import numpy as np
import pytest

import lazytensor as lt


def _assert_same(got, want, rtol, label):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), label
    if rtol and want.dtype.kind in "fc":
        tiny = np.finfo(want.dtype).smallest_subnormal
        np.testing.assert_allclose(got, want, rtol=rtol, atol=4 * tiny, err_msg=label)
        return
    np.testing.assert_array_equal(got, want, err_msg=label)
    if want.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]), label)


@pytest.fixture
def agree():
    """Check that `fn(xp, *args)`, a list or dict of arrays, is the same compiled as in NumPy."""

    def check(fn, *args, rtol=0):
        with np.errstate(all="ignore"):
            want = fn(np, *args)
        got = lt.jit(lambda *traced: fn(lt, *traced))(*args)
        assert len(got) == len(want)
        for key in want if isinstance(want, dict) else range(len(want)):
            _assert_same(got[key], want[key], rtol, f"output {key}")

    return check


@pytest.fixture
def same_error():
    """Check that `fn(xp, *args)` raises while it is recorded, with the type of NumPy's error."""

    def check(fn, *args):
        with pytest.raises((ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError)) as expected:
            fn(np, *args)
        kind = next(k for k in expected.type.__mro__ if not k.__name__.startswith(("_", "UFunc")))
        with pytest.raises(kind) as raised:
            fn(lt, *[lt.placeholder(arg.shape, arg.dtype) for arg in args])
        return str(raised.value)

    return check
