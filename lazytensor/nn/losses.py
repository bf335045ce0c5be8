"""Losses. Each takes `reduction`: "mean", "sum", or "none" for the loss of each element.

Arguments that follow PyTorch's deprecated `size_average` and `reduce` are keywords only.
"""

import math
from typing import Any

from lazytensor import numpy as xp
from lazytensor.functional.derive import stop_gradient
from lazytensor.nn.activations import log_softmax, logsigmoid, relu
from lazytensor.nn.arguments import (
    broadcasting,
    check,
    floats,
    fraction,
    integers,
    is_zero,
    like,
    shaped,
    within,
)
from lazytensor.nn.normalization import pairwise_distance
from lazytensor.numpy.checks import required
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "gaussian_nll_loss",
    "huber_loss", "kl_div", "l1_loss", "mse_loss", "nll_loss", "smooth_l1_loss", "triplet_margin_loss",
]  # fmt: skip


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: Any = 0.0,
) -> Tensor:
    """The loss of logits of shape (classes,) or (batch, classes, ...), with a `weight` for each class.

    The target holds integer classes, without the class axis, or else probabilities in the input's shape.
    `label_smoothing` is the share of the target that is spread evenly over all classes.
    """
    logits, given = floats(input), tensor(target)
    axis = _class_axis(logits)
    smoothing = fraction(label_smoothing, logits, "label_smoothing")
    logs = log_softmax(logits, axis)
    if given.dtype.kind != "f" or given.shape != logits.shape:
        return _class_loss(logs, given, weight, ignore_index, reduction, smoothing)
    check(ignore_index < 0, "ignore_index needs a target of integer classes, not probabilities")
    shares = like(given, logs)
    if not is_zero(smoothing):
        shares = shares * (1 - smoothing) + smoothing / int(logs.shape[axis])
    return _reduced(-(shares * _weighted(logs, weight)).sum(axis), reduction)


