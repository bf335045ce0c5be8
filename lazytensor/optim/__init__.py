"""Optimizers and learning-rate schedules, named as in Optax."""

from lazytensor.optim.base import EmptyState, GradientTransformation, apply_updates, chain, identity
from lazytensor.optim.optimizers import adagrad, adam, adamw, lion, rmsprop, sgd
from lazytensor.optim.schedules import (
    constant_schedule,
    cosine_decay_schedule,
    exponential_decay,
    join_schedules,
    linear_schedule,
    piecewise_constant_schedule,
    polynomial_schedule,
    warmup_constant_schedule,
    warmup_cosine_decay_schedule,
    warmup_exponential_decay_schedule,
)
from lazytensor.optim.transformations import (
    ScaleByAdamState,
    ScaleByLionState,
    ScaleByRmsState,
    ScaleByRssState,
    ScaleByScheduleState,
    TraceState,
    add_decayed_weights,
    clip,
    clip_by_global_norm,
    global_norm,
    incremental_update,
    scale,
    scale_by_adam,
    scale_by_learning_rate,
    scale_by_lion,
    scale_by_rms,
    scale_by_rss,
    scale_by_schedule,
    trace,
)

__all__ = [
    "EmptyState", "GradientTransformation", "ScaleByAdamState", "ScaleByLionState", "ScaleByRmsState",
    "ScaleByRssState", "ScaleByScheduleState", "TraceState", "adagrad", "adam", "adamw",
    "add_decayed_weights", "apply_updates", "chain", "clip", "clip_by_global_norm", "constant_schedule",
    "cosine_decay_schedule", "exponential_decay", "global_norm", "identity", "incremental_update",
    "join_schedules", "linear_schedule", "lion", "piecewise_constant_schedule", "polynomial_schedule",
    "rmsprop", "scale", "scale_by_adam", "scale_by_learning_rate", "scale_by_lion", "scale_by_rms",
    "scale_by_rss", "scale_by_schedule", "sgd", "trace", "warmup_constant_schedule",
    "warmup_cosine_decay_schedule", "warmup_exponential_decay_schedule",
]  # fmt: skip


def __dir__() -> list[str]:
    return __all__
