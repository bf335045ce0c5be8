"""The steps that optimizers chain together."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lazytensor import tree
from lazytensor.capture.entry import call_held, held
from lazytensor.errors import user_line
from lazytensor.optim.base import (
    EmptyState,
    GradientTransformation,
    identity,
    like,
    next_count,
    paired,
    squared_size,
    without_state,
    zeros,
)

__all__ = [
    "ScaleByAdamState", "ScaleByLionState", "ScaleByRmsState", "ScaleByRssState", "ScaleByScheduleState",
    "TraceState", "add_decayed_weights", "clip", "clip_by_global_norm", "global_norm", "incremental_update",
    "scale", "scale_by_adam", "scale_by_learning_rate", "scale_by_lion", "scale_by_rms", "scale_by_rss",
    "scale_by_schedule", "trace",
]  # fmt: skip


class TraceState(NamedTuple):
    """The decayed sum of past updates."""

    trace: Any


class ScaleByAdamState(NamedTuple):
    """The number of steps taken, and the moving averages of the gradients and of their squares."""

    count: Any
    mu: Any
    nu: Any


class ScaleByScheduleState(NamedTuple):
    """The number of steps taken."""

    count: Any


class ScaleByRmsState(NamedTuple):
    """The moving average of the squares of the gradients."""

    nu: Any


class ScaleByRssState(NamedTuple):
    """The sum of the squares of the gradients."""

    sum_of_squares: Any


class ScaleByLionState(NamedTuple):
    """The number of steps taken, and the moving average of the gradients."""

    count: Any
    mu: Any


def scale(step_size: Any) -> GradientTransformation:
    """Multiply the updates by `step_size`."""
    return without_state(lambda updates: _times(step_size, updates))


def scale_by_schedule(step_size_fn: Callable[[Any], Any]) -> GradientTransformation:
    """Multiply the updates by a function of the number of steps taken, which starts at 0."""

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        return _times(call_held(step_size_fn, state.count), updates), ScaleByScheduleState(
            next_count(state.count)
        )

    return GradientTransformation(lambda params: ScaleByScheduleState(np.int32(0)), update)


def scale_by_learning_rate(learning_rate: Any = None, *, flip_sign: bool = True) -> GradientTransformation:
    """Multiply the updates by minus a rate, or minus a schedule's, so that adding them goes downhill."""
    if learning_rate is None:
        return identity()
    sign = -1 if flip_sign else 1
    if callable(learning_rate):
        return scale_by_schedule(lambda count: sign * call_held(learning_rate, count))
    return without_state(lambda updates: _times(sign * held(learning_rate), updates))


def trace(decay: Any, nesterov: bool = False, accumulator_dtype: Any = None) -> GradientTransformation:
    """Momentum: each update gains `decay` times the last. With `nesterov` it looks one step ahead."""

    def gained(past: Any, new: Any) -> Any:
        return new + like(decay, new) * past

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        totals = paired(gained, state.trace, updates, "gradients")
        result = tree.map(gained, totals, updates) if nesterov else totals
        return result, TraceState(tree.map(like, totals, state.trace))

    return GradientTransformation(lambda params: TraceState(zeros(params, accumulator_dtype)), update)


def scale_by_adam(
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    mu_dtype: Any = None,
    *,
    nesterov: bool = False,
) -> GradientTransformation:
    """The moving average of the gradients, over the root of that of their squares, both without bias."""

    def init(params: Any) -> ScaleByAdamState:
        return ScaleByAdamState(np.int32(0), zeros(params, mu_dtype), zeros(tree.map(np.real, params)))

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        count = next_count(state.count)
        mu = paired(lambda old, new: _moved(old, new, b1), state.mu, updates, "gradients")
        nu = tree.map(lambda old, new: _moved(old, squared_size(new), b2), state.nu, updates)
        # In float32, 1 - 0.999 ** 1 would have only four right digits.
        steps = np.astype(count, np.float64)
        if nesterov:
            ahead = _times(b1 / (1 - b1 ** (steps + 1)), mu)
            means = tree.map(np.add, ahead, _times((1 - b1) / (1 - b1**steps), updates))
        else:
            means = _times(1 / (1 - b1**steps), mu)
        result = tree.map(direction, means, _times(1 / (1 - b2**steps), nu))
        return result, ScaleByAdamState(count, tree.map(like, mu, state.mu), tree.map(like, nu, state.nu))

    def direction(mean: Any, power: Any) -> Any:
        return mean / (np.sqrt(power + like(eps_root, power)) + like(eps, power))

    return GradientTransformation(init, update)


