"""Programs that are long, wide or large."""

import subprocess

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.runtime import compiler


def plan_of(fn, *args):
    return lt.jit(fn).program(*args)._executable.planned.plan


def chain(x, steps):
    for _ in range(steps):
        x = np.tanh(x) * 1.001
    return x.sum()


def chain_gradient(x, steps):
    slope = np.ones_like(x)
    for _ in range(steps):
        slope *= (1 - np.tanh(x) ** 2) * 1.001
        x = np.tanh(x) * 1.001
    return slope


@pytest.mark.parametrize("steps", [400, pytest.param(25_000, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_long_chain_and_its_gradient_share_a_few_kernels(steps):
    x = np.linspace(0.01, 0.2, 50)
    before = lt.cache.info().compiled
    np.testing.assert_allclose(lt.grad(chain)(x, steps), chain_gradient(x, steps), rtol=1e-8)
    assert lt.cache.info().compiled - before < 30


def test_a_long_chain_of_views():
    def shuffled(x):
        for step in range(120):
            x = x.T.reshape(6, 10) if step % 2 else x[::-1].reshape(4, 15)
        return x

    x = np.arange(60.0).reshape(6, 10)
    np.testing.assert_array_equal(lt.jit(shuffled)(x), shuffled(x))


def test_chained_diamonds_and_stencils_do_not_blow_up():
    def diamonds(x):
        for _ in range(60):
            x = (x + 1) * 0.5 - (x - 1) * 0.25
        return x

    def stencils(x):
        for _ in range(60):
            x = x[2:] + x[:-2] - x[1:-1]
        return x

    x = np.linspace(-1, 1, 30_011)
    for fn in (diamonds, stencils):
        np.testing.assert_array_equal(lt.jit(fn)(x), fn(x))
        assert sum(len(kernel.source) for kernel in lt.jit(fn).program(x).kernels) < 60 * 4000


@pytest.mark.parametrize("length", [1, 37])
@pytest.mark.slow
def test_stacking_thousands_of_arrays_makes_no_giant_kernel(length):
    arrays = list(np.arange(5000.0 * length).reshape(5000, length))
    stack = lt.jit(lambda arrays: np.stack(arrays) * 2)
    np.testing.assert_array_equal(stack(arrays), np.stack(arrays) * 2)
    sources = {step.source for step in stack.program(arrays)._executable.planned.plan.steps}
    assert sum(len(source.render()) for source in sources) < 50_000


@pytest.mark.slow
def test_more_than_two_to_the_31_elements():
    size = 2**31 + 37
    x = np.zeros(size, np.int8)
    x[[5, -3]] = 1, 7

    def read(x, where):
        return x.sum(), x.argmax(), x[where], x[::-1][:4] * 2, x[37:].reshape(2, -1).max(axis=1)

    where = np.array([size - 3, 5, -3])
    for got, want in zip(lt.jit(read)(x, where), read(x, where), strict=True):
        np.testing.assert_array_equal(got, want)
    written = lt.jit(lambda x: x[::-1] + 1)(x)
    assert (written[2], written[-6], np.count_nonzero(written != 1)) == (8, 2, 2)


def test_what_is_too_large_raises_and_the_next_call_works():
    outer = lt.jit(lambda x: x[:, None] * x)
    with_temporary = lt.jit(lambda x: np.cumsum(x[:, None] * x, axis=0).max())
    for fn in (outer, with_temporary):
        for size in (10**7, 2**32):
            with pytest.raises(MemoryError if size < 2**32 else ValueError):
                fn(np.broadcast_to(np.float64(1), size))
        assert np.max(fn(np.array([1.0, 0.0]))) == 1


def test_a_bad_index_that_a_worker_finds_raises_and_the_next_call_works():
    table, ids = np.arange(6400.0).reshape(100, 64), np.arange(50_000) % 100
    rows = lt.jit(lambda table, ids: table[ids] * 2)
    slope = lt.grad(lambda table, ids: table[ids].sum())
    for fn in (rows, slope):
        for bad in (100, -101, 2**62):
            with pytest.raises(
                IndexError, match=rf"index {bad} is out of bounds .* size 100 .*test_scale.py"
            ):
                fn(table, np.append(ids[1:], bad))
    np.testing.assert_array_equal(rows(table, ids), table[ids] * 2)
    np.testing.assert_array_equal(slope(table, ids), np.full((100, 64), 500.0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_along_any_axis_are_as_accurate_as_pairwise(dtype):
    tenth = dtype(0.1)
    for shape, axis in [
        ((2**22,), 0),
        ((2**17, 37), 0),
        ((9, 2**18), 1),
        ((600, 20, 300), (0, 2)),
        ((900, 5000), 0),
    ]:
        x = np.full(shape, tenth)
        got = lt.jit(lambda x, axis=axis: x.sum(axis=axis))(x)
        exact = np.longdouble(tenth) * (x.size // got.size)
        assert np.abs(got / exact - 1).max() <= 4 * np.finfo(dtype).eps


NAMES = ["x", "for", "a b", "*/ /*", 'q"\\\n{{ y }}', "v0", "task", "9", "", "é", "lt_min", "??/"]


def test_any_name_leaves_the_shown_source_valid(tmp_path):
    inputs = [lt.placeholder((40,), lt.float32, name=name or None) for name in NAMES]
    [kernel] = lt.compile(inputs, sum(inputs[1:], inputs[0]).sum()).kernels
    assert "const float *const x = " in kernel.source
    (tmp_path / "kernel.c").write_text(kernel.source)
    command = [*compiler.find().command, "-c", "kernel.c", "-o", "kernel.o"]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
