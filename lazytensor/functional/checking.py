"""Checking a function's gradient against finite differences."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.functional.derive import grad
from lazytensor.graph.dtypes import Array, is_inexact
from lazytensor.programs.calls import CallArguments, Signature
from lazytensor.programs.computation import output_leaves
from lazytensor.programs.jit import Jitted, name_of
from lazytensor.statics import Static
from lazytensor.tensor.scopes import current
from lazytensor.tensor.streams import RandomSource
from lazytensor.tensor.tensor import Tensor

_DIRECTIONS = 3


class GradientMismatch(LazyTensorError, AssertionError):
    """A gradient disagrees with finite differences."""


def check_grad(fn: Callable[..., Any], *args: Any) -> None:
    """Raise an AssertionError unless the gradient of `fn` at `args` agrees with central differences.

    Each floating-point leaf of `args` is widened to double precision and moved in a few random directions.
    Results that are not scalars are summed with random weights, so `check_grad(grad(fn), x)` checks
    the second order. Random draws are the same at every point.
    """
    call = CallArguments(Signature(fn), args, {})
    call.leaves = [Static(leaf, None) if isinstance(leaf, RandomSource) else leaf for leaf in call.leaves]
    values = [value.numpy() if isinstance(value, Tensor) else value for value in call.run_time_values()]
    names = [
        n for n, leaf in zip(call.leaf_names(), call.leaves, strict=True) if not isinstance(leaf, Static)
    ]
    varied = [position for position, value in enumerate(values) if is_inexact(np.result_type(value))]
    if not varied:
        raise TypeError(f"{user_line()}: check_grad needs at least one floating-point argument")
    for position in varied:
        values[position] = np.array(values[position], np.result_type(values[position], np.float64))

    def outputs(*tensors: Tensor) -> list[Tensor]:
        assert current.scope.trace is not None
        current.scope.trace.repeats_draws = True
        leaves, _ = output_leaves(call.apply(fn, tensors))
        return [leaf for leaf in leaves if isinstance(leaf, Tensor) and is_inexact(leaf.dtype)]

    forward, random = Jitted(outputs, private=True), np.random.default_rng(0)
    results = forward(*values)
    if not results:
        raise TypeError(f"{user_line()}: check_grad needs {name_of(fn)} to return a floating-point value")
    weights = [_drawn(lambda shape: random.uniform(0.5, 1.5, shape), result) for result in results]
    precision = max(float(np.finfo(result.dtype).eps) for result in results)
    noise = precision * _weighted([np.abs(result) for result in results], [*map(np.abs, weights)])
    slopes = grad(lambda *tensors: _weighted(outputs(*tensors), weights), varied)(*values)

    def moved(position: int, direction: Array, step: float) -> float:
        point = [*values[:position], values[position] + step * direction, *values[position + 1 :]]
        return float(_weighted(forward(*point), weights))

    with np.errstate(all="ignore"):
        for position, slope in zip(varied, slopes, strict=True):
            for _ in range(_DIRECTIONS):
                scale = np.maximum(np.abs(np.nan_to_num(values[position], posinf=0, neginf=0)), 1)
                direction = _drawn(random.standard_normal, slope) * scale
                error, measured = _difference(functools.partial(moved, position, direction), precision, noise)
                claimed = np.sum(slope * direction).real
                allowed = 10 * error + precision**0.4 * np.linalg.norm(np.ravel(slope * direction))
                if not abs(claimed - measured) <= allowed < np.inf:
                    raise GradientMismatch(
                        f"{user_line()}: the gradient of {name_of(fn)} by {names[position]!r} gives the "
                        f"slope {claimed:.9g} in some direction, but finite differences give {measured:.9g}"
                    )


def _drawn(draw: Callable[[tuple[int, ...]], Array], like: Array) -> Array:
    """Random numbers in the shape of `like`, and complex if it is."""
    return draw(like.shape) + 1j * draw(like.shape) if like.dtype.kind == "c" else draw(like.shape)


def _weighted(results: list[Any], weights: list[Array]) -> Any:
    return sum((result * weight).real.sum() for result, weight in zip(results, weights, strict=True))


def _difference(along: Callable[[float], float], precision: float, noise: float) -> tuple[float, float]:
    """The error and value of the best of several central differences."""
    estimates = []
    for step in precision ** (1 / 3) * np.array([1, 1e-2, 1e-4]):
        coarse, fine = ((along(h) - along(-h)) / (2 * h) for h in (step, step / 2))
        estimates.append((float(np.nan_to_num(abs(coarse - fine) + noise / step, nan=np.inf)), fine))
    return min(estimates, key=lambda estimate: estimate[0])
