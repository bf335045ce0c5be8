"""The values that stand for Python's while a function is traced, beside Tensors."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Sequence
from types import BuiltinFunctionType, EllipsisType, ModuleType, NoneType, NotImplementedType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.nodes import Constant, Node
from lazytensor.tensor.arguments import python_kind
from lazytensor.tensor.tensor import Tensor, is_scalar, node_of


class Marker(enum.Enum):
    UNBOUND = "no value"
    DEAD = "a value that nothing will read"
    NOTHING = "no item yet"
    STAMPS = "the order of the keys"  # a key of its own, in a dict that is taken apart


UNBOUND, DEAD = Marker.UNBOUND, Marker.DEAD

NUMBERS = frozenset((bool, int, float, complex))
# Values that hold no other, and never change.
ATOMS = NUMBERS | {str, bytes, NoneType, range, EllipsisType, NotImplementedType, Marker}
CONSTANTS = (*ATOMS, np.generic, np.dtype, enum.Enum, type, ModuleType, np.ufunc, BuiltinFunctionType)
PLACEHOLDER = "Tensor(<no value yet"  # what code that is not walked gets when it formats a traced value


def refuse_showing() -> NoReturn:
    raise LazyTensorError(
        f"{user_line()}: only the run knows what this object holds. Show its parts one by one"
    )


class _Unshown:
    def __repr__(self) -> str:
        refuse_showing()


class Choice(_Unshown):
    """One of several values that no single Tensor can stand for, such as None or a number."""

    def __init__(self, index: Tensor, options: tuple[Any, ...]) -> None:
        self.index, self.options = index, options


class Conflict:
    """What a variable holds after paths that cannot be merged at `site`. Reading it raises."""

    def __init__(self, message: str, site: Hashable) -> None:
        self.message, self.site = message, site


class Block(_Unshown):
    """In a list, it stands for `length` items: the first rows of `columns`, each of form `element`.

    A queue has a `head`, which counts the rows of `stored` that it has given up.
    """

    def __init__(
        self, element: Any, stored: Sequence[Node], capacity: int | None, length: Any, head: Any
    ) -> None:
        self.element, self.stored, self.length, self.head = element, tuple(stored), length, head
        self.capacity = capacity  # the most rows that the columns have, if anything bounds them
        self.sites: frozenset[Hashable] = frozenset()  # of the loops that built it

    @property
    def grows(self) -> bool:
        return self.capacity is not None and not all(isinstance(x.shape[0], int) for x in self.stored)

    @property
    def columns(self) -> Sequence[Node]:
        if self.head is None:
            return self.stored
        rows = build.apply(
            "add", integer_node(self.head), build.iota(build.run_time_size(integer_node(self.length)))
        )
        return [build.gather(x, [rows], checked=False) for x in self.stored]


class RunTimeObject(_Unshown):
    """A base for what stands for an object that only a run has."""

    example: Any


class View(NamedTuple):
    """What `keys`, `values` or `items` has given: `shown` has an `item` for each of the `keys` of `owner`."""

    owner: dict[Any, Any]
    shown: Any
    keys: list[Any]
    item: Callable[[Any], Any]
    refresh: Callable[[], None]


class Substitute:
    """A dataclass of ours that takes the place of a library's object, which the caller gets back."""

    def original(self) -> Any:
        """The library's object. This is called where the fields hold NumPy arrays."""
        raise NotImplementedError

    def original_class(self) -> Any:
        return object


class Restart(BaseException):
    """Something was learnt that changes how the function is traced, so that starts again."""


class Unreachable(BaseException):
    """Every path to here has raised."""


def python_type(x: Tensor) -> type:
    """The type of the value that Python would hold."""
    return python_kind(x) or (x.dtype.type if is_scalar(x) else np.ndarray)


def is_number(value: Any) -> bool:
    if isinstance(value, Tensor):
        return is_scalar(value)
    return type(value) in NUMBERS or isinstance(value, np.number | np.bool)


def is_frozen(value: Any) -> bool:
    """Whether it is an atom, or a tuple of those."""
    return (
        all(map(is_frozen, value))
        if type(value) is tuple
        else type(value) in ATOMS or (isinstance(value, np.generic) and not isinstance(value, np.void))
    )


def weak(node: Node) -> Any:
    """The Python number that a scalar node gives."""
    return node.value.item() if isinstance(node, Constant) else Tensor(node, weak=True)


def integer_node(value: Any) -> Node:
    return (
        build.cast(node_of(value), np.dtype(np.int64)) if isinstance(value, Tensor) else build.size_of(value)
    )


def is_same(a: Any, b: Any) -> bool:
    """Whether no program could tell the two apart: 1 and 1.0 differ, and so do the two zeros."""
    if a is b or type(a) is not type(b) or type(a).__dictoffset__:  # a subclass may have attributes
        return a is b
    if isinstance(a, float | complex | np.inexact):
        return repr(a) == repr(b)
    return isinstance(a, int | str | bytes | range | np.generic | np.dtype | BuiltinFunctionType) and bool(
        a == b
    )
