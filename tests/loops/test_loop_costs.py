"""What loops cost, read from their schedules: nothing here is timed."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.runtime import target
from lazytensor.schedule.loops import LoopKernel
from lazytensor.transforms import loop_segments


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def loops(function, *arguments):
    return [
        k
        for report in function.program(*arguments).kernels
        for k in report._kernels
        if isinstance(k, LoopKernel)
    ]


def step_work(kernel):
    """The most elements that one stage of a step touches, at any depth."""
    return max(
        step_work(x) if isinstance(x, LoopKernel) else max(stage.iterations for stage in x.stages)
        for x in kernel.inner
    )


def largest(kernels):
    return max(buffer.bytes for kernel in kernels for buffer in kernel.buffers)


def source(function, *arguments):
    return "".join(kernel.source for kernel in function.program(*arguments).kernels)


def recurrence(x):
    y = np.zeros_like(x)
    for i in range(1, len(x)):
        y[i] = np.sin(y[i - 1]) + x[i]
    return y.sum()


def test_a_gradient_keeps_elements_and_not_arrays():
    x = normal(10_000)
    found = loops(lt.grad(recurrence), x)
    assert largest(found) <= x.nbytes
    assert max(map(step_work, found)) == 1


def test_the_gradient_of_a_shift_touches_only_the_shifted():
    def step(queue, at):
        taken = queue[at]
        queue[at + np.arange(8)] = queue[at + 1 + np.arange(8)]
        return queue, taken**2

    gradient = lt.grad(lambda q, ats: lt.scan(step, q, ats)[1].sum())
    assert max(map(step_work, loops(gradient, normal(2000), np.arange(1990)))) == 8


def test_a_write_under_a_branch_is_in_place():
    def mark(y, i):
        y = y.copy()
        y[i] = np.exp(y[i - 1])
        return y

    @lt.jit
    def marks(x):
        return lt.fori_loop(0, len(x), lambda i, y: lt.cond(x[i] > 0, mark, lambda y, _: y, y, i), -x * x)

    assert max(map(step_work, loops(marks, normal(5000)))) == 1


def test_uneven_lanes_write_in_place():
    @lt.vmap
    def totals(x):
        i, y = 1, np.zeros_like(x)
        while i < len(x) - (x[0] > 0):
            y[i] = y[i - 1] + x[i]
            i += 1
        return y

    [outer] = loops(totals, normal(4, 2000))
    assert max(step_work(inner) for inner in outer.inner if isinstance(inner, LoopKernel)) == 1


def test_a_tape_is_not_cleared_for_steps_that_never_run():
    def grown(x):
        return lt.while_loop(lambda y: y.sum() < 1000, lambda y: y * y + y, x, max_steps=100_000).sum()

    kernels = [k for report in lt.grad(grown).program(np.ones(100)).kernels for k in report._kernels]
    assert max(stage.iterations for kernel in kernels for stage in kernel.stages) <= 100


def test_a_tape_past_its_share_of_memory_is_cut_into_segments(monkeypatch):
    def wave(x):
        for _ in range(400):
            x = np.sin(x) + 0.01
        return x.sum()

    x = normal(1000)
    whole = lt.grad(wave)(x)
    monkeypatch.setattr(loop_segments.system, "physical_bytes", lambda: 400 * x.nbytes)
    gradient = lt.grad(lambda x: wave(x))
    np.testing.assert_allclose(gradient(x), whole)
    assert largest(loops(gradient, x)) < 100 * x.nbytes


def test_independent_steps_are_array_operations():
    @lt.jit
    def piecewise(x):
        y = np.zeros_like(x)
        for i in range(len(x)):
            y[i] = np.log1p(x[i]) if x[i] > 0 else x[i] ** 2
        return y

    x = normal(1000)
    assert not loops(piecewise, x)
    np.testing.assert_allclose(piecewise(x), np.where(x > 0, np.log1p(np.abs(x)), x**2))


def test_a_sum_in_lanes_keeps_its_order():
    def filtered(x, taps):
        y = np.zeros(len(x) - len(taps))
        for i in range(len(y)):
            for k in range(len(taps)):
                y[i] += taps[k] * x[i + k]
        return y

    np.testing.assert_array_equal(
        lt.jit(filtered)(normal(500), normal(30)), filtered(normal(500), normal(30))
    )


def rows(values, starts):
    y = np.zeros(len(starts) - 1)
    for i in range(len(y)):
        for k in range(starts[i], starts[i + 1]):
            y[i] += values[k]
    return y


def test_sums_in_order_do_not_wait_for_each_other():
    def product(a, x):
        y = np.zeros(len(a))
        for j in range(len(x)):
            y += a[:, j] * x[j]
        return y

    a, x = normal(100, 90), normal(90)
    np.testing.assert_array_equal(lt.jit(product)(a, x), product(a, x))
    kernels = [k for report in lt.jit(product).program(a, x).kernels for k in report._kernels]
    [stage] = [stage for kernel in kernels for stage in kernel.stages if stage.serial]
    assert stage.inner not in stage.serial


def test_threads_share_independent_steps_and_still_raise():
    values, starts, compiled = normal(30_000), np.arange(0, 30_001, 10), lt.jit(rows)
    [loop] = loops(compiled, values, starts)
    assert (loop.tasks > 1) == (target.host().cores > 1)
    np.testing.assert_array_equal(compiled(values, starts), rows(values, starts))
    with pytest.raises(IndexError, match="index 30000 is out of bounds"):
        compiled(values, starts + 5)


def test_ranges_remove_the_checks_of_a_triangular_nest():
    @lt.jit
    def substituted(a, x):
        for i in range(len(x)):
            x[i] = (x[i] - a[i, :i] @ x[:i]) / a[i, i]

    text = source(substituted, normal(100, 100), normal(100))
    assert "->reject(" not in text
    assert "_lanes[lane]" in text


def test_a_likelihood_takes_its_logarithms_out_of_the_recursion():
    def likelihood(r):
        v, total = 1.0, 0.0
        for t in range(len(r)):
            v = 0.1 + 0.1 * r[t] ** 2 + 0.8 * v
            total += np.log(v)
        return total

    r, compiled = normal(5000), lt.jit(likelihood)
    assert compiled(r) == pytest.approx(likelihood(r), rel=1e-13)
    assert not any(node.op == "log" for loop in loops(compiled, r) for node in loop.stage.loop.body.nodes)


def test_a_carry_that_shrinks_stays_in_its_own_memory():
    def survivors(z):
        for _ in range(30):
            if not len(z):
                break
            z = z * z + 0.1j
            z = z[abs(z) < 2]
        return z

    z = normal(300) + 0.3j
    np.testing.assert_allclose(lt.jit(survivors)(z), survivors(z))


def test_a_large_array_that_shrinks_in_a_loop_is_shared_among_tasks():
    def survivors(x):
        for _ in range(40):
            x = np.sin(x) + 0.3
            x = x[x > 0.01]
        return x

    x, compiled = np.random.default_rng(0).normal(size=200_000), lt.jit(survivors)
    np.testing.assert_allclose(compiled(x), survivors(x), rtol=1e-12)
    assert "tasks" in compiled.program(x).explain().partition("body part")[2]
