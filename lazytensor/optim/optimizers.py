"""The usual optimizers. A learning rate is a number, which may be traced, or a schedule."""

from typing import Any

from lazytensor.errors import user_line
from lazytensor.optim.base import GradientTransformation, chain, identity
from lazytensor.optim.transformations import (
    add_decayed_weights,
    scale_by_adam,
    scale_by_learning_rate,
    scale_by_lion,
    scale_by_rms,
    scale_by_rss,
    trace,
)

__all__ = ["adagrad", "adam", "adamw", "lion", "rmsprop", "sgd"]


def sgd(
    learning_rate: Any, momentum: Any = None, nesterov: bool = False, accumulator_dtype: Any = None
) -> GradientTransformation:
    """Gradient descent, with plain or Nesterov momentum if `momentum` is given."""
    inertia = identity() if momentum is None else trace(momentum, nesterov, accumulator_dtype)
    return chain(inertia, scale_by_learning_rate(learning_rate))


def adam(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    mu_dtype: Any = None,
    *,
    nesterov: bool = False,
) -> GradientTransformation:
    """Adam: momentum, with each element's step scaled by the recent size of its gradient."""
    direction = scale_by_adam(b1, b2, eps, eps_root, mu_dtype, nesterov=nesterov)
    return chain(direction, scale_by_learning_rate(learning_rate))


def adamw(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    mu_dtype: Any = None,
    weight_decay: Any = 1e-4,
    mask: Any = None,
    *,
    nesterov: bool = False,
) -> GradientTransformation:
    """Adam, which also shrinks the parameters that `mask` picks by `learning_rate * weight_decay` a step.

    Its `update` needs the parameters. For `mask`, see `add_decayed_weights`.
    """
    direction = scale_by_adam(b1, b2, eps, eps_root, mu_dtype, nesterov=nesterov)
    return chain(direction, add_decayed_weights(weight_decay, mask), scale_by_learning_rate(learning_rate))


def rmsprop(
    learning_rate: Any,
    decay: Any = 0.9,
    eps: Any = 1e-8,
    initial_scale: Any = 0.0,
    eps_in_sqrt: bool = True,
    centered: bool = False,
    momentum: Any = None,
    nesterov: bool = False,
    bias_correction: bool = False,
) -> GradientTransformation:
    """Each element's step scaled by the recent size of its gradient, and then momentum if that is given."""
    if centered:
        raise TypeError(f"{user_line()}: rmsprop does not support centered=True. Leave it out, or use adam")
    direction = scale_by_rms(decay, eps, initial_scale, eps_in_sqrt, bias_correction)
    inertia = identity() if momentum is None else trace(momentum, nesterov)
    return chain(direction, scale_by_learning_rate(learning_rate), inertia)


def adagrad(
    learning_rate: Any, initial_accumulator_value: Any = 0.1, eps: Any = 1e-7
) -> GradientTransformation:
    """Each element's step scaled by the size of all its gradients so far."""
    return chain(scale_by_rss(initial_accumulator_value, eps), scale_by_learning_rate(learning_rate))


def lion(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.99,
    mu_dtype: Any = None,
    weight_decay: Any = 1e-3,
    mask: Any = None,
) -> GradientTransformation:
    """Steps of one size, by the sign of the momentum, and weight decay as in `adamw`."""
    direction = scale_by_lion(b1, b2, mu_dtype)
    return chain(direction, add_decayed_weights(weight_decay, mask), scale_by_learning_rate(learning_rate))
