"""Choosing among arrays, and converting between flat and multiple indices."""

import math
from collections.abc import Sequence
from typing import Any

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.graph.shapes import known
from lazytensor.numpy import creation
from lazytensor.numpy.checks import required
from lazytensor.numpy.elementwise import astype, clip
from lazytensor.numpy.outputs import delivered
from lazytensor.tensor.aliasing import never_scalar
from lazytensor.tensor.arguments import new_shape, node_as, operands, promoted, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["choose", "ravel_multi_index", "select", "unravel_index"]


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Tensor:
    """At each place, the choice whose condition is the first to hold there, or else `default`."""
    conditions, choices = [tensor(condition) for condition in condlist], operands([*choicelist, default])
    if not conditions or len(conditions) != len(choices) - 1:
        raise ValueError(
            f"{user_line()}: select needs a choice for each condition, and at least one, but has "
            f"{len(choices) - 1} for {len(conditions)}"
        )
    dtype = promoted(choices)
    *values, node = [node_as(choice, dtype, [*conditions, *choices]) for choice in choices]
    for condition, value in zip(reversed(conditions), reversed(values), strict=True):
        if condition.dtype != BOOL:
            raise TypeError(f"{user_line()}: select's conditions must be bool arrays, not {condition.dtype}")
        node = build.apply("where", node_of(condition), value, node)
    return never_scalar(Tensor(node))


def _within(indices: Any, size: int, mode: str, message: str) -> Tensor:
    """Integers from 0 up to `size`, where `mode` says what becomes of the others."""
    x = tensor(indices)
    if x.dtype.kind not in "biu":
        raise TypeError(f"{user_line()}: indices must be integers, not {x.dtype}")
    x = astype(x, INT64)
    if mode == "raise":
        return required(x, (x >= 0) & (x < size), ValueError, message)
    if mode not in ("wrap", "clip"):
        raise ValueError(f"{user_line()}: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return x % size if mode == "wrap" else clip(x, 0, size - 1)


def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Tensor:
    """At each place, the element of the choice that `a` names there."""
    count = len(choices)
    if not count:
        raise ValueError(f"{user_line()}: choose needs at least one choice")
    message = f"invalid entry in choice array: there are {count} choices"
    chosen, given = _within(a, count, mode, message), list(choices)
    found = select([chosen == number for number in range(count)], given, given[0])
    # Equal choices would otherwise leave the indices unread, and so unchecked.
    return delivered(required(found, chosen < count, ValueError, message), out)


def _strides(sizes: Sequence[int], order: str) -> list[int]:
    if order not in ("C", "F"):
        raise ValueError(f"{user_line()}: order must be 'C' or 'F', not {order!r}")
    return [math.prod(sizes[axis + 1 :] if order == "C" else sizes[:axis]) for axis in range(len(sizes))]


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Tensor:
    """The flat positions, in an array of shape `dims`, of the elements with an index along each axis."""
    sizes = known(new_shape(dims))
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(sizes):
        raise ValueError(f"{user_line()}: the shape {sizes} needs an index and a mode for each axis")
    flat = creation.zeros((), INT64)
    for index, size, rule, stride in zip(multi_index, sizes, modes, _strides(sizes, order), strict=True):
        flat = (
            flat
            + _within(index, size, rule, f"invalid entry in coordinates array for shape {sizes}") * stride
        )
    return flat


def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Tensor, ...]:
    """The index along each axis of the elements at these flat positions in an array of `shape`."""
    sizes = known(new_shape(shape))
    total = math.prod(sizes)
    flat = _within(indices, total, "raise", f"index is out of bounds for array with size {total}")
    return tuple(flat // stride % size for size, stride in zip(sizes, _strides(sizes, order), strict=True))