def nll_loss(
    input: Any, target: Any, weight: Any = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """`cross_entropy` of log-probabilities and integer classes. The mean is weighted as the losses are."""
    return _class_loss(floats(input), tensor(target), weight, ignore_index, reduction, 0)


def mse_loss(input: Any, target: Any, *, reduction: str = "mean", weight: Any = None) -> Tensor:
    """The squared difference. The mean is weighted by `weight`, which has the input's shape."""
    x, y = _pair(input, target)
    return _averaged((x - y) ** 2, weight, reduction)


def l1_loss(input: Any, target: Any, *, reduction: str = "mean", weight: Any = None) -> Tensor:
    """The size of the difference. The mean is weighted by `weight`, which has the input's shape."""
    x, y = _pair(input, target)
    return _averaged(abs(x - y), weight, reduction)


def smooth_l1_loss(input: Any, target: Any, *, reduction: str = "mean", beta: Any = 1.0) -> Tensor:
    """`l1_loss` less `beta / 2`, with a parabola in place of its corner, for differences below `beta`."""
    check(isinstance(beta, Tensor) or beta >= 0, "beta cannot be negative")
    x, y = _pair(input, target)
    error, width = x - y, like(beta, x)
    return _reduced(xp.where(abs(error) < width, 0.5 * error**2 / width, abs(error) - 0.5 * width), reduction)


def huber_loss(
    input: Any, target: Any, reduction: str = "mean", delta: Any = 1.0, weight: Any = None
) -> Tensor:
    """Half the squared difference up to `delta`, and a straight line beyond; then times `weight`."""
    check(isinstance(delta, Tensor) or delta > 0, "delta must be positive")
    x, y = _pair(input, target)
    error, width = x - y, like(delta, x)
    losses = xp.where(abs(error) < width, 0.5 * error**2, width * (abs(error) - 0.5 * width))
    return _reduced(_scaled(losses, weight), reduction)


def binary_cross_entropy(input: Any, target: Any, weight: Any = None, *, reduction: str = "mean") -> Tensor:
    """The loss of probabilities, times `weight`. As in PyTorch, no logarithm is taken as less than -100."""
    x, y = _pair(input, target)
    message = "binary_cross_entropy needs probabilities. For logits, use binary_cross_entropy_with_logits"
    x = required(x, ~((x < 0) | (x > 1)), ValueError, message)
    y = required(y, ~((y < 0) | (y > 1)), ValueError, "binary_cross_entropy needs targets from 0 to 1")
    yes, no = xp.maximum(xp.log(x), -100), xp.maximum(xp.log1p(-x), -100)
    return _reduced(_scaled(-(y * yes + (1 - y) * no), weight), reduction)


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, without overflow. `pos_weight` scales the positive term."""
    x, y = _pair(input, target)
    losses = -(_scaled(y, pos_weight, "pos_weight") * logsigmoid(x) + (1 - y) * logsigmoid(-x))
    return _reduced(_scaled(losses, weight), reduction)


def kl_div(input: Any, target: Any, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """`target * (log(target) - input)`, for log-probabilities `input`.

    The reduction "batchmean", the sum over the batch size, gives the Kullback-Leibler divergence.
    """
    x, y = _pair(input, target)
    losses = xp.exp(y) * (y - x) if log_target else xp.where(y == 0, 0, y * (xp.log(y) - x))
    if reduction == "batchmean":
        return losses.sum(tuple(range(1, losses.ndim))).mean()
    return _reduced(losses, reduction)


def gaussian_nll_loss(
    input: Any, target: Any, var: Any, full: bool = False, eps: Any = 1e-6, reduction: str = "mean"
) -> Tensor:
    """The loss of a normal distribution with mean `input`, whose variance is taken as at least `eps`.

    `var` may lack the last axis. `full` adds the constant term.
    """
    x, y = _pair(input, target)
    variance = tensor(var).astype(x.dtype)
    if variance.ndim and variance.shape == x.shape[:-1]:
        variance = variance[..., None]
    variance = required(
        broadcasting(variance, x.shape, "var"), ~(variance < 0), ValueError, "var is negative"
    )
    # As in PyTorch, the gradient passes the floor, so that a variance under it can grow again.
    variance = xp.where(variance < eps, variance - stop_gradient(variance) + like(eps, x), variance)
    return _reduced(
        0.5 * (xp.log(variance) + (x - y) ** 2 / variance + full * math.log(2 * math.pi)), reduction
    )


def triplet_margin_loss(
    anchor: Any,
    positive: Any,
    negative: Any,
    margin: Any = 1.0,
    p: float = 2.0,
    eps: Any = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> Tensor:
    """How far `negative` is from being `margin` further from the anchor than `positive` is.

    With `swap`, its distance from `positive` counts if that is shorter.
    """
    check(isinstance(margin, Tensor) or margin > 0, "margin must be positive")
    near, far = pairwise_distance(anchor, positive, p, eps), pairwise_distance(anchor, negative, p, eps)
    far = xp.minimum(far, pairwise_distance(positive, negative, p, eps)) if swap else far
    return _reduced(relu(like(margin, near) + near - far), reduction)


def _class_axis(x: Tensor) -> int:
    check(x.ndim > 0, "the input must have shape (classes,) or (batch, classes, ...), not ()")
    return min(x.ndim - 1, 1)


def _weighted(logs: Tensor, weight: Any) -> Tensor:
    if weight is None:
        return logs
    axis = _class_axis(logs)
    weights = shaped(weight, (logs.shape[axis],), "weight", logs).astype(logs.dtype)
    return logs * weights.reshape(-1, *[1] * (logs.ndim - axis - 1))


def _class_loss(
    logs: Tensor, target: Tensor, weight: Any, ignore_index: int, reduction: str, smoothing: Any
) -> Tensor:
    axis = _class_axis(logs)
    count, shape = int(logs.shape[axis]), logs.shape[:axis] + logs.shape[axis + 1 :]
    check(
        target.shape == shape,
        f"an input of shape {logs.shape} has its classes along axis {axis}, so integer targets must have "
        f"shape {shape}, but the target is {target.dtype} of shape {target.shape}",
    )
    classes = integers(target, "a target of classes")
    counted = classes != ignore_index
    classes = within(xp.where(counted, classes, 0), count, "a target class")
    weighted = _weighted(logs, weight)
    # Unlike a gather, whose gradient is a scatter, this fuses with the softmax in both directions.
    is_target = xp.expand_dims(classes, axis) == xp.arange(count).reshape(-1, *[1] * (logs.ndim - axis - 1))
    losses = -xp.where(is_target, weighted, 0).sum(axis)
    if not is_zero(smoothing):
        losses = (1 - smoothing) * losses - smoothing * weighted.mean(axis)
    losses = xp.where(counted, losses, 0)
    if reduction != "mean":
        return _reduced(losses, reduction)
    shares = counted if weight is None else xp.where(counted, xp.take(like(weight, logs), classes), 0)
    return losses.sum() / shares.sum().astype(logs.dtype)


def _pair(input: Any, target: Any) -> tuple[Tensor, Tensor]:
    """The input, and the target in its dtype. A target that would repeat the input is a mistake."""
    x = floats(input)
    y = broadcasting(floats(target), x.shape, "the target").astype(x.dtype, copy=False)
    return x, xp.broadcast_to(y, x.shape)


def _scaled(x: Tensor, weight: Any, name: str = "weight") -> Tensor:
    return x if weight is None else x * broadcasting(weight, x.shape, name).astype(x.dtype)


def _averaged(losses: Tensor, weight: Any, reduction: str) -> Tensor:
    if weight is None:
        return _reduced(losses, reduction)
    weights = shaped(weight, losses.shape, "weight", losses).astype(losses.dtype)
    weighted = losses * weights
    return weighted.sum() / weights.sum() if reduction == "mean" else _reduced(weighted, reduction)


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    check(
        reduction in ("mean", "sum", "none"), f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}"
    )
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()
