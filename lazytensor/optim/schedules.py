"""Schedules: functions from the number of steps taken, which may be traced, to a rate."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from lazytensor.capture.entry import call_held
from lazytensor.errors import user_line

__all__ = [
    "constant_schedule", "cosine_decay_schedule", "exponential_decay", "join_schedules", "linear_schedule",
    "piecewise_constant_schedule", "polynomial_schedule", "warmup_constant_schedule",
    "warmup_cosine_decay_schedule", "warmup_exponential_decay_schedule",
]  # fmt: skip

Schedule: TypeAlias = Callable[[Any], Any]


def constant_schedule(value: Any) -> Schedule:
    """`value` at every step."""
    return lambda count: value


def linear_schedule(
    init_value: Any, end_value: Any, transition_steps: int, transition_begin: int = 0
) -> Schedule:
    """A straight line from `init_value` to `end_value`, and level before and after."""
    return polynomial_schedule(init_value, end_value, 1, transition_steps, transition_begin)


def polynomial_schedule(
    init_value: Any, end_value: Any, power: Any, transition_steps: int, transition_begin: int = 0
) -> Schedule:
    """From `init_value` to `end_value`, as a power of the share of the transition that is left."""
    if transition_steps <= 0:
        return constant_schedule(init_value)

    def schedule(count: Any) -> Any:
        left = 1 - np.clip((count - max(transition_begin, 0)) / transition_steps, 0, 1)
        return end_value + (init_value - end_value) * left**power

    return schedule


def cosine_decay_schedule(
    init_value: Any, decay_steps: int, alpha: Any = 0.0, exponent: Any = 1.0
) -> Schedule:
    """Half a cosine wave from `init_value` down to `alpha * init_value`, and level after."""
    if decay_steps <= 0:
        raise ValueError(f"{user_line()}: decay_steps must be positive, not {decay_steps}")

    def schedule(count: Any) -> Any:
        wave = (1 + np.cos(np.pi * np.minimum(count / decay_steps, 1))) / 2
        return init_value * (alpha + (1 - alpha) * wave**exponent)

    return schedule


def warmup_cosine_decay_schedule(
    init_value: Any,
    peak_value: Any,
    warmup_steps: int,
    decay_steps: int,
    end_value: Any = 0.0,
    exponent: Any = 1.0,
) -> Schedule:
    """A straight line up to `peak_value`, then half a cosine wave that ends at step `decay_steps`."""
    if decay_steps <= warmup_steps:
        raise ValueError(
            f"{user_line()}: decay_steps, {decay_steps}, includes the warm-up, so it must be more than "
            f"warmup_steps, {warmup_steps}"
        )
    wave = cosine_decay_schedule(peak_value - end_value, decay_steps - warmup_steps, 0.0, exponent)
    warmup = linear_schedule(init_value, peak_value, warmup_steps)
    return join_schedules([warmup, lambda count: end_value + wave(count)], [warmup_steps])


def exponential_decay(
    init_value: Any,
    transition_steps: int,
    decay_rate: Any,
    transition_begin: int = 0,
    staircase: bool = False,
    end_value: Any = None,
) -> Schedule:
    """`init_value`, times `decay_rate` every `transition_steps`, smoothly or in stairs, up to `end_value`."""
    if transition_steps <= 0:
        return constant_schedule(init_value)

    def schedule(count: Any) -> Any:
        periods = np.maximum(count - max(transition_begin, 0), 0) / transition_steps
        factor = decay_rate ** (np.floor(periods) if staircase else periods)
        value = init_value * np.where(decay_rate == 0, 1, factor)  # in Optax, 0 means no decay
        if end_value is None:
            return value
        return np.where(decay_rate < 1, np.maximum(value, end_value), np.minimum(value, end_value))[()]

    return schedule


def warmup_exponential_decay_schedule(
    init_value: Any,
    peak_value: Any,
    warmup_steps: int,
    transition_steps: int,
    decay_rate: Any,
    transition_begin: int = 0,
    staircase: bool = False,
    end_value: Any = None,
) -> Schedule:
    """A straight line up to `peak_value`, then `exponential_decay` from there."""
    decay = exponential_decay(
        peak_value, transition_steps, decay_rate, transition_begin, staircase, end_value
    )
    return join_schedules([linear_schedule(init_value, peak_value, warmup_steps), decay], [warmup_steps])


def warmup_constant_schedule(init_value: Any, peak_value: Any, warmup_steps: int) -> Schedule:
    """A straight line up to `peak_value`, and level after."""
    return linear_schedule(init_value, peak_value, warmup_steps)


def piecewise_constant_schedule(
    init_value: Any, boundaries_and_scales: Mapping[int, float] | None = None
) -> Schedule:
    """`init_value`, times the scale of each boundary that has been reached."""
    scales = sorted((boundaries_and_scales or {}).items())
    if any(scale < 0 for _, scale in scales):
        raise ValueError(f"{user_line()}: the scales cannot be negative, but are {boundaries_and_scales}")

    def schedule(count: Any) -> Any:
        value = init_value
        for boundary, scale in scales:
            value = value * np.where(count < boundary, 1.0, scale)
        return value

    return schedule


def join_schedules(schedules: Sequence[Schedule], boundaries: Sequence[int]) -> Schedule:
    """The schedules in turn. Each takes over at its boundary, and counts its steps from there."""
    if len(schedules) != len(boundaries) + 1:
        raise ValueError(
            f"{user_line()}: give one boundary between each two schedules, not {len(boundaries)} "
            f"for {len(schedules)}"
        )

    def schedule(count: Any) -> Any:
        value = call_held(schedules[0], count)
        for boundary, later in zip(boundaries, schedules[1:], strict=True):
            chosen: Any = np.where(count < boundary, value, call_held(later, count - boundary))
            value = chosen[()]
        return value

    return schedule
