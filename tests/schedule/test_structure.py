"""The structure that gives the speed: how many kernels there are, and how little they store."""

import re

import numpy as np
import pytest

import lazytensor as lt

rng = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def plan_of(fn, *args):
    return lt.jit(fn).program(*args)._executable.planned.plan


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(x, gain):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5) * gain


def forces(position, mass):
    d = position[None] - position[:, None]
    r2 = (d * d).sum(axis=-1) + 0.01
    return (d * (mass / (r2 * np.sqrt(r2)))[:, :, None]).sum(axis=1)


def diffuse(u):
    return u + 0.1 * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u)


def kernel_sums(a, b):
    k = np.exp(-((a[:, None] - b[None]) ** 2))
    return k.sum(axis=0), k.sum(axis=1)


ONE_KERNEL = {
    "chain": (lambda a, b: np.tanh(a * 2 + b) - 1, normal(301, 257), normal(257)),
    "views": (lambda a, b: a.T * b[::-1] + a.T[:, ::-1].reshape(b.shape), normal(257, 301), normal(301, 257)),
    "total": (lambda a: np.mean(np.exp(a[::2]) ** 2), normal(601, 257)),
    "softmax": (softmax, normal(7, 43, 257)),
    "column softmax": (lambda x: softmax(x.T).T, normal(33, 5003)),
    "layer norm": (layer_norm, normal(301, 257), normal(257)),
    "siblings": (lambda x: (x.min(axis=0), x.max(axis=0), (x * x).sum(axis=0)), normal(5003, 37)),
    "channels": (lambda x: (x.mean(axis=(0, 2, 3)), x.var(axis=(0, 2, 3))), normal(5, 19, 23, 29)),
    "forces": (forces, normal(601, 3, dtype=np.float64), normal(601, dtype=np.float64)),
    "row and column sums": (kernel_sums, normal(1201), normal(1301)),
    "stencil": (diffuse, normal(301, 257)),
    "concat": (lambda a, b: np.concatenate([np.exp(a), b * 2], axis=1), normal(301, 257), normal(301, 31)),
    "epilogue": (lambda x, w, b: np.tanh(x @ w + b), normal(301, 67), normal(67, 257), normal(257)),
    "long chain": (lambda a: np.tanh(np.log1p(np.exp(a / 3) / 2) / 5), normal(301, 257)),
    "attention": (lambda q, k, v: softmax(q @ k.mT / 4) @ v, *[normal(9, 301, 19) for _ in range(3)]),
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_one_kernel_and_no_large_temporary(name):
    fn, *args = ONE_KERNEL[name]
    compiled = lt.jit(fn)
    expected = lt.tree.leaves(fn(*[a.astype(np.float64) for a in args]))
    for got, want in zip(lt.tree.leaves(compiled(*args)), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5 * np.abs(want).max())
    assert len(compiled.program(*args).kernels) == 1
    assert plan_of(fn, *args).arena_bytes <= 512 * 1024


def test_a_long_chain_is_two_loops_only_on_a_large_array():
    chain = lt.jit(ONE_KERNEL["long chain"][0])
    [small], [large] = (chain.program(normal(n)).kernels for n in (1000, 100_000))
    assert [x.source.count("#pragma omp simd") for x in (small, large)] == [1, 2]


@pytest.mark.parametrize("use", [np.trace, lambda k: k[::2, ::2].sum(), lambda k: k[3] + 1])
def test_a_long_chain_is_not_stored_for_a_reader_of_part_of_it(use):
    chain = ONE_KERNEL["long chain"][0]
    assert plan_of(lambda a: use(chain(a[:, None] - a)), normal(5003)).arena_bytes < 100_000


def test_two_products_that_update_arguments_share_a_pass_over_the_matrix():
    def both(x, y, a):
        x += a @ np.ones(len(y))
        y += np.ones(len(x)) @ a

    x, y, a = np.ones(1201), np.ones(1301), normal(1201, 1301, dtype=np.float64)
    compiled = lt.jit(both)
    compiled(x, y, a)
    np.testing.assert_allclose(np.r_[x, y], 1 + np.r_[a.sum(axis=1), a.sum(axis=0)], atol=1e-11)
    assert len(compiled.program(x, y, a).kernels) == 1


def test_the_whole_gradient_of_layer_norm_is_one_kernel():
    x, gain, weight = normal(4099, 257), normal(257), normal(4099, 257)
    fn = lt.value_and_grad(lambda x, gain, weight: (layer_norm(x, gain) * weight).sum(), argnums=(0, 1))
    assert len(fn.program(x, gain, weight).kernels) == 1
    assert plan_of(fn, x, gain, weight).arena_bytes < x.nbytes / 10


def test_distances_are_never_stored():
    def nearest(points, centres):
        return ((points[:, None] - centres[None]) ** 2).sum(axis=-1).argmin(axis=1)

    for width in (3, 11, 37):
        points, centres = normal(5003, width, dtype=np.float64), normal(41, width, dtype=np.float64)
        np.testing.assert_array_equal(lt.jit(nearest)(points, centres), nearest(points, centres))
        assert plan_of(nearest, points, centres).arena_bytes <= 2 * centres.nbytes


def test_temporaries_reuse_the_room_of_dead_ones():
    def sweeps(u):
        for _ in range(12):
            u = diffuse(u)
        return u

    u = normal(200, 300)
    np.testing.assert_array_equal(lt.jit(sweeps)(u), sweeps(u))
    plan = plan_of(sweeps, u)
    assert plan.arena_bytes < 2.1 * u.nbytes
    assert len(plan.steps) <= 2  # the first value's copy, and the loop


def test_a_temporary_is_updated_in_place():
    def normalised(x):
        y = np.exp(x)
        z = np.tanh(y / y.max())
        return z / z.max()

    x = normal(300_007)
    np.testing.assert_allclose(lt.jit(normalised)(x), normalised(x), rtol=1e-5)
    assert plan_of(normalised, x).arena_bytes < 1.1 * x.nbytes


def test_stacked_arrays_share_a_small_kernel_and_are_written_in_place():
    def batch(images):
        return np.stack(images).transpose(0, 3, 1, 2).astype(np.float32) / 255

    images = [rng.integers(0, 256, (37, 41, 3), dtype=np.uint8) for _ in range(40)]
    np.testing.assert_array_equal(lt.jit(batch)(images), batch(images))
    plan = plan_of(batch, images)
    assert plan.arena_bytes == 0
    assert len({step.source.digest for step in plan.steps}) == 1
    assert all(step.beside_previous for step in plan.steps[1:])


def test_the_interior_of_a_stencil_has_no_branch_or_division():
    [kernel] = lt.jit(diffuse).program(normal(301, 257)).kernels
    loops = re.findall(r"#pragma omp simd\n(.*?)}", kernel.source, re.DOTALL)
    assert loops
    assert not any(mark in loop for loop in loops for mark in ("if (", "?", "%", " / "))


def training_step(x, y, w1, w2, rate):
    def loss(w1, w2):
        p = softmax(np.tanh(x @ w1) @ w2)
        return -(y * np.log(p)).sum() / len(x)

    value, (d1, d2) = lt.value_and_grad(loss, argnums=(0, 1))(w1, w2)
    return value, w1 - rate * d1, w2 - rate * d2


def kernels_for_batch(size):
    shapes = [(size, 64), (size, 10), (64, 48), (48, 10)]
    plan = plan_of(training_step, *[lt.placeholder(shape, lt.float32) for shape in shapes], 0.1)
    return frozenset(step.source.digest for step in plan.steps)


def test_batch_sizes_fall_into_a_few_classes():
    assert len({kernels_for_batch(n) for n in (4097, 5000, 8192, 10_007, 65_536, 10**6, 3 * 10**7)}) == 1
    assert len({kernels_for_batch(n) for n in (513, 640, 1000, 1024, 3001, 4096)}) == 1
    assert len({kernels_for_batch(n) for n in (65, 100, 128, 256, 500, 512)}) == 1
    assert len({kernels_for_batch(n) for n in (17, 32, 37, 48, 64)}) == 1


def test_explain_says_why_a_value_is_stored_and_why_kernels_stay_apart():
    text = lt.jit(lambda x: np.exp(x) / np.exp(x).sum()).program(normal(100_003)).explain()
    assert "2 kernels" in text
    assert "needs the whole of sum" in text
    assert "it is needed in several places" in text
    assert "test_structure.py:" in text


def test_profile_gives_each_kernel_a_time_a_rate_and_a_line():
    x = normal(100_003)
    lines = lt.jit(lambda x: x / x.sum()).program(x).profile(x).splitlines()
    assert "GB/s" in lines[0]
    assert [bool(re.search(r"µs.*test_structure.py:\d+", line)) for line in lines[1:]] == [True, True, False]


def test_both_passes_of_a_long_argmax_are_named_for_it():
    report = lt.jit(lambda x: x.argmax()).program(normal(100_003)).explain()
    assert re.findall(r"kernel \d: (.*)", report) == ["argmax", "argmax"]


def test_a_product_of_broadcast_operands_keeps_its_three_loops():
    def gram(v):
        a = np.broadcast_to(v, (33, 60))
        return a @ a.T

    for v in (np.arange(60.0), np.float64(3)):
        np.testing.assert_array_equal(lt.jit(gram)(v), gram(v))


def test_a_costly_function_of_short_rows_runs_in_one_long_loop():
    x = normal(5003, 7)
    np.testing.assert_allclose(lt.jit(softmax)(x), softmax(x), rtol=2e-6)
    [kernel] = lt.jit(softmax).program(x).kernels
    assert re.search(r"\* 7; i0\+\+\) {[^}]*lt_exp_f32", kernel.source)


def test_a_cast_through_an_integer_loses_the_sign_of_zero():
    x = np.resize([-0.5, -0.0], 37)
    for dtype in (np.int32, np.int64, np.int8):
        assert not np.signbit(lt.jit(lambda x, dtype=dtype: x.astype(dtype).astype(float))(x)).any()
