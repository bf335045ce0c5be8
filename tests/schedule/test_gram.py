"""Products of a matrix with its own transpose."""

import numpy as np
import pytest

import lazytensor as lt


def whole(*shape, dtype="f8"):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


def uses_the_routine(function, x):
    return "lt_array_routine *)" in "".join(kernel.source for kernel in lt.jit(function).program(x).kernels)


@pytest.mark.parametrize("dtype", ["f8", pytest.param("f4", marks=pytest.mark.slow)])
@pytest.mark.parametrize("shape", [(1100, 31), (1100, 33), (131, 131), (3, 257, 75), (70, 701), (2500, 331)])
def test_values(shape, dtype):
    def products(x):
        spaced = x[..., ::-1, ::2]
        return x.mT @ x, x[..., :400, :] @ x[..., :400, :].mT, spaced.mT @ spaced

    x = whole(*shape, dtype=dtype)
    for got, wanted in zip(lt.jit(products)(x), products(x), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_only_large_symmetric_products_take_the_routine():
    assert uses_the_routine(lambda x: x.T @ x, whole(128, 128))
    assert not uses_the_routine(lambda x: x.T @ x, whole(60, 128))
    assert not uses_the_routine(lambda x: x @ x, whole(128, 128))
    assert not uses_the_routine(lambda x: x.T @ x.T, whole(128, 128))


def test_nan_reaches_only_its_row_and_column():
    x = whole(700, 50)
    x[5, 49], x[699, 3] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(lt.jit(lambda x: x.T @ x)(x), x.T @ x)


def test_in_a_loop_and_its_gradient():
    def total(x):
        return lt.fori_loop(0, 3, lambda i, total: total + (((x + i).T @ (x + i)) ** 2).sum(), 0.0)

    x = whole(700, 50)
    value, slope = lt.jit(lt.value_and_grad(total))(x)
    shifted = [x + i for i in range(3)]
    assert value == sum(((y.T @ y) ** 2).sum() for y in shifted)
    np.testing.assert_array_equal(slope, sum(4 * y @ y.T @ y for y in shifted))
