"""Shapes, whose sizes are integers, names that each call fills in, or values that a run computes."""

import math
import numbers
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any, NoReturn, TypeAlias

from lazytensor.errors import LazyTensorError, NamedSizeError, is_ours, user_line


class SymbolicSize:
    """A size that has no value while a graph is built. It is known by its key.

    To the library it equals only itself. The user's code asks about its value, so gets the truth or an error.
    """

    __slots__ = ("_key",)

    def __init__(self, key: Any) -> None:
        self._key = key

    def __eq__(self, other: object) -> bool:
        if self._key == (other._key if isinstance(other, SymbolicSize) else other):
            return True
        if isinstance(other, SymbolicSize | numbers.Number) or hasattr(other, "__array__"):
            self._only_for_the_library()
        return False

    def __hash__(self) -> int:
        self._only_for_the_library()
        return hash(self._key)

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

    def _refusal(self) -> str:
        raise NotImplementedError

    def _unknown(self, *_: object) -> NoReturn:
        raise LazyTensorError(f"{user_line()}: this needs {self._refusal()}")

    __index__ = __int__ = __float__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = _unknown
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __mod__ = _unknown
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __rmod__ = _unknown
    __rpow__ = __divmod__ = __rdivmod__ = __abs__ = __pos__ = __round__ = __invert__ = _unknown
    __and__ = __rand__ = __or__ = __ror__ = __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _unknown


class NamedSize(SymbolicSize):
    """A size that is free at each call."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return str(self._key)

    def __repr__(self) -> str:
        return self.name

    def _refusal(self) -> str:
        return (
            f"the value of the named size {self.name!r}, which is not known until the call. Use lt.mean to "
            "divide by it, give the placeholder a fixed size, or use lt.jit, which traces for each shape"
        )


class RunTimeSize(SymbolicSize):
    """The value of an int64 scalar node, which is never negative."""

    __slots__ = ()

    @property
    def length(self) -> Any:
        return self._key

    def __repr__(self) -> str:
        return "?"

    def _refusal(self) -> str:
        return (
            "a size that is fixed while tracing, but this one depends on data. Keep the shape, as with "
            "np.where(mask, x, 0), or do this step outside the compiled function"
        )


class BoundedSize(int):
    """What the scheduler makes of a RunTimeSize: an integer that its `length` node never passes.

    `typical` is the size to plan for.
    """

    length: Any
    typical: int

    def __new__(cls, bound: int, length: Any, typical: int) -> "BoundedSize":
        size = super().__new__(cls, bound)
        size.length, size.typical = length, typical
        return size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoundedSize) and (int(self), self.length) == (int(other), other.length)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((int(self), self.length))

    def __repr__(self) -> str:
        return "?"

    __str__ = int.__repr__


# In the shape of a body's parameter: whatever size it is given, which may change from step to step.
ANY_LENGTH = RunTimeSize(None)

Size: TypeAlias = int | SymbolicSize
Shape: TypeAlias = tuple[Size, ...]


def known(shape: Iterable[Size]) -> tuple[int, ...]:
    """The sizes as integers. A symbolic one raises."""
    return tuple([size if isinstance(size, int) else int(size) for size in shape])


def is_static(shape: Iterable[Size]) -> bool:
    return all(type(size) is int for size in shape)


def has_run_time_size(shape: Iterable[Size]) -> bool:
    return RunTimeSize in map(type, shape)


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


def may_agree(a: Size, b: Size) -> bool:
    return a == b or type(a) is RunTimeSize or type(b) is RunTimeSize


def shapes_may_agree(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(map(may_agree, a, b))


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's broadcasting, where a name matches only itself or 1. `build` checks run-time sizes."""
    result: Shape = ()
    for shape in shapes:
        if not result or shape == result:
            result = shape
        elif shape:
            rank = max(len(result), len(shape))
            pairs = list(zip(with_rank(result, rank), with_rank(shape, rank), strict=True))
            if not all(a == 1 or b == 1 or may_agree(a, b) for a, b in pairs):
                listed = " ".join(map(str, shapes))
                raise mismatch(*shapes)(
                    f"{user_line()}: operands could not be broadcast together with shapes {listed}"
                )
            result = tuple([b if a == 1 or (type(b) is int and b != 1) else a for a, b in pairs])
    return result


def with_rank(shape: Shape, rank: int) -> Shape:
    """The shape with leading ones added, as broadcasting sees it."""
    return (1,) * (rank - len(shape)) + shape
