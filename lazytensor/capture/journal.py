"""The places that Python state lives in, and the journal of writes to them.

What a loop's body writes is a carry, what a branch writes is merged, and any of it can be undone.
"""

from __future__ import annotations

import bisect
import collections
import contextlib
import threading
import weakref
from collections.abc import Hashable, Iterator
from types import CellType, FunctionType, MappingProxyType
from typing import Any

import numpy as np

from lazytensor.capture.values import UNBOUND
from lazytensor.errors import Origin, user_line
from lazytensor.tensor import versions
from lazytensor.tensor.scopes import moments
from lazytensor.tensor.tensor import Tensor

NO_NAMES = MappingProxyType[str, Any]({})


class Place:
    """The part `name` of `owner`. One with nothing in it holds UNBOUND."""

    __slots__ = ("name", "owner")

    def __init__(self, owner: Any, name: Any = None) -> None:
        self.owner, self.name = owner, name

    @property
    def key(self) -> Hashable:
        return id(self.owner), self.name

    @property
    def label(self) -> str:
        return str(self.name)

    def get(self) -> Any:
        raise NotImplementedError

    def set(self, value: Any) -> None:
        raise NotImplementedError


class Cell(Place):
    """What a closure's cell holds."""

    __slots__ = ()

    def get(self) -> Any:
        try:
            return self.owner.cell_contents
        except ValueError:
            return UNBOUND

    def set(self, value: Any) -> None:
        self.owner.cell_contents = value
        if value is UNBOUND:
            del self.owner.cell_contents


class Variable(Cell):
    """A variable of a walked function. It is a real cell, so that closures are real functions."""

    __slots__ = ("born",)

    def __init__(self, name: str, value: Any = UNBOUND) -> None:
        self.owner, self.name = CellType() if value is UNBOUND else CellType(value), name
        self.born = next(moments)


class Entry(Place):
    """An item of a dict."""

    __slots__ = ()

    def get(self) -> Any:
        return dict.get(self.owner, self.name, UNBOUND)

    def set(self, value: Any) -> None:
        store_entry(self.owner, self.name, value)


class Attribute(Place):
    """An attribute that an object or a class holds itself, in its dict or in a slot."""

    __slots__ = ()

    @property
    def key(self) -> Hashable:
        return id(self.owner), self.name, Attribute  # a dict's subclass has items too

    def get(self) -> Any:
        return own_attribute(self.owner, self.name)

    def set(self, value: Any) -> None:
        store_attribute(self.owner, self.name, value)


class Contents(Place):
    """All the items of a list, set or deque, as a tuple."""

    __slots__ = ()

    @property
    def label(self) -> str:
        return f"a {type(self.owner).__name__}"

    def get(self) -> Any:
        return tuple(self.owner)

    def set(self, value: Any) -> None:
        store_contents(self.owner, None, value)


class Data(Place):
    """The elements of a Tensor that is no view, as a Version."""

    __slots__ = ()

    @property
    def label(self) -> str:
        return "an array"

    def get(self) -> Any:
        return versions.version_of(self.owner)

    def set(self, value: Any) -> None:
        versions.revert(self.owner, value)


def own_attribute(owner: Any, name: str) -> Any:
    kind = type(owner)  # whose own `__module__` would hide a function's
    slot = vars(kind).get(name) if kind is FunctionType else getattr(kind, name, None)
    if type(slot).__name__ == "member_descriptor":
        try:
            return slot.__get__(owner)  # type: ignore[union-attr]
        except AttributeError:
            return UNBOUND
    return namespace_of(owner).get(name, UNBOUND)


def namespace_of(owner: Any) -> Any:
    """Its `__dict__`, or an empty view. A `__getattr__` is not asked, since it may raise anything."""
    has_none = hasattr(type(owner), "__getattr__") and not type(owner).__dictoffset__
    return NO_NAMES if has_none else getattr(owner, "__dict__", NO_NAMES)


def store_attribute(owner: Any, name: str, value: Any) -> None:
    base: Any = (
        type if isinstance(owner, type) else threading.local if isinstance(owner, threading.local) else object
    )
    if base is object and isinstance(getattr(type(owner), name, None), property):
        store_entry(vars(owner), name, value)  # the property may keep its value under its own name
    elif value is not UNBOUND:
        base.__setattr__(owner, name, value)
    elif own_attribute(owner, name) is not UNBOUND:
        base.__delattr__(owner, name)


