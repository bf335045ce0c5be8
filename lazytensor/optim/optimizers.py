"""The usual optimizers. A learning rate is a number, which may be traced, or a schedule."""

from typing import Any

from lazytensor.optim.base import GradientTransformation, chain, identity
from lazytensor.optim.transformations import add_decayed_weights, scale_by_adam, scale_by_learning_rate, trace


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
