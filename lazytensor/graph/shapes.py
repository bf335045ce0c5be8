"""Shapes, whose sizes are integers or names that each call fills in."""

import math
from collections.abc import Iterable
from typing import NoReturn, TypeAlias

from lazytensor.errors import LazyTensorError, user_line


class NamedSize:
    """A size that is free at each call. It equals only itself, and has no value to compute with."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __eq__(self, other: object) -> bool:
        return self.name == (other.name if isinstance(other, NamedSize) else other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name

    def _unknown(self, *_: object) -> NoReturn:
        raise LazyTensorError(
            f"{user_line()}: this needs the value of the named size {self.name!r}, which is not known "
            "until the call. Use lt.mean to divide by it, give the placeholder a fixed size, or use lt.jit, "
            "which traces for each shape"
        )

    __index__ = __int__ = __float__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = _unknown
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __mod__ = _unknown
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __rmod__ = _unknown


Size: TypeAlias = int | NamedSize
Shape: TypeAlias = tuple[Size, ...]


def known(shape: Iterable[Size]) -> tuple[int, ...]:
    """The sizes as integers. A named one raises."""
    return tuple(map(int, shape))


def element_count(shape: Iterable[Size]) -> int:
    return math.prod(map(int, shape))


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's broadcasting, where a name matches only itself or 1."""
    result: Shape = ()
    for shape in shapes:
        if not result or shape == result:
            result = shape
        elif shape:
            rank = max(len(result), len(shape))
            pairs = list(zip(with_rank(result, rank), with_rank(shape, rank), strict=True))
            if any(a != b and a != 1 and b != 1 for a, b in pairs):
                listed = " ".join(map(str, shapes))
                raise ValueError(
                    f"{user_line()}: operands could not be broadcast together with shapes {listed}"
                )
            result = tuple(b if a == 1 else a for a, b in pairs)
    return result


def with_rank(shape: Shape, rank: int) -> Shape:
    """The shape with leading ones added, as broadcasting sees it."""
    return (1,) * (rank - len(shape)) + shape
