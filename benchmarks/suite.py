"""What a benchmark program is, and how its answers are checked."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

f32, f64 = np.float32, np.float64


@dataclass(frozen=True)
class Workload:
    group: str
    fn: Callable
    args: Callable[[np.random.Generator], tuple[np.ndarray, ...]]
    wrt: tuple[int, ...] = ()  # when not empty, the job is the value and these gradients
    flops: int = 0  # in its matrix products, when those set its limit
    memory_bound: bool = False  # its limit is reading the inputs and writing the results once
    unread_bytes: int = 0  # of the inputs
    by_hand: Callable | None = None  # the same job as scalar loops, for Numba

    def job(self, xp, value_and_grad):
        """The function to time, on one array namespace."""

        def fn(*args):
            return self.fn(xp, *args)

        return value_and_grad(fn, argnums=self.wrt) if self.wrt else fn

    def examples_of_results(self, args):
        """Arrays with the shapes and dtypes that the job must return."""
        return leaves(self.fn(np, *args)) + [args[i] for i in self.wrt]

    def check(self, args, result):
        """Hold results against float64 NumPy, and each gradient against a central difference."""
        wide = [a.astype(f64) if a.dtype.kind == "f" else a for a in args]
        results, examples = leaves(result), self.examples_of_results(args)
        if [(r.shape, r.dtype) for r in results] != [(x.shape, x.dtype) for x in examples]:
            raise AssertionError("wrong shape or dtype")
        if not all(np.isfinite(r).all() for r in results):
            raise AssertionError("not finite")
        values = results[: len(results) - len(self.wrt)]
        for got, want in zip(values, leaves(self.fn(np, *wide)), strict=True):
            tolerance = 2e-5 if got.dtype == f32 else 1e-10
            if not np.all(np.abs(got - want) <= tolerance * (np.abs(want) + np.mean(np.abs(want)))):
                raise AssertionError("wrong values")
        for i, slope in zip(self.wrt, results[len(values) :], strict=True):
            step = np.random.default_rng(i).standard_normal(slope.shape) * 1e-6
            ahead, behind = (self.fn(np, *wide[:i], wide[i] + s, *wide[i + 1 :]) for s in (step, -step))
            tolerance = 1e-3 if slope.dtype == f32 else 1e-5
            if not abs(np.sum(slope * step) - (ahead - behind) / 2) <= tolerance * np.linalg.norm(
                slope * step
            ):
                raise AssertionError(f"wrong gradient {i}")


class Suite(dict[str, Workload]):
    """Programs by name."""

    def register(self, group, args, **details):
        def add(fn):
            self[fn.__name__] = Workload(group, fn, args, **details)
            return fn

        return add

    def chosen(self, only):
        """The programs with one of these names or groups, or all when there are none."""
        return {name: w for name, w in self.items() if not only or {name, w.group} & set(only)}


def leaves(tree):
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [np.asarray(tree)]


def normal(dtype, *shapes, scale=1.0):
    return lambda r: tuple((scale * r.standard_normal(shape)).astype(dtype) for shape in shapes)


def uniform(dtype, shape, *ranges):
    return lambda r: tuple(r.uniform(low, high, shape).astype(dtype) for low, high in ranges)


def row_softmax(xp, x):
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)
