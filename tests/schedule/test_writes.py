"""Writes cost what they write, and a long series of them shares a few kernels."""

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.schedule.loops import LoopKernel

random = np.random.default_rng(0).random


def diffusion(u):
    for _ in range(200):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])


def rows(x, y):
    for i in range(1, len(x)):
        x[i] = 0.9 * x[i - 1] + y[i]


def substitution(lower, b):
    for i in range(len(b)):
        b[i] = (b[i] - lower[i, :i] @ b[:i]) / lower[i, i]


def elimination(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


def relaxation(a, b):
    for _ in range(100):
        b[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])
        a, b = b, a


SERIES = {
    diffusion: [random(20_000)],
    rows: [random((200, 5)), random((200, 5))],
    substitution: [random((100, 100)) + 50 * np.eye(100), random(100)],
    elimination: [random((100, 100)) + 50 * np.eye(100)],
    relaxation: [random((150, 150)), random((150, 150))],
}


@pytest.mark.parametrize("function", SERIES)
def test_a_series_of_writes_shares_kernels(function):
    ours, theirs = ([array.copy() for array in SERIES[function]] for _ in range(2))
    program = lt.jit(function).program(*ours)
    program(*ours)
    function(*theirs)
    for result, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-11, atol=1e-14)
    plan = program._executable.planned.plan
    assert len({step.source.digest for step in plan.steps}) <= 10
    assert function is diffusion or plan.arena_bytes < max(1000, ours[0].nbytes // 8)  # a few rows


def longest_pass(program):
    """The most iterations of any stage that a loop's body has, or that a program without loops has."""

    def within(kernel):
        if isinstance(kernel, LoopKernel):
            return max(map(within, kernel.inner))
        return max(stage.iterations for stage in kernel.stages)

    kernels = [kernel for launch in program._executable.planned.schedule.launches for kernel in launch]
    return max(map(within, [kernel for kernel in kernels if isinstance(kernel, LoopKernel)] or kernels))


def test_swapping_rows_of_an_argument_costs_rows():
    def swap(x, i):
        kept = x[i].copy()
        x[i] = x[0]
        x[0] = kept
        return kept.sum()

    x = random((1000, 30))
    expected = x.copy()
    program = lt.jit(swap).program(x, np.int64(7))
    assert program(x, np.int64(7)) == pytest.approx(swap(expected, 7))
    np.testing.assert_array_equal(x, expected)
    assert longest_pass(program) == 30


def test_nested_loops_fill_a_table_in_place():
    def paths(table):
        def row(i, table):
            def cell(j, table):
                table[i, j] += np.minimum(table[i - 1, j], table[i, j - 1])
                return table

            return lt.fori_loop(1, 40, cell, table)

        return lt.fori_loop(1, 50, row, table)

    costs = random((50, 40))
    expected = costs.copy()
    for i, j in np.ndindex(49, 39):
        expected[i + 1, j + 1] += min(expected[i, j + 1], expected[i + 1, j])
    program = lt.jit(paths).program(costs)
    np.testing.assert_array_equal(program(costs), expected)
    assert longest_pass(program) == 1


def test_the_gradient_of_row_writes_costs_rows():
    def last(x):
        for i in range(1, 50):
            x[i] = np.sin(x[i - 1])
        return x.sum()

    x = random((50, 40))
    values = [x[0]]
    for _ in range(48):
        values.append(np.sin(values[-1]))
    expected = np.zeros_like(x)
    expected[0] = 1 + np.cumprod(np.cos(values), axis=0).sum(0)
    program = lt.grad(last).program(x)
    np.testing.assert_allclose(program(x), expected)
    launches = program._executable.planned.schedule.launches
    assert sum(stage.iterations for launch in launches for stage in launch[0].stages) < 12 * x.size
