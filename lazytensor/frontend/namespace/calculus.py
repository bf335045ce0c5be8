"""Differences, interpolation, convolution and polynomials."""

import operator
from typing import Any

from lazytensor.errors import user_line
from lazytensor.frontend.namespace import ufuncs
from lazytensor.frontend.namespace.arguments import one_axis, tensor
from lazytensor.frontend.namespace.joining import concat
from lazytensor.frontend.namespace.views import broadcast_to
from lazytensor.frontend.tensor import Tensor
from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL

__all__ = ["diff"]


def _part(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    return Tensor(build.slice_axis(x.node, axis, slice(start, stop)))


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """Each element less the one before it along `axis`, `n` times over."""
    x = tensor(a)
    if operator.index(n) == 0:
        return x
    if n < 0 or x.ndim == 0:
        raise ValueError(f"{user_line()}: diff needs an axis and n >= 0, but has shape {x.shape} and n={n}")
    axis = one_axis(axis, x.ndim)
    pieces = [tensor(piece) for piece in (prepend, x, append) if piece is not None]
    if len(pieces) > 1:
        edge = build.resized(x.shape, axis, 1)
        x = concat([piece if piece.ndim else broadcast_to(piece, edge) for piece in pieces], axis)
    change = ufuncs.not_equal if x.dtype == BOOL else ufuncs.subtract
    for _ in range(n):
        x = change(_part(x, axis, 1, None), _part(x, axis, None, -1))
    return x
