"""The values that a traced function takes from around it, and how a call sees that they changed."""

from __future__ import annotations

import builtins
import dis
import functools
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import Array, supported
from lazytensor.graph.nodes import Constant

_UNBOUND: Any = object()


class Snapshot:
    """The contents of an array at one moment."""

    __slots__ = ("__weakref__", "contents", "dtype", "shape")

    def __init__(self, array: Array) -> None:
        self.shape, self.dtype, self.contents = array.shape, array.dtype, array.tobytes()

    def matches(self, array: Array) -> bool:
        """Whether `array` has these very bits, so that a NaN equals itself and the two zeros differ."""
        if array.shape != self.shape or array.dtype != self.dtype:
            return False
        if array.flags.c_contiguous and self.dtype.kind in "biufc":
            return self.contents.startswith(array.data)  # one memcmp, and no copy
        return self.contents == array.tobytes()

    def constant(self) -> Constant:
        dtype = supported(self.dtype)
        value = np.frombuffer(self.contents, self.dtype).reshape(self.shape)
        return Constant((), self.shape, dtype, value) if self.dtype.isnative else build.constant(value)


_snapshots: weakref.WeakValueDictionary[int, Snapshot] = weakref.WeakValueDictionary()


def snapshot_of(array: Array) -> Snapshot:
    """A snapshot of `array`, shared with other traces, so that a large table is copied only once."""
    snapshot = _snapshots.get(id(array))
    if snapshot is None or not snapshot.matches(array):
        snapshot = _snapshots[id(array)] = Snapshot(array)
    return snapshot


class Captures:
    """Variables with the objects that they held, and arrays with their snapshots."""

    def __init__(self) -> None:
        self._globals: dict[tuple[int, str], tuple[str, dict[str, Any], Any]] = {}
        self._cells: dict[int, tuple[str, CellType, Any]] = {}
        self._arrays: dict[tuple[Any, ...], tuple[str, Array, Snapshot]] = {}

    def __bool__(self) -> bool:
        return bool(self._globals or self._cells or self._arrays)

    @property
    def has_arrays(self) -> bool:
        return bool(self._arrays)

    @property
    def arrays(self) -> list[Array]:
        return [array for _, array, _ in self._arrays.values()]

    def change(self) -> str | None:
        """What has changed, if anything has."""
        for label, array, snapshot in self._arrays.values():
            if not snapshot.matches(array):
                return f"{label} changed"
        return self.rebinding()

    def rebinding(self) -> str | None:
        for name, namespace, held in self._globals.values():
            if (now := namespace.get(name, _UNBOUND)) is not held and not _same_scalar(now, held):
                return f"the global variable {name!r} was rebound"
        for name, cell, held in self._cells.values():
            try:  # _contents, spelled out because this runs at every call
                now = cell.cell_contents
            except ValueError:
                now = _UNBOUND
            if now is not held and not _same_scalar(now, held):
                return f"the closure variable {name!r} was rebound"
        return None

    def accept_bindings(self) -> None:
        """Take the variables as they are now: what a function rebinds while it is traced is no change."""
        self._globals = {k: (n, space, space.get(n, _UNBOUND)) for k, (n, space, _) in self._globals.items()}
        self._cells = {key: (name, cell, _contents(cell)) for key, (name, cell, _) in self._cells.items()}

    def add_array(self, label: str, array: Array, snapshot: Snapshot) -> None:
        place = (array.ctypes.data, array.shape, array.strides, array.dtype)
        earliest = self._arrays[place][2] if place in self._arrays else snapshot
        self._arrays[place] = (label, array, earliest)

    def add_function(self, function: Any) -> None:
        for name, value in self._add_variables(function):
            if isinstance(value, np.ndarray):
                array = value if type(value) is np.ndarray else np.asarray(value)
                self.add_array(f"the array {name!r}", array, snapshot_of(array))

    def _add_variables(self, function: Any) -> Iterator[tuple[str, Any]]:
        """Watch the variables that `function` names, through its wrappers, and give their values."""
        seen = set()
        while function is not None and id(function) not in seen:
            seen.add(id(function))
            if isinstance(function, functools.partial):
                yield from ((f"argument {i}", value) for i, value in enumerate(function.args))
                yield from function.keywords.items()
                function = function.func
            elif isinstance(function, MethodType):
                function = function.__func__
            elif isinstance(function, FunctionType):
                yield from self._add_own_variables(function)
                function = getattr(function, "__wrapped__", None)
            else:
                call = type(function).__call__
                function = getattr(function, "__wrapped__", call if isinstance(call, FunctionType) else None)

    def _add_own_variables(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        code, namespace = function.__code__, function.__globals__
        if namespace.get("__name__", "").partition(".")[0] == "lazytensor":
            return
        for name in _global_names(code):
            if name in namespace or name not in vars(builtins):
                self._globals[id(namespace), name] = (name, namespace, namespace.get(name, _UNBOUND))
                yield name, namespace.get(name)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._cells[id(cell)] = (name, cell, _contents(cell))
            yield name, _contents(cell)
        positional = code.co_varnames[: code.co_argcount]
        yield from zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
        yield from (function.__kwdefaults__ or {}).items()


@contextmanager
def outer_arrays_kept(*functions: Callable[..., Any]) -> Iterator[None]:
    """Refuse a write to a NumPy array that the functions name: only their tracing would make it."""
    captures = Captures()
    for function in functions:
        captures.add_function(function)
    yield
    for label, array, snapshot in captures._arrays.values():
        if not snapshot.matches(array):
            raise LazyTensorError(
                f"{user_line()}: a traced function wrote to {label}, which it did not make. That happens "
                "only while it is traced. Pass the array as an argument of jit or as a loop's carry, or "
                "write to a copy, as in x = x.copy()"
            )


@functools.lru_cache(maxsize=256)
def _global_names(code: CodeType) -> tuple[str, ...]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")  # the last two in a class's body
    names = [step.argval for step in dis.get_instructions(code) if step.opname in loads]
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            names += _global_names(inner)
    return tuple(dict.fromkeys(names))


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def _same_scalar(a: Any, b: Any) -> bool:
    return type(a) is type(b) and type(a) in (int, float, complex, str) and repr(a) == repr(b)
