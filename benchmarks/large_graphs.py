"""The time from tracing to the first answer for very large graphs, each with an empty kernel cache."""

import time

import numpy as np

from benchmarks.engines import jitted
from benchmarks.measuring import empty_caches, in_new_process, target
from benchmarks.suite import Workload, f64, normal


def chain(operations):
    def fn(xp, x):
        for _ in range(operations // 4):
            x = x - 0.0001 * xp.sin(x) * 0.5
        return xp.sum(x)

    return Workload("graphs", fn, normal(f64, 100), wrt=(0,))


def diamonds(depth):
    def fn(xp, x):
        for _ in range(depth):
            x = 0.1 * xp.tanh(x) + 0.9 * xp.flip(x)
        return xp.sum(x * x)

    return Workload("graphs", fn, normal(f64, 10_000), wrt=(0,))


def stencils(depth):
    def fn(xp, u):
        for _ in range(depth):
            u = (xp.roll(u, 1, axis=0) + xp.roll(u, -1, axis=0) + xp.roll(u, 1, axis=1) + u) / 4
        return xp.sum(u * u)

    return Workload("graphs", fn, normal(f64, (100, 100)), wrt=(0,))


def stack(count):
    return Workload("graphs", lambda xp, *arrays: xp.stack(arrays), normal(f64, *[100] * count))


def first_answer(make, size):
    """Seconds to the first answer, and the lines of the longest kernel."""
    workload = make(size)
    args, fn = workload.args(np.random.default_rng(0)), jitted(workload)
    start = time.perf_counter()
    result = fn(*args)
    elapsed = time.perf_counter() - start
    workload.check(args, result)
    return elapsed, max(kernel.source.count("\n") for kernel in fn.program(*args).kernels)


def cold(make, size):
    with empty_caches():
        return in_new_process(first_answer, make, size)


def large_graphs(options):
    """long chains with their gradients, chained diamonds and stencils, and stacking many arrays"""
    operations, count, depth = options.operations, options.operations // 10, options.depth
    (short, _), (long, _) = cold(chain, count), cold(chain, operations)
    stacking, lines = cold(stack, count)
    chained = f"{operations:,} chained operations with the gradient"
    rows = [
        target(f"{chained}: seconds", long, at_most=120),
        target(f"{chained}: time / that of {count:,}", long / short, at_most=20),
        target(
            f"Stacking {count:,} arrays: seconds", stacking, f"longest kernel {lines:,} lines", at_most=10
        ),
    ]
    for make in (diamonds, stencils):
        (shallow, _), (deep, _) = cold(make, depth // 2), cold(make, depth)
        measure = f"{depth} chained {make.__name__} with the gradient: time / that of {depth // 2}"
        rows.append(target(measure, deep / shallow, f"{deep:.2f} s", at_most=4))
    return {"targets": rows}
