"""Python values that hold Tensors, and are made when the program runs: text, exceptions and containers."""

from __future__ import annotations

import copy
import operator
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from lazytensor import tree
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import Array
from lazytensor.tensor.tensor import Tensor, tensor_like

_Maker: TypeAlias = Callable[[Sequence[Array]], Any]
_PLAIN = (tuple, list, dict, Counter, deque)
_MAX_DEPTH = 8
_CONVERSIONS: dict[str, Callable[[Any], str]] = {"r": repr, "s": str, "a": ascii}
_TEXT_METHODS = frozenset(
    "capitalize casefold center expandtabs format join ljust lower lstrip removeprefix removesuffix replace "  # noqa: SIM905
    "rjust rstrip strip swapcase title upper zfill".split()
)


class Text:
    """The string that `function(*args, **kwargs)` will give, for the values that its Tensors have now."""

    def __init__(self, function: Callable[..., str], *args: Any, **kwargs: Any) -> None:
        self.function = function
        self.template, tensors = Template.of(_snapshot((args, kwargs)))
        self.tensors = [tensor_like(x, build.apply("copy", x._node)) for x in tensors]

    def of(self, values: Sequence[Any]) -> str:
        """The string itself, given the values of its Tensors."""
        args, kwargs = self.template.filled(list(map(np.asarray, values)))
        return self.function(*args, **kwargs)

    def __add__(self, other: Any) -> Text:
        return Text(operator.add, self, other) if isinstance(other, str | Text) else NotImplemented

    def __radd__(self, other: Any) -> Text:
        return Text(operator.add, other, self) if isinstance(other, str) else NotImplemented

    def __mul__(self, count: Any) -> Text:
        return Text(operator.mul, self, count)

    __rmul__ = __mul__

    def __mod__(self, values: Any) -> Text:
        return Text(operator.mod, self, values)

    def __getitem__(self, index: Any) -> Text:
        return Text(operator.getitem, self, index)

    def __getattr__(self, name: str) -> Callable[..., Text]:
        if name in _TEXT_METHODS:
            return lambda *args, **kwargs: Text(getattr(str, name), self, *args, **kwargs)
        if not name.startswith("_") and hasattr(str, name):
            self._refuse()
        raise AttributeError(f"'str' object has no attribute {name!r}")

    def _refuse(self, *_: Any) -> NoReturn:
        raise LazyTensorError(
            f"{user_line()}: this text is made from a run-time value, so it can only be joined, printed, "
            "logged or raised. Return the value, and format it outside the compiled function"
        )

    __repr__ = __str__ = __format__ = __len__ = __bool__ = __iter__ = __contains__ = _refuse
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _refuse


class Template:
    """A value with holes for its Tensors. The parts that have none stay the very objects that they are."""

    def __init__(self, make: _Maker) -> None:
        self.filled = make

    @classmethod
    def of(cls, value: Any) -> tuple[Template, list[Tensor]]:
        tensors: list[Tensor] = []
        return cls(_maker(value, tensors, set()) or (lambda _: value)), tensors


def _snapshot(value: Any, depth: int = 0) -> Any:
    """With copies of its arrays and plain containers, which may change before the text is made."""
    if type(value) in _PLAIN and depth < _MAX_DEPTH and (taken := taken_apart(value)):
        return taken[1]([_snapshot(part, depth + 1) for part in taken[0]])
    return value.copy() if isinstance(value, np.ndarray | set) else value


def holds_tensors(value: Any) -> bool:
    """Whether it has a Tensor or a Text in it."""
    return bool(Template.of(value)[1])


def _maker(value: Any, tensors: list[Tensor], within: set[int]) -> _Maker | None:
    """What makes the value from arrays for `tensors`, to which it adds. None if it holds no Tensor."""
    if isinstance(value, Tensor):
        at = next((at for at, x in enumerate(tensors) if x is value), len(tensors))
        tensors[at:] = tensors[at:] or [value]
        if value._weak:
            return lambda arrays: arrays[at].item()
        return (lambda arrays: arrays[at][()]) if value._is_scalar else operator.itemgetter(at)
    if isinstance(value, Text):
        function, fill, own = value.function, value.template.filled, slice(len(tensors), None)
        tensors += value.tensors

        def text(arrays: Sequence[Array]) -> str:
            args, kwargs = fill(arrays[own])
            return function(*args, **kwargs)

        return text
    if id(value) in within or (taken := taken_apart(value)) is None:
        return None
    parts, rebuild = taken
    makers = [_maker(part, tensors, within | {id(value)}) for part in parts]
    if not any(makers):
        return None
    rows = [(make, None if make else part) for make, part in zip(makers, parts, strict=True)]
    return lambda arrays: rebuild([make(arrays) if make else part for make, part in rows])


def taken_apart(value: Any) -> tuple[list[Any], Callable[[list[Any]], Any]] | None:
    kind = type(value)
    if kind in (tuple, list):
        return list(value), kind
    if isinstance(value, tuple) and kind.__dictoffset__ and not vars(value):
        return list(tuple.__iter__(value)), lambda parts: tuple.__new__(kind, parts)
    if kind in (dict, Counter):  # in its own order, which trees do not keep
        keys = list(value)
        return list(value.values()), lambda parts: kind(dict(zip(keys, parts, strict=True)))
    if kind is deque:
        return list(value), lambda parts: deque(parts, value.maxlen)
    if kind is slice:
        return [value.start, value.stop, value.step], lambda parts: slice(*parts)
    if isinstance(value, BaseException):
        return [value.args, dict(vars(value))], lambda parts: exception_like(kind, *parts)
    if isinstance(value, str | int | float | np.ndarray | np.generic | None):
        return None
    leaves, structure = tree.flatten(value, lambda part: part is not value)
    return None if leaves and leaves[0] is value else (leaves, structure.unflatten)


class Caught(str):
    """The message of a host call's exception. A trace has only a stand-in for that, of a handler's class."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


def exception_like(kind: Any, args: tuple[Any, ...], state: Mapping[str, Any]) -> BaseException:
    """A new exception, without running a user's `__init__` a second time on what it made."""
    if len(args) == 1 and isinstance(caught := args[0], Caught) and issubclass(type(caught.error), kind):
        return caught.error
    error: BaseException = kind(*args) if kind.__module__ == "builtins" else kind.__new__(kind, *args)
    error.args = args
    vars(error).update({name: copy.copy(x) if name == "__notes__" else x for name, x in state.items()})
    return error


def text(function: Callable[..., str], *args: Any, **kwargs: Any) -> str | Text:
    """`function(*args, **kwargs)`, deferred if they hold Tensors: `str`, `str.format`, `%` or `join`."""
    return Text(function, *args, **kwargs) if holds_tensors((args, kwargs)) else function(*args, **kwargs)


def formatted(value: Any, conversion: str | None = None, spec: str | Text = "") -> str | Text:
    """One field of an f-string."""
    return text(format, text(_CONVERSIONS[conversion], value) if conversion else value, spec)


def joined(parts: Sequence[str | Text]) -> str | Text:
    """A whole f-string."""
    return text("".join, list(parts))
