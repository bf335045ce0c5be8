"""Dense layers, look-ups, padding and dropout."""

import operator
from typing import Any

from lazytensor import numpy as xp
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.functional.derive import stop_gradient
from lazytensor.graph.shapes import Shape
from lazytensor.nn.arguments import (
    broadcasting,
    check,
    floats,
    fraction,
    integers,
    is_zero,
    not_in_place,
    within,
)
from lazytensor.random.generator import Generator
from lazytensor.tensor.arguments import as_tuple, require
from lazytensor.tensor.arguments import tensor as as_tensor
from lazytensor.tensor.tensor import Tensor

__all__ = ["dropout", "dropout2d", "embedding", "linear", "one_hot", "pad"]

_NUMPY_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input @ weight.T + bias`, for a weight of shape (out_features, in_features)."""
    x, w = as_tensor(input), as_tensor(weight)
    check(
        w.ndim in (1, 2) and x.shape[-1:] == w.shape[-1:],
        f"linear needs an input of shape (..., in_features) and a weight of shape (out_features, "
        f"in_features), but they have shapes {x.shape} and {w.shape}",
    )
    y = x @ w.T
    return y if bias is None else y + broadcasting(bias, y.shape, "bias")


def embedding(
    input: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that the integers `input` name. The row `padding_idx` gets no gradient."""
    require("embedding", "max_norm", max_norm, None)
    require("embedding", "norm_type", norm_type, 2.0, 2)
    require("embedding", "scale_grad_by_freq", scale_grad_by_freq, False)
    require("embedding", "sparse", sparse, False)
    indices, table = integers(input, "embedding's input"), as_tensor(weight)
    check(table.ndim == 2, f"embedding needs a weight of shape (rows, features), not {table.shape}")
    count = len(table)
    rows = xp.take(table, within(indices, count, "an index of embedding"), axis=0)
    if padding_idx is None:
        return rows
    check(-count <= padding_idx < count, f"padding_idx, {padding_idx}, is not one of the {count} rows")
    return xp.where(indices[..., None] == padding_idx % count, stop_gradient(rows), rows)


def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """Int64 zeros along a new last axis, with a 1 at each class. By default the greatest class is the last.

    A traced function cannot see the greatest class, so it must give `num_classes`.
    """
    classes = integers(tensor, "one_hot's input")
    try:
        count = int(classes.max()) + 1 if num_classes == -1 else operator.index(num_classes)
    except LazyTensorError as error:
        raise LazyTensorError(f"{user_line()}: under a trace, one_hot needs num_classes as an int") from error
    check(count > 0, f"num_classes must be positive, not {count}")
    is_class: Tensor = within(classes, count, "a class of one_hot")[..., None] == xp.arange(count)
    return is_class.astype(xp.int64)


def pad(input: Any, pad: Any, mode: str = "constant", value: Any = None) -> Tensor:
    """The input, extended by `pad`: before and after the last axis, then the one before it, and so on.

    A negative width cuts. `mode` is constant, reflect, replicate or circular.
    """
    x, widths = as_tensor(input), [operator.index(width) for width in as_tuple(pad)]
    check(mode in _NUMPY_MODES, f"mode must be one of {', '.join(_NUMPY_MODES)}, not {mode!r}")
    check(mode == "constant" or value is None or is_zero(value), f"the mode {mode!r} takes no value")
    check(
        len(widths) % 2 == 0 and len(widths) <= 2 * x.ndim,
        f"pad must hold two widths for each of the last axes of shape {x.shape}, but is {pad}",
    )
    for axis, before, after in zip(range(x.ndim - 1, -1, -1), widths[::2], widths[1::2], strict=False):
        if before < 0 or after < 0:
            start, stop = max(-before, 0), int(x.shape[axis]) + min(after, 0)
            check(start <= stop, f"pad={pad} cuts more than all of axis {axis} of shape {x.shape}")
            if mode in ("constant", "circular"):  # the other modes read what is then cut
                x, before, after = _cut(x, axis, start, stop), max(before, 0), max(after, 0)
        fill = value if mode == "constant" else None
        x = xp.pad(x, {axis: (max(before, 0), max(after, 0))}, _NUMPY_MODES[mode], constant_values=fill)
        if before < 0 or after < 0:
            x = _cut(x, axis, max(-before, 0), int(x.shape[axis]) + min(after, 0))
    return x.copy()


def _cut(x: Tensor, axis: int, start: int, stop: int) -> Tensor:
    return x[(*[slice(None)] * axis, slice(start, stop))]


def dropout(
    input: Any, p: Any = 0.5, training: bool = True, inplace: bool = False, *, rng: Generator | None = None
) -> Tensor:
    """In training, zero with chance `p`, and otherwise the element over `1 - p`.

    Every call draws a new mask from `rng`, a generator from `lt.random.default_rng`.
    """
    not_in_place(inplace)
    x = floats(input)
    return _dropped(x, x.shape, p, training, rng)


def dropout2d(
    input: Any, p: Any = 0.5, training: bool = True, inplace: bool = False, *, rng: Generator | None = None
) -> Tensor:
    """`dropout` of whole channels of an input of shape (batch, channels, height, width)."""
    not_in_place(inplace)
    x = floats(input)
    check(x.ndim in (3, 4), f"dropout2d needs the shape ([batch,] channels, height, width), not {x.shape}")
    return _dropped(x, (*x.shape[:2], *[1] * (x.ndim - 2)), p, training, rng)


def _dropped(x: Tensor, mask_shape: Shape, p: Any, training: bool, rng: Generator | None) -> Tensor:
    chance = fraction(p, x, "the chance of dropout")
    if not training or is_zero(chance):
        return x
    check(
        isinstance(rng, Generator),
        "dropout needs rng=, a generator from lt.random.default_rng(seed), for a new mask at each call. "
        "Make it once, outside any compiled function. To switch dropout off, pass training=False",
        TypeError,
    )
    assert rng is not None
    kept = rng._random_for(x, mask_shape) >= chance
    return xp.where(kept, x / (1 - chance), 0)
