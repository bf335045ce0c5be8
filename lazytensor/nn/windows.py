"""The sliding windows that convolutions and pools read. They are views, so nothing is unfolded in memory."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from lazytensor import numpy as xp
from lazytensor.nn.arguments import check
from lazytensor.tensor.tensor import Tensor

_P = ParamSpec("_P")
_R = TypeVar("_R")
_AXIS_NAMES = {1: "length", 2: "height, width", 3: "depth, height, width"}


def of_rank(rank: int, function: Callable[Concatenate[int, _P], _R]) -> Callable[_P, _R]:
    """`function`, which takes the number of spatial axes first, as PyTorch has it: `conv2d` from `conv`."""

    def ranked(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return function(rank, *args, **kwargs)

    ranked.__name__ = ranked.__qualname__ = f"{function.__name__}{rank}d"
    ranked.__module__ = function.__module__  # where pickle looks
    ranked.__doc__ = function.__doc__ and function.__doc__.format(axes=_AXIS_NAMES[rank])
    ranked.__signature__ = inspect.signature(functools.partial(function, rank))  # type: ignore[attr-defined]
    return ranked


def check_spatial(x: Tensor, rank: int, name: str) -> None:
    check(
        x.ndim in (rank + 1, rank + 2) and 0 not in x.shape[-rank:],
        f"{name}{rank}d needs an input of shape ([batch,] channels, {_AXIS_NAMES[rank]}), not {x.shape}",
    )


def spans(kernel: Sequence[int], dilation: Sequence[int]) -> list[int]:
    """How far a window reaches along each axis."""
    return [gap * (size - 1) + 1 for size, gap in zip(kernel, dilation, strict=True)]


def padded(x: Tensor, widths: Sequence[tuple[int, int]], fill: Any = None) -> Tensor:
    """`x` with `widths` more elements before and after each of its last axes."""
    if not any(map(any, widths)):
        return x
    return xp.pad(x, [(0, 0)] * (x.ndim - len(widths)) + list(widths), constant_values=fill)


def windows(x: Tensor, kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]) -> Tensor:
    """The windows over the last axes of `x`, in the shape (..., *positions, *kernel)."""
    rank, reach = len(kernel), spans(kernel, dilation)
    check(
        all(span <= int(size) for span, size in zip(reach, x.shape[-rank:], strict=True)),
        f"a window that spans {tuple(reach)} does not fit in an input of shape {x.shape}, padding included",
    )
    if tuple(stride) == tuple(kernel) and max(dilation) == 1:
        return _tiles(x, kernel)
    every = xp.sliding_window_view(x, reach, tuple(range(-rank, 0)))
    return every[(..., *[slice(None, None, step) for step in (*stride, *dilation)])]


def _tiles(x: Tensor, kernel: Sequence[int]) -> Tensor:
    """Windows that lie side by side are a reshape, whose gradient needs no scatter."""
    rank = len(kernel)
    grid = [(int(size) // width, width) for size, width in zip(x.shape[-rank:], kernel, strict=True)]
    covered = x[(..., *[slice(count * width) for count, width in grid])]
    tiles = covered.reshape(*x.shape[:-rank], *[size for pair in grid for size in pair])
    return xp.moveaxis(tiles, range(1 - 2 * rank, 0, 2), range(-rank, 0))