def scale_by_rms(
    decay: Any = 0.9,
    eps: Any = 1e-8,
    initial_scale: Any = 0.0,
    eps_in_sqrt: bool = True,
    bias_correction: bool = False,
) -> GradientTransformation:
    """The gradients, over the root of the moving average of their squares."""
    if bias_correction:
        raise TypeError(
            f"{user_line()}: bias_correction is not supported. Use scale_by_adam(b1=0.0), which has it"
        )

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        nu = paired(
            lambda old, new: like(_moved(old, squared_size(new), decay), old), state.nu, updates, "gradients"
        )
        return tree.map(direction, updates, nu), ScaleByRmsState(nu)

    def direction(gradient: Any, power: Any) -> Any:
        floor = like(eps, power)
        return gradient / (np.sqrt(power + floor) if eps_in_sqrt else np.sqrt(power) + floor)

    return GradientTransformation(lambda params: ScaleByRmsState(_levels(params, initial_scale)), update)


def scale_by_rss(initial_accumulator_value: Any = 0.1, eps: Any = 1e-7) -> GradientTransformation:
    """The gradients, over the root of the sum of all their squares so far."""

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        sums = paired(
            lambda old, new: like(old + squared_size(new), old), state.sum_of_squares, updates, "gradients"
        )
        return tree.map(direction, updates, sums), ScaleByRssState(sums)

    def direction(gradient: Any, total: Any) -> Any:
        return gradient / np.sqrt(np.where(total > 0, total + like(eps, total), 1))

    return GradientTransformation(
        lambda params: ScaleByRssState(_levels(params, initial_accumulator_value)), update
    )


def scale_by_lion(b1: Any = 0.9, b2: Any = 0.99, mu_dtype: Any = None) -> GradientTransformation:
    """The sign of a blend, by `b1`, of the gradients with their moving average, which decays by `b2`."""

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        signs = paired(lambda old, new: np.sign(_moved(old, new, b1)), state.mu, updates, "gradients")
        mu = tree.map(lambda old, new: like(_moved(old, new, b2), old), state.mu, updates)
        return signs, ScaleByLionState(next_count(state.count), mu)

    return GradientTransformation(
        lambda params: ScaleByLionState(np.int32(0), zeros(params, mu_dtype)), update
    )


def add_decayed_weights(weight_decay: Any = 0.0, mask: Any = None) -> GradientTransformation:
    """Add `weight_decay`, a number or a schedule, times the parameters to their updates.

    `mask` says which decay: bools nested as the parameters are, or a function of them that gives those.
    One bool may stand for a whole branch.
    """
    scheduled = callable(weight_decay)

    def init(params: Any) -> Any:
        return ScaleByScheduleState(np.int32(0)) if scheduled else EmptyState()

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        if params is None:
            raise ValueError(
                f"{user_line()}: weight decay needs the parameters: call update(gradients, state, params)"
            )
        rate = call_held(weight_decay, state.count) if scheduled else weight_decay

        def decayed(chosen: bool, weights: Any, changes: Any) -> Any:
            return paired(np.add, _times(rate, weights), changes, "gradients") if chosen else changes

        chosen, branches = tree.flatten(
            True if mask is None else call_held(mask, params) if callable(mask) else mask
        )
        weights = branches.flatten_up_to(params, f"{user_line()}: the mask does not fit: params")
        changes = branches.flatten_up_to(updates, f"{user_line()}: the mask does not fit: gradients")
        result = branches.unflatten(map(decayed, chosen, weights, changes))
        return result, ScaleByScheduleState(next_count(state.count)) if scheduled else state

    return GradientTransformation(init, update)


def clip(max_delta: Any) -> GradientTransformation:
    """Keep each element of the updates between `-max_delta` and `max_delta`."""

    def clipped(leaf: Any) -> Any:
        bound = like(max_delta, leaf)
        return np.clip(leaf, -bound, bound)

    return without_state(lambda updates: tree.map(clipped, updates))


def global_norm(updates: Any) -> Any:
    """The Euclidean norm of all the leaves together."""
    return np.sqrt(sum(np.sum(squared_size(leaf)) for leaf in tree.leaves(updates)))


def clip_by_global_norm(max_norm: Any) -> GradientTransformation:
    """Shrink all the updates by one factor, if that is needed to bring their norm down to `max_norm`."""

    def clipped(updates: Any) -> Any:
        norm = global_norm(updates)
        fits = norm <= max_norm
        return _times(np.where(fits, 1, max_norm / np.where(fits, 1, norm)), updates)

    return without_state(clipped)


def incremental_update(new_tensors: Any, old_tensors: Any, step_size: Any) -> Any:
    """The old leaves, moved a share `step_size` of the way to the new: a moving average of parameters."""
    return paired(lambda old, new: _moved(new, old, step_size), old_tensors, new_tensors, "new_tensors")


def _levels(params: Any, value: Any) -> Any:
    """Real leaves like those of `params`, which hold `value`."""
    return tree.map(lambda leaf: leaf + like(value, leaf), zeros(tree.map(np.real, params)))


def _times(factor: Any, updates: Any) -> Any:
    return tree.map(lambda leaf: like(factor, leaf) * leaf, updates)


def _moved(average: Any, value: Any, decay: Any) -> Any:
    return like(decay, value) * average + like(1 - decay, value) * value
