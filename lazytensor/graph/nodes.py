"""The kinds of node that hold no graph. `build` makes them, and checks their shapes. They never change.

A node holds its operands, so an expression that nobody holds is garbage-collected. Nodes compare
by identity, because gradients follow identity.
"""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from lazytensor.error_state import QUIET, checked_line, numpy_state, raised_errors
from lazytensor.errors import NamedOrigin, Origin, user_line
from lazytensor.graph.dtypes import INT64, Array, DType
from lazytensor.graph.scalar_ops import ScalarOp
from lazytensor.graph.shapes import ANY_LENGTH, NamedSize, RunTimeSize, Shape, Size


class _Attribution(threading.local):
    origin: Origin | None = None


attribution = _Attribution()


@contextmanager
def attributed_to(origin: Origin | None) -> Iterator[None]:
    """Give new nodes this line: a derivative or rewrite belongs to the line that it came from."""
    previous, attribution.origin = attribution.origin, origin
    try:
        yield
    finally:
        attribution.origin = previous


def _current_origin() -> Origin | None:
    if attribution.origin:
        return attribution.origin
    if numpy_state() is not QUIET and raised_errors():
        return checked_line()
    return user_line(skip=2)  # past a dataclass's __init__, which is in no file


@dataclass(slots=True, eq=False, repr=False, weakref_slot=True)
class Node:
    operands: tuple[Node, ...]
    shape: Shape
    dtype: DType
    origin: Origin | None = field(default_factory=_current_origin, kw_only=True)
    # The nodes of the run-time sizes in its shape, and with its operands all that must be computed first.
    lengths: tuple[Node, ...] = field(init=False)
    needs: tuple[Node, ...] = field(init=False)
    history: Any = field(init=False, default=None)  # what `tensor/` notes of it, which dies with it

    def __post_init__(self) -> None:
        self.lengths, self.needs = (), self.operands
        for size in self.shape:
            if type(size) is not int:
                return self._find_lengths()

    def _find_lengths(self) -> None:
        self.shape = tuple([self._own(axis, size) for axis, size in enumerate(self.shape)])
        self.lengths = tuple([x for size in self.shape if (x := getattr(size, "length", None)) is not None])
        self.needs += tuple([x for x in self.lengths if not (type(x) is Length and x.operands[0] is self)])

    def _own(self, axis: int, size: Size) -> Size:
        if size is not ANY_LENGTH:
            return size
        return RunTimeSize(Length((self,), (), INT64, axis, origin=self.origin))

    @property
    def open_shape(self) -> Shape:
        """The shape with ANY_LENGTH for each size that only this node's own value tells."""
        if len(self.needs) == len(self.operands) + len(self.lengths):
            return self.shape
        own = [x for x in self.lengths if x not in self.needs]
        return tuple([ANY_LENGTH if getattr(size, "length", None) in own else size for size in self.shape])

    @property
    def op(self) -> str:
        """The name that users see."""
        return type(self).__name__.lower()

    def attributes(self) -> tuple[Hashable, ...]:
        """What, beside its kind, operands, shape and dtype, decides the node's value."""
        return self.fields()

    def fields(self) -> tuple[Any, ...]:
        names: tuple[str, ...] = self.__match_args__
        return tuple([getattr(self, name) for name in names[3:]])

    def replaced(self, operands: Sequence[Node], shape: Shape | None = None) -> Self:
        """The same operation on other operands."""
        shape = (self.open_shape if self.lengths else self.shape) if shape is None else shape
        return type(self)(tuple(operands), shape, self.dtype, *self.fields(), origin=self.origin)

    @property
    def variable(self) -> str | None:
        """The user's name for it. Its derivatives have its origin too, but are mostly other operations."""
        return (
            self.origin.name if isinstance(self.origin, NamedOrigin) and self.origin.op == self.op else None
        )

    def at_line(self, message: str) -> str:
        """A message about this node, which starts with the user's line if that is known."""
        return f"{self.origin}: {message}" if self.origin else message

    def __repr__(self) -> str:
        return f"<{self.op} {self.dtype}{list(self.shape)}>"


@dataclass(slots=True, eq=False, repr=False)
class Input(Node):
    """An array given at run time. A lazy array's data waits in `value`; a placeholder has none."""

    name: str | None
    value: Array | None

    def attributes(self) -> tuple[Hashable, ...]:
        return (id(self),)


@dataclass(slots=True, eq=False, repr=False)
class Constant(Node):
    """A read-only, C-ordered array that passes may fold."""

    value: Array

    def attributes(self) -> tuple[Hashable, ...]:
        # By bits, so that 0.0 and -0.0 stay apart; large arrays by identity, to avoid reading them.
        return (self.value.tobytes() if not is_large_constant(self) else id(self.value),)


def is_large_constant(node: Node) -> bool:
    return isinstance(node, Constant) and node.value.nbytes > 4096