def dict_class(owner: dict[Any, Any]) -> Any:
    """The one whose methods keep its order, and run none of the user's code."""
    return collections.OrderedDict if isinstance(owner, collections.OrderedDict) else dict


def store_entry(owner: dict[Any, Any], key: Any, value: Any) -> None:
    base = dict_class(owner)
    if value is not UNBOUND:
        base.__setitem__(owner, key, value)
    elif dict.__contains__(owner, key):
        base.__delitem__(owner, key)


def store_contents(owner: Any, _: None, items: Any) -> None:
    owner.clear()
    (owner.update if isinstance(owner, set) else owner.extend)(items)


class Region:
    """A stretch of tracing that may run or not, or many times. It notes writes to what is older."""

    def __init__(self) -> None:
        self.start = next(moments)
        self.places: dict[Hashable, Place] = {}
        self.before: dict[Hashable, Any] = {}
        self.after: dict[Hashable, Any] = {}
        self.lines: dict[Hashable, Origin | None] = {}
        self.orders: dict[int, tuple[Any, list[Any]]] = {}  # each dict that loses keys, and those that it had

    def _put(self, values: dict[Hashable, Any]) -> None:
        for key, place in self.places.items():
            place.set(values[key])
        for owner, keys in self.orders.values():
            for name in dict.fromkeys([*keys, *owner]):
                value = dict.get(owner, name, UNBOUND)
                store_entry(owner, name, UNBOUND)
                store_entry(owner, name, value)

    @contextlib.contextmanager
    def replayed(self) -> Iterator[None]:
        """The state at its end, for a look."""
        self._put(self.after)
        try:
            yield
        finally:
            self._put(self.before)


class Journal:
    def __init__(self) -> None:
        self.regions: list[Region] = []
        # The last exception to end any regions, and the places whose writes were undone with them.
        self.interrupted: tuple[Exception | None, list[Place]] = None, []
        self._ended: list[int] = []  # the start and the end of each outermost region that has ended
        self._births: dict[int, tuple[int, Any]] = {}

    def note_birth(self, value: Any, moment: int | None = None) -> None:
        if not self.knows(value):
            kept = weakref.ref(value) if type(value) is np.ndarray else value
            self._births[id(value)] = next(moments) if moment is None else moment, kept

    def renew_iterators(self, since: int) -> None:
        """Count the iterators that were made after a moment as made just now."""
        for key, (moment, kept) in self._births.items():
            if moment > since and isinstance(kept, Iterator):
                self._births[key] = next(moments), kept

    def knows(self, value: Any) -> bool:
        entry = self._births.get(id(value))
        return entry is not None and (entry[1] is value or entry[1]() is value)

    def birth(self, value: Any) -> int:
        """When an object was made. What the trace did not see being made is older than any region."""
        if isinstance(value, Tensor):
            return versions.birth(value)
        return self._births[id(value)][0] if self.knows(value) else 0

    def is_older(self, value: Any) -> bool:
        """Whether a change to `value` would have to be undone or merged."""
        return bool(self.regions) and self.birth(value) < self.regions[-1].start

    def is_undone(self, value: Any) -> bool:
        """Whether it was made in a region that has ended."""
        return bisect.bisect(self._ended, self.birth(value)) % 2 == 1

    def note(self, place: Place) -> None:
        """Call this before `place` changes."""
        if self.regions:
            region = self.regions[-1]
            born = place.born if type(place) is Variable else self.birth(place.owner)
            if born < region.start:
                if (key := place.key) not in region.places:
                    region.before[key], region.places[key] = place.get(), place
                region.lines[key] = user_line()

    def write(self, place: Place, value: Any) -> None:
        self.note(place)
        place.set(value)

    @contextlib.contextmanager
    def region(self) -> Iterator[Region]:
        """A region, whose writes are undone at its end."""
        self.regions.append(region := Region())
        try:
            yield region
        except Exception as error:
            earlier = self.interrupted[1] if self.interrupted[0] is error else []
            self.interrupted = error, [*earlier, *region.places.values()]
            raise
        finally:
            self.regions.pop()
            self._ended[bisect.bisect(self._ended, region.start) :] = region.start, next(moments)
            region.after = {key: place.get() for key, place in region.places.items()}
            region._put(region.before)
