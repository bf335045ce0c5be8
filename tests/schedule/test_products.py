"""Products whose factors are windows or constants."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lazytensor as lt

rng = np.random.default_rng(0)


def numbers(*shape, dtype=np.float32):
    return rng.integers(-3, 4, shape).astype(dtype)  # so that every sum is exact


def channels_first(x, w, stride):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), w.shape[2:], axis=(2, 3))
    windows = windows[:, :, ::stride, ::stride].transpose(0, 1, 4, 5, 2, 3)
    product = w.reshape(len(w), -1) @ windows.reshape(len(x), w[0].size, -1)
    return np.maximum(product.reshape(len(x), len(w), *windows.shape[-2:]) - w[:, :1, :1, 0], 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_windows_on_the_right(dtype):
    sizes = [(1, 40, 7, 7, 1), (2, 5, 14, 14, 1), (3, 3, 61, 45, 2), (1, 70, 30, 100, 1), (2, 4, 9, 3, 1)]
    cases = [
        (numbers(*size[:4], dtype=dtype), numbers(70, size[1], 3, 3, dtype=dtype), size[4]) for size in sizes
    ]
    compiled = lt.jit(lambda cases: [channels_first(*case) for case in cases])
    for result, case in zip(compiled(cases), cases, strict=True):
        np.testing.assert_array_equal(result, channels_first(*case))


def test_windows_are_not_unfolded():
    x, w = numbers(1, 64, 56, 56), numbers(64, 64, 3, 3)
    program = lt.jit(channels_first).program(x, w, 1)
    assert program._executable.planned.plan.arena_bytes < 1.2 * x.nbytes
    assert len(program.kernels) == 2  # the padding, and the product with all that follows


@pytest.mark.parametrize("is_constant", [False, True])
def test_windows_on_the_left(is_constant):
    x, w = numbers(2, 23, 19, 37), numbers(3 * 3 * 37, 45)

    def channels_last(x, given):
        windows = sliding_window_view(x, (3, 3), axis=(1, 2)).transpose(0, 1, 2, 4, 5, 3)
        return windows.reshape(-1, len(w)) @ (w if is_constant else given)

    np.testing.assert_array_equal(lt.jit(channels_last)(x, w), channels_last(x, w))


def test_both_factors_are_reversed_windows():
    def gram(x):
        windows = sliding_window_view(x[::-1, ::-1], (5, 4)).reshape(-1, 20)
        return windows.T @ windows

    x = numbers(70, 90)
    np.testing.assert_array_equal(lt.jit(gram)(x), gram(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constants_in_any_layout(dtype):
    w, stack = numbers(700, 333, dtype=dtype), numbers(3, 40, 50, dtype=dtype)

    def products(x, w, stack):
        def step(_, h):
            return np.sign(h @ w[:333])

        looped = (
            lt.fori_loop(0, 2, step, x[:, :333]) if isinstance(x, lt.Tensor) else step(1, step(0, x[:, :333]))
        )
        return x @ w, x[:9, :333] @ w.T, x[:, 3:103] @ w[200:0:-2, 7:24], x[:, :40] @ stack, looped

    x = numbers(131, 700, dtype=dtype)
    constants = lt.constant(w), lt.constant(stack)
    for result, expected in zip(
        lt.jit(lambda x: products(x, *constants))(x), products(x, w, stack), strict=True
    ):
        np.testing.assert_array_equal(result, expected)


def test_programs_share_a_packed_constant():
    w = lt.constant(numbers(300, 200))
    compiled = lt.jit(lambda x: x @ w)
    plans = [compiled.program(numbers(rows, 300))._executable.loaded for rows in (20, 600)]
    [first], [second] = ([array for array in plan._constants if array.ndim > 2] for plan in plans)
    assert first is second


def test_a_convolutions_gradient_unfolds_one_sample_at_most():
    x, w = numbers(8, 16, 30, 30), numbers(24, 16, 3, 3)
    seed = numbers(8, 24, 28, 28)
    program = lt.grad(lambda x, w: (lt.nn.conv2d(x, w) * seed).sum(), (0, 1)).program(x, w)
    by_x, by_w = program(x, w)
    windows = sliding_window_view(x, (3, 3), axis=(2, 3))
    np.testing.assert_array_equal(by_w, np.einsum("nchwij,nohw->ocij", windows, seed, optimize=True))
    around = sliding_window_view(np.pad(seed, [(0, 0), (0, 0), (2, 2), (2, 2)]), (3, 3), axis=(2, 3))
    np.testing.assert_array_equal(
        by_x, np.einsum("nohwij,ocij->nchw", around, w[..., ::-1, ::-1], optimize=True)
    )
    assert program._executable.planned.plan.arena_bytes < 2 * seed.nbytes