class Iota(Node):
    """0, 1, 2, ... along its one axis."""

    __slots__ = ()


@dataclass(slots=True, eq=False, repr=False)
class SizeOf(Node):
    """The value of a named size, as an int64 scalar. Binding the name makes it a constant."""

    size: NamedSize


@dataclass(slots=True, eq=False, repr=False)
class Length(Node):
    """The size along `axis` of a body's parameter or a loop's result, where nothing else tells it."""

    axis: int


@dataclass(slots=True, eq=False, repr=False)
class Map(Node):
    """A scalar operation on each element. Operands broadcast, and have the dtypes that it computes in."""

    scalar: ScalarOp

    @property
    def op(self) -> str:
        return self.scalar.name


class View(Node):
    """A node that only changes how its one operand is indexed."""

    __slots__ = ()


class Reshape(View):
    """The same elements in C order."""

    __slots__ = ()


class Broadcast(View):
    """The operand repeated along new leading axes and along axes of size 1."""

    __slots__ = ()


@dataclass(slots=True, eq=False, repr=False)
class Permute(View):
    """Axis `i` of the result is axis `axes[i]` of the operand."""

    axes: tuple[int, ...]


@dataclass(slots=True, eq=False, repr=False)
class Slice(View):
    """Position `i` along an axis is position `start + i * step` of the operand."""

    starts: tuple[int, ...]
    steps: tuple[int, ...]


@dataclass(slots=True, eq=False, repr=False)
class Update(Node):
    """`base` with `value` put where a Slice of that shape would read it; operands `(base, value)`."""

    starts: tuple[int, ...]
    steps: tuple[int, ...]


@dataclass(slots=True, eq=False, repr=False)
class Resize(Node):
    """The operand's elements at their own positions, with each axis cut short or extended.

    New elements are zeros if it is `zeroed`. Otherwise there are none, or its user overwrites them.
    """

    zeroed: bool


class Nonzero(Node):
    """The positions at which a vector of bools holds. Its size is their count."""

    __slots__ = ()


@dataclass(slots=True, eq=False, repr=False)
class Concat(Node):
    """The operands end to end. Padding and rolling are made of this."""

    axis: int


@dataclass(slots=True, eq=False, repr=False)
class Gather(Node):
    """`result[b, j, t] = source[b, index0[b, j], index1[b, j], ..., t]`; operands `(source, *indices)`.

    `b` is the first `axis` axes. The int64 indices have one rank, and broadcast against each other
    and along `b`. A negative index counts from the end; one out of range raises IndexError.
    An index that is not `checked` is known to be within its axis, counted from the start.
    """

    axis: int
    checked: tuple[bool, ...]


@dataclass(slots=True, eq=False, repr=False)
class Scatter(Node):
    """`base` with `updates` put where a Gather would read them; operands `(base, updates, *indices)`.

    Updates apply in C order. `combine` joins each to what is there; without it the last one wins.
    `distinct` promises that no two go to the same place.
    """

    axis: int
    combine: ScalarOp | None
    distinct: bool
    checked: tuple[bool, ...]


@dataclass(slots=True, eq=False, repr=False)
class Reduce(Node):
    """The operand folded with `combine` over the sorted `axes`, which stay with size 1."""

    combine: ScalarOp
    axes: tuple[int, ...]

    @property
    def op(self) -> str:
        return self.combine.reduction or self.combine.name


@dataclass(slots=True, eq=False, repr=False)
class ArgReduce(Node):
    """Where along `axis`, which stays with size 1, the first NaN or else the first extreme is."""

    combine: ScalarOp
    axis: int

    @property
    def op(self) -> str:
        return f"arg{self.combine.reduction}"


@dataclass(slots=True, eq=False, repr=False)
class Cumulative(Node):
    """The running fold along `axis`, strictly in order."""

    combine: ScalarOp
    axis: int

    @property
    def op(self) -> str:
        return f"cumulative_{self.combine.reduction}"


@dataclass(slots=True, eq=False, repr=False)
class Matmul(Node):
    """A matrix product of two operands of one dtype and rank, at least 2. Leading axes broadcast.

    In a derivative it is `absorbing`: a term with a factor of zero is zero, whatever the other factor.
    """

    absorbing: bool


@dataclass(slots=True, eq=False, repr=False)
class Require(Node):
    """The first operand. Where the second, a bool that broadcasts to it, is false, reading it raises."""

    error: type[Exception]
    message: str


def size_of(size: Size) -> Node:
    """A size as an int64 scalar."""
    if isinstance(size, NamedSize):
        return SizeOf((), (), INT64, size)
    length: Node | None = getattr(size, "length", None)
    if length is not None:
        return length
    value = np.array(size, INT64)
    value.flags.writeable = False
    return Constant((), (), INT64, value)


def run_time_size(length: Node) -> Size:
    """The size that an int64 scalar gives. It must never be negative."""
    return max(int(length.value), 0) if isinstance(length, Constant) else RunTimeSize(length)
