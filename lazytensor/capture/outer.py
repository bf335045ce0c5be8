"""State that is older than the call. A read of it is a guard or an input, and a write is an effect.

The trace never changes such state: its writes go to shadows, or to copies.
"""

from __future__ import annotations

import collections
import functools
import inspect
import operator
import weakref
from collections.abc import Iterable
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from lazytensor.capture import journal
from lazytensor.capture.arrays import (
    base_of,
    can_move,
    check_unstructured,
    object_parts,
    offset_in,
    view_at,
    view_like,
)
from lazytensor.capture.callables import is_users
from lazytensor.capture.guards import Guards, Lessons, Source
from lazytensor.capture.listings import Listings, held
from lazytensor.capture.shadows import Shadow, Shadows
from lazytensor.capture.values import ATOMS, CONSTANTS, Restart, is_frozen
from lazytensor.errors import LazyTensorError, Origin, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import SUPPORTED, Array
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Input
from lazytensor.graph.shapes import RunTimeSize
from lazytensor.statics import StaticMethod
from lazytensor.tensor import scopes, versions
from lazytensor.tensor.arrays import fresh, has_own_arithmetic
from lazytensor.tensor.tensor import Tensor, is_known, is_scalar, is_weak, memory_of

MAX_CONSTANT_BYTES = 1 << 14  # comparing a larger array at each call would cost more than folding it gains
_BOUND = (BuiltinFunctionType, MethodWrapperType)


class StateInput(NamedTuple):
    """An outer number or array that each call reads afresh."""

    source: Source
    node: Input
    tensor: Tensor
    value: Any


class Copy(NamedTuple):
    """An outer array or container, of which the trace has a copy."""

    source: Source
    original: Any
    copy: Any
    items: tuple[Any, ...] = ()  # that the copy began with


class Change(NamedTuple):
    """The first write to an outer object. A later one may undo it."""

    source: Source
    owner: Any
    label: str
    line: Origin | None


