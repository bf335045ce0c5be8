"""Shapes, whose sizes are integers or names that each call fills in."""

import math
import numbers
import sys
from collections.abc import Iterable
from types import FrameType
from typing import NoReturn, TypeAlias

from lazytensor.errors import LazyTensorError, NamedSizeError, is_ours, user_line


class NamedSize:
    """A size that is free at each call. It has no value to compute with.

    To the library it equals only itself. The user's code asks about its value, so gets the truth or an error.
    """

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __eq__(self, other: object) -> bool:
        if self.name == (other.name if isinstance(other, NamedSize) else other):
            return True
        if isinstance(other, NamedSize | numbers.Number) or hasattr(other, "__array__"):
            self._only_for_the_library()
        return False

    def __hash__(self) -> int:
        self._only_for_the_library()
        return hash(self.name)

    def __bool__(self) -> bool:
        self._only_for_the_library()
        return True

    def _only_for_the_library(self) -> None:
        frame: FrameType | None = sys._getframe(2)
        while frame is not None and not is_ours(frame):
            # These compare on behalf of their callers.
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package != "numpy" and package not in sys.stdlib_module_names:
                self._unknown()
            frame = frame.f_back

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
    __rpow__ = __divmod__ = __rdivmod__ = __abs__ = __pos__ = __round__ = __invert__ = _unknown
    __and__ = __rand__ = __or__ = __ror__ = __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _unknown


Size: TypeAlias = int | NamedSize
Shape: TypeAlias = tuple[Size, ...]


def known(shape: Iterable[Size]) -> tuple[int, ...]:
    """The sizes as integers. A named one raises."""
    return tuple(map(int, shape))


def element_count(shape: Iterable[Size]) -> int:
    return math.prod(map(int, shape))


def check_addressable(shape: Shape, itemsize: int) -> None:
    """Refuse, as NumPy does, an array whose bytes 63 bits cannot count."""
    if itemsize * math.prod([size for size in shape if isinstance(size, int) and size]) > sys.maxsize:
        raise ValueError(
            f"{user_line()}: an array of shape {shape} is too big to be addressed. Give smaller sizes"
        )


def mismatch(*shapes: Shape) -> type[ValueError]:
    """The error for shapes that do not fit. With a named size among them, NumPy's arrays might."""
    is_named = any(isinstance(size, NamedSize) for shape in shapes for size in shape)
    return NamedSizeError if is_named else ValueError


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
                raise mismatch(*shapes)(
                    f"{user_line()}: operands could not be broadcast together with shapes {listed}"
                )
            result = tuple(b if a == 1 else a for a, b in pairs)
    return result


def with_rank(shape: Shape, rank: int) -> Shape:
    """The shape with leading ones added, as broadcasting sees it."""
    return (1,) * (rank - len(shape)) + shape
