"""Normalization layers."""

from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.functional.derive import stop_gradient
from lazytensor.graph.shapes import Shape
from lazytensor.linalg import vector_norm
from lazytensor.nn.arguments import check, floats, like, shaped
from lazytensor.tensor.arguments import Axes, sizes
from lazytensor.tensor.tensor import Tensor

__all__ = [
    "batch_norm", "cosine_similarity", "group_norm", "instance_norm", "layer_norm", "normalize",
    "pairwise_distance", "rms_norm",
]  # fmt: skip


def layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Tensor:
    """Mean 0 and variance 1 over the last axes, of `normalized_shape`; then times `weight`, plus `bias`."""
    x, shape = floats(input), sizes(normalized_shape)
    y = _standardized(x, _last_axes(x, shape), eps)
    y = y if weight is None else y * shaped(weight, shape, "weight", x)
    return y if bias is None else y + shaped(bias, shape, "bias", x)


def rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Tensor:
    """A mean square of 1 over the last axes, then times `weight`. `eps` is the dtype's by default."""
    x, shape = floats(input), sizes(normalized_shape)
    power = (x * x).mean(_last_axes(x, shape), keepdims=True)
    y = x * _inverse_deviation(power, float(xp.finfo(x.dtype).eps) if eps is None else eps)
    return y if weight is None else y * shaped(weight, shape, "weight", x)


def group_norm(input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: Any = 1e-5) -> Tensor:
    """Mean 0 and variance 1 in each sample's groups of channels; then each channel's weight and bias."""
    x = _with_channels(input, "group_norm")
    batch, channels, *rest = x.shape
    check(
        num_groups > 0 and int(channels) % num_groups == 0,
        f"the {channels} channels of shape {x.shape} do not split into {num_groups} equal groups",
    )
    groups = x.reshape(batch, num_groups, int(channels) // num_groups, *rest)
    y = _standardized(groups, tuple(range(2, groups.ndim)), eps).reshape(x.shape)
    y = y if weight is None else y * _per_channel(weight, "weight", x)
    return y if bias is None else y + _per_channel(bias, "bias", x)


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Tensor:
    """Each channel, along axis 1, less its mean and over its deviation; then times `weight`, plus `bias`.

    The statistics are the running ones, or in training the batch's. Training also moves the running ones
    towards the batch's, in place, unless they are None. A function under `grad` writes to private copies
    of its arguments, so pass them to it and return them from it, with `has_aux=True`.
    """
    x = _with_channels(input, "batch_norm")
    tracked = running_mean is not None
    check(tracked == (running_var is not None), "give both running_mean and running_var, or neither")
    check(tracked or training, "batch_norm needs running_mean and running_var, unless training=True")
    if tracked:
        mean = _per_channel(running_mean, "running_mean", x)
        variance = _per_channel(running_var, "running_var", x)
    if training:
        axes = (0, *range(2, x.ndim))
        check(
            any(x.shape[axis] != 1 for axis in axes),
            f"training needs more than one value for each channel, but the input has shape {x.shape}",
        )
        mean = x.mean(axes, keepdims=True)
        variance = x.var(axes, keepdims=True, mean=mean)
        if tracked:
            _move(running_mean, mean, momentum)
            _move(running_var, x.var(axes, keepdims=True, mean=mean, ddof=1), momentum)
    gain = _inverse_deviation(variance, eps)
    y = (x - mean) * (gain if weight is None else gain * _per_channel(weight, "weight", x))
    return y if bias is None else y + _per_channel(bias, "bias", x)


def instance_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Tensor:
    """`batch_norm` with the statistics of each sample by itself. The running ones move to their means."""
    x = _with_channels(input, "instance_norm")
    if not use_input_stats:
        return batch_norm(x, running_mean, running_var, weight, bias, False, momentum, eps)
    axes = tuple(range(2, x.ndim))
    check(any(x.shape[axis] != 1 for axis in axes), f"each channel of shape {x.shape} has only one value")
    if running_mean is not None:
        _move(running_mean, x.mean((0, *axes)), momentum)
    if running_var is not None:
        _move(running_var, x.var(axes, ddof=1).mean(0), momentum)
    return group_norm(x, int(x.shape[1]), weight, bias, eps)


def normalize(input: Any, p: float = 2.0, dim: Axes = 1, eps: Any = 1e-12, out: Any = None) -> Tensor:
    """The vectors along `dim`, each over its `p`-norm, or over `eps` if that is greater."""
    x = floats(input)
    return xp.divide(x, xp.maximum(vector_norm(x, axis=dim, keepdims=True, ord=p), like(eps, x)), out=out)


def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: Any = 1e-8) -> Tensor:
    """The cosines of the angles between the vectors along `dim`."""
    a, b = xp.broadcast_arrays(floats(x1), floats(x2))
    return (normalize(a, 2, dim, eps) * normalize(b, 2, dim, eps)).sum(dim)


def pairwise_distance(x1: Any, x2: Any, p: float = 2.0, eps: Any = 1e-6, keepdim: bool = False) -> Tensor:
    """The `p`-norms of `x1 - x2 + eps` along the last axis."""
    difference = floats(x1) - floats(x2)
    return vector_norm(difference + like(eps, difference), axis=-1, keepdims=keepdim, ord=p)


def _standardized(x: Tensor, axes: tuple[int, ...], eps: Any) -> Tensor:
    centred = x - x.mean(axes, keepdims=True)
    return centred * _inverse_deviation((centred * centred).mean(axes, keepdims=True), eps)


def _inverse_deviation(variance: Tensor, eps: Any) -> Tensor:
    return 1 / xp.sqrt(variance + like(eps, variance))


def _last_axes(x: Tensor, shape: Shape) -> tuple[int, ...]:
    check(
        shape and x.shape[-len(shape) :] == shape,
        f"normalized_shape is {shape}, which is not how the input's shape {x.shape} ends",
    )
    return tuple(range(-len(shape), 0))


def _with_channels(input: Any, name: str) -> Tensor:
    x = floats(input)
    check(x.ndim >= 2, f"{name} needs an input of shape (batch, channels, ...), not {x.shape}")
    return x


def _per_channel(value: Any, name: str, x: Tensor) -> Tensor:
    return shaped(value, x.shape[1:2], name, x).reshape(x.shape[1], *[1] * (x.ndim - 2))


def _move(running: Any, observed: Tensor, momentum: Any) -> None:
    """Update a running statistic in place."""
    check(
        isinstance(running, Tensor | np.ndarray) and running.dtype.kind == "f",
        "training updates running_mean and running_var in place, so they must be arrays of floats",
        TypeError,
    )
    moved = stop_gradient(momentum * observed.reshape(-1) + (1 - momentum) * floats(running))
    try:
        running[...] = moved
    except LazyTensorError as error:
        raise LazyTensorError(
            f"{user_line()}: batch_norm cannot update these running statistics from here. Pass them to the "
            "traced function as arguments, and under grad also return them, with has_aux=True. Under vmap "
            "or cond, give batch_norm copies and return those. To keep none, pass None for both"
        ) from error
