"""Reading the arguments that the neural-network functions share."""

import operator
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph.shapes import Shape
from lazytensor.numpy.checks import required
from lazytensor.numpy.promotion import loop_dtypes
from lazytensor.tensor.arguments import as_tuple, tensor
from lazytensor.tensor.tensor import Tensor


def check(holds: Any, message: str, error: type[Exception] = ValueError) -> None:
    if not holds:
        raise error(f"{user_line()}: {message}")


def floats(x: Any) -> Tensor:
    """A Tensor of real floats. Integers become the floats that `np.exp` makes of them."""
    given = tensor(x)
    check(given.dtype.kind != "c", f"lt.nn needs real numbers here, not {given.dtype}", TypeError)
    return given if given.dtype.kind == "f" else given.astype(loop_dtypes(np.exp, [given])[0])


def like(value: Any, x: Tensor) -> Any:
    """A setting in the dtype of `x`, so that a NumPy float64 does not widen float32 work."""
    if type(value) in (int, float):
        return value
    return tensor(value).astype(x.dtype, copy=False)


def shaped(value: Any, shape: Shape, name: str, x: Tensor) -> Tensor:
    """The argument `name`, which must have this shape to go with the input `x`."""
    given = tensor(value)
    check(
        given.shape == shape,
        f"{name} must have shape {shape} for an input of shape {x.shape}, but has shape {given.shape}",
    )
    return given


def broadcasting(value: Any, shape: Shape, name: str) -> Tensor:
    """The argument `name`, which must broadcast to this shape without enlarging it."""
    given = tensor(value)
    pairs = zip(given.shape[::-1], shape[::-1], strict=False)
    check(
        given.ndim <= len(shape) and all(size in (1, wanted) for size, wanted in pairs),
        f"{name} has shape {given.shape}, which does not broadcast to {shape}",
    )
    return given


def per_axis(value: Any, rank: int, name: str, least: int = 1) -> tuple[int, ...]:
    """One integer for each of `rank` axes, from one for all or one for each."""
    given = as_tuple(value)
    check(
        all(hasattr(each, "__index__") for each in given), f"{name} takes integers, not {value!r}", TypeError
    )
    found = tuple(map(operator.index, given))
    check(len(found) in (1, rank), f"{name} must be one integer or {rank}, not {value}")
    check(min(found) >= least, f"{name} must be at least {least}, not {value}")
    return found * (rank // len(found))


def integers(value: Any, name: str) -> Tensor:
    given = tensor(value)
    message = f"{name} must hold integers, not {given.dtype}. Cast it with .astype(int)"
    check(given.dtype.kind in "iu", message, TypeError)
    return given.astype(np.int64, copy=False)


def within(indices: Tensor, count: Any, name: str) -> Tensor:
    """Indices that raise when computed unless they are in `range(count)`: none counts from the end."""
    message = f"{name} is out of range: it must be at least 0 and below {count}"
    return required(indices, (indices >= 0) & (indices < int(count)), IndexError, message)


def fraction(value: Any, x: Tensor, name: str) -> Any:
    """A setting between 0 and 1, in the dtype of `x`. A traced one is checked when it is computed."""
    message = f"{name} must be between 0 and 1"
    if isinstance(value, Tensor):
        return required(like(value, x), (value >= 0) & (value <= 1), ValueError, message)
    check(0 <= value <= 1, f"{message}, not {value}")
    return float(value)


def is_zero(setting: Any) -> bool:
    """Whether a setting is known to be zero while tracing, so that its work can be left out."""
    return not isinstance(setting, Tensor) and bool(setting == 0)


def not_in_place(inplace: bool) -> None:
    check(not inplace, "inplace=True is not supported. Use the result: it costs no more", TypeError)