class Outer:
    """With `at_once` there is no later call, so an input is the data itself."""

    def __init__(self, lessons: Lessons, arguments: int, start: int, at_once: bool) -> None:
        self.lessons, self.guards = lessons, Guards(arguments)
        self._start, self._at_once = start, at_once
        self._known_inputs = set(lessons.inputs)  # another thread's trace may learn more meanwhile
        self.sources: dict[int, Source] = {}  # of the objects that the trace sees as they are
        self.objects: dict[int, tuple[Any, Source, Any]] = {}  # each that was met, and what stands for it
        self.shadows = Shadows(self.guards, self.sources, self.adopt)
        self.listings = Listings(self.guards, lessons, self.sources, self.shadows, self.adopt, self.rooted)
        self.inputs: list[StateInput] = []
        self.input_tensors: set[int] = set()  # the ids of theirs
        self.copies: dict[int, Copy] = {}  # by the copy's id
        self.tuples: dict[int, tuple[Any, Any, list[Source]]] = {}  # by id, each, the real one and its names
        self._defaults: dict[int, tuple[Any, Any]] = {}
        self.derived: dict[str, Any] = {}  # the sources that the check computes, and their operands
        self.volatile: str | None = None  # why no guard can tell that a trace still holds
        self.lines: dict[int, Origin | None] = {}  # by the id of a tail or a copy, where it was changed
        self.changes: dict[int, Change] = {}  # by the id of the object

    def rooted(self, value: Any, label: str) -> Any:
        """Take in an object that needs no guard on its identity."""
        return self.adopt(value, self.guards.root(value, label), is_root=True)

    def adopt(self, value: Any, source: Source, is_root: bool = False) -> Any:
        """Guard an outer value, and give what stands for it."""
        kind, guards = type(value), self.guards
        if kind in weakref.ProxyTypes:  # the object behind it may be written under another name
            behind = guards.read(source, "{}.__repr__.__self__", weakref.proxy, source.label)
            return self.adopt(value.__repr__.__self__, behind)
        if issubclass(kind, np.void):  # the one scalar that is a view
            return self._record(value, source)
        if kind in (int, float, complex) or (isinstance(value, np.generic) and value.dtype in SUPPORTED):
            return self._number(value, source)
        if issubclass(kind, (*CONSTANTS, FunctionType, MethodWrapperType)):
            self.lessons.observe(source, value if kind in ATOMS else id(value))
            if not is_root:
                guards.require_same(source, value)
            owner = value.__self__ if kind in _BOUND else None
            if not isinstance(owner, ModuleType | type | None):
                seen = self.rooted(owner, source.label)
                return value if seen is owner else getattr(seen, value.__name__)
            if kind is FunctionType:
                self.sources.setdefault(id(value), guards.root(value, value.__name__))
            return value
        if isinstance(value, Tensor) and versions.birth(value) >= self._start:
            return value  # code that was not walked has put it there
        if id(value) in self.objects:
            _, first, seen = self.objects[id(value)]
            if first.name != source.name:
                guards.require(f"{source.name} is {first.name}")
            return seen
        if not is_root:
            guards.require_type(source, kind)
        seen = self._object(value, source)
        if not isinstance(value, tuple | slice | MethodType):  # whose identity seldom matters
            self.objects[id(value)] = value, source, seen
        if isinstance(value, tuple):
            self.tuples.setdefault(id(seen), (seen, value, []))[2].append(source)
        elif seen is value:
            self.sources[id(value)] = source
        return seen

    def _record(self, value: np.void, source: Source) -> Any:
        """A row of a structured array, as a copy that cannot be written to."""
        copy, name, guards = np.array(value.copy()), source.name, self.guards
        self.lessons.observe(source, hash(copy.tobytes()))
        guards.require_type(source, type(value))
        guards.require(f"({name}.dtype, {name}.tobytes()) == {guards.constant((copy.dtype, copy.tobytes()))}")
        self._with_objects(copy, source).flags.writeable = False
        return copy[()]

    def part(self, value: Any, source: Source, name: str) -> Any:
        """An attribute that cannot be assigned to."""
        found = self.guards.read(source, f"{{}}.{name}", name, f"{source.label}.{name}")
        return self.adopt(getattr(value, name), found)

    def defaults(self, function: FunctionType) -> tuple[Any, Any]:
        """A function's default values, with a guard on its code, which a reload may replace."""
        if id(function) not in self._defaults:
            source = self.sources[id(function)]
            self.guards.require(f"{source.name}.__code__ is {self.guards.constant(function.__code__)}")
            positional = function.__defaults__ and self.part(function, source, "__defaults__")
            named = function.__kwdefaults__ and self.part(function, source, "__kwdefaults__")
            self._defaults[id(function)] = (
                positional,
                named and {x: self.shadows.entry(named, x).get() for x in named},
            )
        return self._defaults[id(function)]

    def _object(self, value: Any, source: Source) -> Any:
        kind = type(value)
        if isinstance(value, np.ndarray) and not has_own_arithmetic(kind):
            return self._array(value, source)
        if kind is Tensor:
            return self._tensor(value, source)
        if isinstance(value, tuple):
            items = self.listings.each(value, source)
            if kind.__dictoffset__ and is_users(kind):  # a subclass, which may have attributes of its own
                self.sources[id(value)] = source
            return value if all(map(operator.is_, items, held(value))) else tuple.__new__(kind, items)
        if kind in (slice, MethodType):
            names = ("start", "stop", "step") if kind is slice else ("__func__", "__self__")
            return kind(*[self.part(value, source, name) for name in names])
        if isinstance(value, StaticMethod):
            return MethodType(*[self.part(value, source, name) for name in ("_function", "_instance")])
        if kind is functools.partial:
            function, args, keywords = (self.part(value, source, x) for x in ("func", "args", "keywords"))
            found = kind(function, *args, **self._entries(keywords))
            vars(found).update(self._entries(self.part(value, source, "__dict__")) if vars(value) else ())
            return found
        if isinstance(value, set | frozenset):
            self.lessons.observe(source, hash(frozenset(value)))
            self.listings.guard_members(tuple(value), source)
            return self._copied(Copy(source, value, set(value), tuple(value))) if kind is set else value
        if kind is collections.deque or (kind is list and source.path in self.lessons.copied):
            items = self.listings.each(value, source)
            if kind is not list:
                self.guards.require(f"{source.name}.maxlen == {value.maxlen}")
            copy = items if kind is list else collections.deque(items, value.maxlen)
            return self._copied(Copy(source, value, copy, tuple(items)))
        if inspect.isroutine(value):  # such as `np.mean`, whose class tells nothing
            self.pin(value, source)
        if is_ours(kind):
            self.pin(value, source)
            self._callables_of(value)
        return value

    def _entries(self, value: dict[Any, Any]) -> dict[Any, Any]:
        return {key: self.shadows.entry(value, key).get() for key in self.listings.keys(value)}

    def _callables_of(self, wrapper: Any) -> None:
        """The functions within one of the package's own wrappers, which it will call, are outer too."""
        for value in list(getattr(wrapper, "__dict__", {}).values()):
            if callable(value):
                self.add_callable(value)

    def add_callable(self, value: Any) -> None:
        if id(value) not in self.objects:
            label = getattr(value, "__name__", "the function")
            self.objects[id(value)] = value, self.guards.root(value, label), self.rooted(value, label)

    def _copied(self, copy: Copy) -> Any:
        self.copies[id(copy.copy)] = copy
        return copy.copy

    def holder(self, value: Any) -> Any:
        """What has its attributes. A tuple is made again when some of its items are inputs."""
        return self.tuples[id(value)][1] if id(value) in self.tuples else value

    def original(self, value: Any) -> tuple[Source, Any] | None:
        """The outer object that `value` is or stands for."""
        if (source := self.sources.get(id(value))) is not None:
            return source, value
        if id(value) in self.tuples:
            _, real, (source, *others) = self.tuples[id(value)]
            for other in others:
                self.guards.require(f"{other.name} is {source.name}")
            return source, real
        if (copy := self.copies.get(id(value))) is not None:
            return copy.source, copy.original
        is_array = id(value) in self.input_tensors and not is_scalar(value)
        return next((x.source, x.value) for x in self.inputs if x.tensor is value) if is_array else None

    def note_change(self, place: journal.Place) -> Change:
        """`place` is a shadow, or is in a copy or a tail."""
        if type(place) is Shadow:
            source, owner, label = place.source, place.owner, place.label
        elif (copy := self.copies.get(id(place.owner))) is not None:
            source, owner, label = copy.source, copy.original, copy.source.label
        else:
            owner, source, _ = next(
                self.objects[key] for key, x in self.listings.tails.items() if x is place.owner
            )
            label = source.label
        if id(owner) not in self.changes:
            self.changes[id(owner)] = Change(source, owner, label, user_line())
        return self.changes[id(owner)]

    def pin(self, value: Any, source: Source | None = None) -> None:
        """Guard the identity of an outer object, which code that is not walked may keep or look into."""
        source = source or self.sources[id(value)]
        self.lessons.observe(source._replace(path=(source.path, id)), id(value))
        self.guards.require(f"{source.name} is {self.guards.constant(value)}")

    def _is_input(self, source: Source, by_default: bool) -> bool:
        lessons = self.lessons
        return source.path not in lessons.pinned and (by_default or source.path in lessons.inputs)

    def _number(self, value: Any, source: Source) -> Any:
        is_whole = isinstance(value, int | np.integer | np.bool)
        changes = self.lessons.observe(source, value)
        fits = type(value) is not int or abs(value) < 2**63
        if not (fits and self._is_input(source, changes >= 2 if is_whole else source.varies or changes >= 1)):
            self.guards.require_same(source, value)
            return value
        self.guards.require_type(source, type(value))
        array = np.array(value)
        self.guards.add_input(f"array({source.name}, {self.guards.constant(array.dtype)})", array)
        return self._input(source, array, not isinstance(value, np.generic), True, value)

    def _input(self, source: Source, like: Any, is_weak: bool, is_scalar: bool, value: Any) -> Tensor:
        dtype = like.dtype.newbyteorder("=")
        node = (
            build.data(fresh(like)) if self._at_once else build.placeholder(like.shape, dtype, source.label)
        )
        tensor = Tensor(node, is_weak, is_scalar)
        versions.backdate(tensor, self._start)
        self.inputs.append(StateInput(source, node, tensor, value))
        self.input_tensors.add(id(tensor))
        return tensor

    def _array(self, value: Array, source: Source) -> Any:
        guards, name = self.guards, source.name
        if source.path in self.lessons.overlapping and base_of(value) is not value:
            return self._view(value, source)
        guards.require(f"{name}.shape == {value.shape} and {name}.dtype == {guards.constant(value.dtype)}")
        is_small, has_numbers = value.nbytes <= MAX_CONSTANT_BYTES, _has_numbers(value.dtype)
        is_new = is_small and self.lessons.observe(source, hash(value.tobytes())) >= 1
        if has_numbers and self._is_input(source, source.varies or is_new or not is_small):
            guards.add_input(name, value)
            tensor = self._input(source, value, False, False, value)
            memory_of(tensor).in_c_order = value.flags.c_contiguous
            if value.ndim > 1 or not value.flags.c_contiguous:
                guards.require(f"{name}.flags.c_contiguous is {value.flags.c_contiguous}")
            return tensor
        if not is_small:
            self.lessons.observe(source, hash(value.tobytes()))
        guards.require(f"{name}.tobytes() == {guards.constant(value.tobytes())}")
        if value.dtype.kind == "T":  # whose longer strings lie elsewhere
            guards.require(f"{name}.tolist() == {guards.constant(value.tolist())}")
        if value.ndim > 1:  # which decides what `ravel` gives
            guards.require(f"{name}.strides == {value.strides}")
        copy = self._with_objects(np.array(value, order="K"), source)
        copy.flags.writeable = value.flags.writeable
        return self._copied(Copy(source, value, copy, _fingerprint(copy)))

    def _with_objects(self, copy: Array, source: Source) -> Array:
        """Take in the objects that a copy of an outer array holds."""
        if copy.dtype.hasobject:
            self.guards.constant(copy.copy())  # its bytes are addresses, which must not be used again
        for part in object_parts(copy):
            for at in [at for at in np.ndindex(part.shape) if not is_frozen(part[at])]:
                part[at] = self.rooted(part[at], f"{source.label}{list(at)}")
        return copy

    def _view(self, value: Array, source: Source) -> Tensor:
        """A view of memory that is written. Like the present row of a table, it may move between calls."""
        guards, base = self.guards, base_of(value)
        check_unstructured(base)
        whole = guards.root(base, source.label)
        guards.require(f"{guards.constant(base_of)}({source.name}) is {whole.name}")
        guards.require(f"{guards.constant(_layout)}({source.name}) == {guards.constant(_layout(value))}")
        self.lessons.inputs.add(whole.path)
        if type(root := self.adopt(base, whole, is_root=True)) is np.ndarray:  # met under another name
            self.make_input(self.copies[id(root)].source)
            raise LazyTensorError(
                f"{user_line()}: {source.label} is a view of an array whose values Python needs, as a "
                "size or an index. Make it a copy"
            )
        expression = f"{guards.constant(offset_in)}({{}}, {whole.name})"
        place = guards.read(source, expression, offset_in, f"the place of {source.label}")
        if not can_move(base, value):
            self.lessons.pinned.add(place.path)
        offset = self.adopt(offset_in(value, base), place)
        view = view_at(root, value, offset) if type(offset) is Tensor else view_like(root, base, value)
        versions.backdate(view, self._start)  # a loop's body may be the first to meet it
        return view

    def check_copies(self) -> None:
        """A library may have written to the copy of an array, through an argument that no table lists."""
        for source, _, copy, before in self.copies.values():
            if isinstance(copy, np.ndarray) and _fingerprint(copy) != before:
                if not self._at_once:  # where an input would be a copy too
                    self.make_input(source)
                raise LazyTensorError(
                    f"{user_line()}: compiled code cannot change {source.label} in this way. Assign to its "
                    "elements, if they are numbers, or change it outside the compiled function"
                )

    def _tensor(self, value: Tensor, source: Source) -> Tensor:
        """A lazy array is part of the graph, until it is rebound or written."""
        changes = self.lessons.observe(source, hash((id(value), versions.stamp(value))))
        with scopes.child("internal", trace=None):  # which would take this for a use
            has_value = is_known(value)
        if self._at_once or not has_value or not self._is_input(source, changes >= 1):
            self.pin(value, source)
            return value
        kind = self.guards.constant((value.shape, value.dtype, is_weak(value), is_scalar(value)))
        self.guards.require(f"{self.guards.constant(_kind_of)}({source.name}) == {kind}")
        self.guards.add_input(source.name, value)
        return self._input(source, value, is_weak(value), is_scalar(value), value)

    def make_input(self, source: Source) -> None:
        """Start again, with this array as an input, since it is written."""
        if source.path not in self._known_inputs and source.path not in self.lessons.pinned:
            self.lessons.inputs.add(source.path)
            raise Restart

    def pin_inputs(self, inputs: Iterable[StateInput]) -> None:
        """Start again with these as constants, if that changes anything."""
        if paths := {x.source.path for x in inputs if not versions.stamp(x.tensor)} - self.lessons.pinned:
            self.lessons.pinned |= paths
            raise Restart

    def pin_sizes(self, array: Tensor) -> None:
        """An outer int that decides a shape is worth a trace for each of its values."""
        for size in array.shape:
            if isinstance(size, RunTimeSize):
                leaves = {
                    x for x in topological_order([size.length]) if isinstance(x, Input) and x.value is None
                }
                used = [x for x in self.inputs if x.node in leaves and not x.node.shape]
                if len(used) == len(leaves):
                    self.pin_inputs(used)

    def arrays(self) -> list[tuple[Source, Array, bool]]:
        """Each NumPy array that was met, and whether it is written."""
        found = [(x.source, x.value, bool(versions.stamp(x.tensor))) for x in self.inputs]
        found += [(x.source, x.original, False) for x in self.copies.values()]
        return [row for row in found if isinstance(row[1], np.ndarray)]

    def input_names(self) -> set[str]:
        return {x.source.name for x in self.inputs}

    def variable(self, namespace: dict[str, Any], name: str) -> Shadow:
        """A global one."""
        if id(namespace) not in self.sources:
            self.rooted(namespace, "")
        return self.shadows.entry(namespace, name)


def _has_numbers(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufc" and dtype.newbyteorder("=") in SUPPORTED


def _layout(array: Array) -> tuple[Any, ...]:
    return array.shape, array.strides, array.dtype, array.flags.writeable


def _fingerprint(array: Array) -> tuple[Any, ...]:
    return array.shape, array.flags.writeable, hash(array.tobytes())


def is_ours(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "lazytensor"


def _kind_of(x: Tensor) -> tuple[Any, ...] | None:
    return (x.shape, x.dtype, is_weak(x), is_scalar(x)) if is_known(x) else None
