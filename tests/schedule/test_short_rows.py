"""Reductions along and across short rows, and running totals, at lengths that leave each remainder."""

import numpy as np
import pytest

import lazytensor as lt

pytestmark = pytest.mark.slow


def whole_numbers(shape, dtype):
    """Their sums are exact in any order, and they tie often."""
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


def across_rows(x):
    return x.sum(0), x[:, 0] @ x, x.cumsum(0), x.ravel().cumsum(), x.cumsum(1), x[::-1, ::2].sum(0)


def along_rows(x):
    return x.max(1), x.min(1), x.argmax(1), x.argmin(1), (x * x).sum(1), x - x.max(1, keepdims=True)


def assert_same(fn, x):
    for found, expected in zip(lt.jit(fn)(x), fn(x), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("width", [5, 19, 333, 2051])
def test_across_rows(width, dtype):
    for rows in (17, 18, 19, 20, 33, 601, 602, 603, 604, 4201, 4202, 4203):
        assert_same(across_rows, whole_numbers((rows, width), dtype))


def test_across_the_middle_and_outer_axes():
    for rows in (17, 22, 35):
        x = whole_numbers((23, rows, 5, 37), np.float32)
        assert_same(lambda x: (x.sum(1), x.sum((0, 1)), x[:, :, 2].sum((0, 1)), x.sum((0, 2))), x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("width", [5, 8, 10, 16, 17, 64])
def test_along_rows(width, dtype):
    for rows in (21, 5003):
        x = whole_numbers((rows, width), dtype)
        if x.dtype.kind == "f":
            x[3, 2] = x[3, -1] = x[4, 0] = x[-1, -1] = np.nan
        assert_same(along_rows, x)


def test_rows_of_ten_are_gathered_by_a_stride_that_gcc_cannot_see():
    [kernel] = lt.jit(lambda x: x.max(1)).program(np.ones((5003, 10), np.float32)).kernels
    assert "x[i0 * stride" in kernel.source


def test_a_write_to_an_axis_of_size_zero_raises():
    def write(x, at):
        x = x.copy()
        x[at] = 1
        return x

    with pytest.raises(IndexError, match="size 0"):
        lt.jit(write)(np.zeros(0), np.array([0]))
