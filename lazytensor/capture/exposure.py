"""Outer state around a host call that can reach it, through an object or a function that it is given.

Writes are stored only after the run. So for the length of such a call they are put in place, and then taken
back. What the call itself changes stays, unless the compiled code uses that too, which raises.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import operator
import pickle
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import buffers, journal, records, replay, sharing
from lazytensor.capture.callables import Kind, is_users, kind_of
from lazytensor.capture.held_output import HeldOutput
from lazytensor.capture.journal import Place
from lazytensor.capture.outer import Outer
from lazytensor.capture.plain import Walked, is_users_dataclass
from lazytensor.capture.private import parts
from lazytensor.capture.reaching import Reach
from lazytensor.capture.recipes import Recipe, Run, Snapshot
from lazytensor.capture.session import Session
from lazytensor.capture.shadows import Shadow
from lazytensor.capture.values import DEAD, UNBOUND, is_same
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.statics import StaticFunction
from lazytensor.tensor import versions
from lazytensor.tensor.tensor import Tensor

_SEQUENCES = (list, set, collections.deque)


class _Elements(Place):
    """Those of a NumPy array."""

    __slots__ = ()

    def get(self) -> Any:
        return self.owner.copy()

    def set(self, value: Any) -> None:
        self.owner[...] = value


class _State(Place):
    """That of a bit generator."""

    __slots__ = ()

    def get(self) -> Any:
        return pickle.dumps(self.owner.state)

    def set(self, value: Any) -> None:
        self.owner.state = pickle.loads(value)


class _Keys(Place):
    __slots__ = ()

    def get(self) -> Any:
        return tuple(self.owner)


def _is_as_before(place: Place, before: Any) -> bool:
    if type(place) is _Elements:
        return bool(place.owner.tobytes() == before.tobytes())
    now = place.get()
    if type(place) in (journal.Contents, _Keys):
        return len(now) == len(before) and all(map(operator.is_, now, before))
    return now is before or is_same(now, before)


class Exposure:
    """`tensors` are the values that the call may see. With `runs_aside`, it leaves another thread at work.

    It is `given` the user's objects and functions as arguments, and finds those that are `held` in others.
    One that `calls_c` may reach any array whose memory is not NumPy's.
    """

    def __init__(
        self,
        session: Session,
        given: Sequence[Any],
        held: Sequence[Any],
        name: str,
        runs_aside: bool,
        calls_c: bool,
    ) -> None:
        self._buffers, self._calls_c = list(filter(buffers.is_buffer, held)), calls_c
        held = [x for x in held if not buffers.is_buffer(x)]
        self._outer, self._name, self._line, self._runs_aside = session.outer, name, user_line(), runs_aside
        self._afterwards = session.afterwards
        self._found: list[tuple[Place, Any]] = []  # by the trial
        self.changes: list[tuple[Place, Any]] = []  # that it made
        self.result: Any = None  # as that was before the writes were taken back
        self._output: HeldOutput | None = None
        roots = [x.__wrapped__ if type(x) is Walked else x for x in given]
        self._reach = reach = Reach([*roots, *held], peeks=True, everything=True)
        outer, recipes = session.outer, Snapshot(session)
        # What the trace has made, such as a closure, is made again for each call, with that run's values.
        self._given = {id(x): (x, recipes.of(root)) for x, root in zip(given, roots, strict=True)}
        self._writes: list[tuple[Place, Recipe]] = []
        self._tails: list[tuple[Place, Recipe]] = []
        for shadow in list(outer.shadows.values()):
            if shadow.is_written and (shadow.key in reach.places or id(shadow.owner) in reach.seen):
                self._writes.append((shadow.real, recipes.of(shadow.get())))
        for key, tail in outer.listings.tails.items():
            if tail and key in reach.seen:
                self._tails.append((journal.Contents(outer.objects[key][0]), recipes.of(list(tail))))
        for copy in list(outer.copies.values()):
            if id(copy.copy) in outer.lines and self._reaches(copy.original, copy.copy):
                self._writes.append((journal.Contents(copy.original), recipes.of(list(copy.copy))))
        for state in list(outer.inputs):
            if versions.stamp(state.tensor) and self._reaches(state.value, state.tensor):
                self._writes.append((_Elements(state.value), recipes.of(state.tensor)))
        compiled = [x for x in reach.seen.values() if isinstance(x, StaticFunction)]  # no recipe remakes one
        self._own = [x for x in own_places(session, [*held, *compiled]) if x.get() is not DEAD]
        self._writes += [(place, recipes.of(place.get())) for place in self._own]
        self.tensors, self.has_writes = recipes.tensors, bool(self._writes or self._tails)
        for value, source, _ in list(outer.objects.values()):
            is_written = any(place.owner is value for place, _ in (*self._writes, *self._tails))
            if is_written or (id(value) in reach.seen and not isinstance(value, np.ndarray)):
                outer.pin(value, source)

    def _reaches(self, *values: Any) -> bool:
        arrays = self._reach.arrays
        if any(id(x) in self._reach.seen or id(x) in arrays for x in values):
            return True
        if self._calls_c and any(map(buffers.is_borrowed, values)):
            return True
        memories = [*arrays.values(), *self._buffers]
        return any(sharing.is_view_of(y, x) for x in values if type(x) is np.ndarray for y in memories)

    @functools.cached_property
    def _used(self) -> list[tuple[Place, str]]:
        """Read this only when the trace is complete."""
        return list(_used_places(self._outer, self._reaches))

    @contextlib.contextmanager
    def _in_place(self, run: Run) -> Iterator[None]:
        new = [(place, make(run)) for place, make in self._writes]
        new += [(place, (*place.get(), *make(run))) for place, make in self._tails]
        old = [(place, place.get()) for place, _ in new]
        try:
            for place, value in new:
                place.set(value)
            yield
        finally:
            for place, value in reversed(old):
                place.set(value)

    def _call(self, run: Run, function: Callable[..., Any], *given: Any) -> Any:
        args, kwargs = tree.map(lambda x: self._given[id(x)][1](run) if id(x) in self._given else x, given)
        outer = self._outer.objects
        own = [x for x in run.made.values() if not isinstance(x, MethodType | StaticFunction)]
        before = [(x, contents_of(x)) for x in own if id(x) not in outer]
        values = [place.get() for place in self._own]
        result = function(*args, **kwargs)
        is_rebound = any(place.get() is not x for place, x in zip(self._own, values, strict=True))
        if is_rebound or not all(is_unchanged(*pair) for pair in before):
            raise LazyTensorError(
                f"{self._line}: {self._name} is a host call, and a function that it calls back writes to a "
                "variable, array or list of the compiled code. Have that function only return its result"
            )
        return result

    def _refuse_sharing(self) -> None:
        for place, label in self._used:
            is_shared = place.key in self._reach.places or self._reaches(place.owner)
            if is_shared and not (
                callable(value := place.get()) or isinstance(value, ModuleType) or value is UNBOUND
            ):
                raise LazyTensorError(
                    f"{self._line}: {self._name} runs a function beside the compiled code, and both use "
                    f"{label}. Make this call outside the compiled function"
                )

    def around(self, function: Callable[..., Any], is_trial: bool = False) -> Callable[..., Any]:
        """`function` for each run, or for a trial that stands in. It takes the values of `tensors` too."""

        def call(*args: Any, _written: Sequence[Any], **kwargs: Any) -> Any:
            if self._runs_aside:
                self._refuse_sharing()
            with self._in_place(run := Run(list(map(np.array, _written)), (), (), {}, {})):
                used = list(_used_places(self._outer, self._reaches)) if is_trial else self._used
                before = [place.get() for place, _ in used]
                result = self._call(run, function, args, kwargs)
                for (place, label), value in zip(used, before, strict=True):
                    if not _is_as_before(place, value):
                        raise LazyTensorError(
                            f"{self._line}: {self._name} is a host call, and has changed {label}, which the "
                            "compiled code also uses. Use that only outside the compiled function, or make "
                            "this call there"
                        )
                # It may show an array that is about to be put back.
                return replay.copied(result) if self.has_writes else result

        return call

    def tried(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """As `around`, for the trial, which Python would not have made. So what that changes is undone."""

        def call(*args: Any, _written: Sequence[Any], **kwargs: Any) -> Any:
            with self._in_place(run := Run(list(map(np.array, _written)), (), (), {}, {})):
                before = {place.key: (place, place.get()) for place in self._reached_places()}
                if self._runs_aside:  # it has ended only when a later trial has waited for it
                    self._afterwards.callback(self._undo, before)
                try:
                    with HeldOutput() as self._output:
                        result = self._call(run, function, args, kwargs)
                    self.result = result.copy() if self.has_writes and type(result) is np.ndarray else None
                    return result
                finally:
                    if not self._runs_aside:
                        self._undo(before)

        return call

    def _undo(self, before: dict[Hashable, tuple[Place, Any]]) -> None:
        before = {place.key: (place, UNBOUND) for place in self._reached_places()} | before
        self._found = [pair for pair in before.values() if type(pair[0]) is not journal.Variable]
        changed = [(place, value) for place, value in self._found if not _is_as_before(place, value)]
        self.changes = [(place, place.get()) for place, _ in changed]
        for place, value in changed:
            place.set(value)

    def redo(self, others: Callable[[], bool]) -> bool:
        """Make the trial's changes again, if all is as that found it and the `others` can be made."""
        can = all(_is_as_before(place, value) for place, value in self._found) and others()
        for place, value in self.changes if can else ():
            place.set(value)
        if can and self._output:
            self._output.release()
        self._found, self.changes, self.result = [], [], None
        return can

    def _reached_places(self) -> Iterator[Place]:
        reach = self._reach
        yield from [getattr(place, "real", place) for place in reach.places.values()]
        yield from [_State(x) for x in reach.impure if isinstance(x, np.random.BitGenerator)]
        for owner in reach.objects:
            if not isinstance(owner, type) and records.is_plain_class(type(owner)):
                yield from [journal.Attribute(owner, name) for name in records.attribute_names(owner)]
        for value in reach.seen.values():
            value = copy.original if (copy := self._outer.copies.get(id(value))) else value
            if isinstance(value, dict):
                yield from [journal.Entry(value, key) for key in list(value)]
            elif isinstance(value, _SEQUENCES):
                yield journal.Contents(value)
            elif type(value) is np.ndarray and value.flags.writeable:
                yield _Elements(value)
        for state in self._outer.inputs:
            if (
                type(state.value) is np.ndarray
                and state.value.flags.writeable
                and self._reaches(state.tensor)
            ):
                yield _Elements(state.value)


def held_by(session: Session, objects: Sequence[Any], name: str) -> list[Any]:
    """What a library's objects hold that leads to the user's state, as an estimator holds its weights."""
    found, outer, arrays = list[Any](), session.outer, session.outer.arrays()
    for part in sharing.reached(objects):
        kind = type(part)
        if kind is Tensor and versions.birth(part) >= session.start:
            raise LazyTensorError(
                f"{user_line()}: {name} is a host call, and cannot take traced values within another object. "
                "Pass them as arrays, or in lists and dicts"
            )
        if kind is not Tensor:
            found += [x for _, x, _ in arrays if sharing.is_view_of(part, x)]
        if kind is np.ndarray or buffers.is_buffer(part):  # whose memory the trace may meet later
            found.append(part)
        elif kind is FunctionType:  # an installed package's would lead through all of that package
            found += [part] * (kind_of(part) is Kind.WALKED and not sharing.is_installed(part))
        elif id(part) not in outer.objects:
            found += [part] * is_users_own(part)
        elif isinstance(part, dict) and not is_users(kind):
            found += [part] * bool(outer.shadows.written(part, journal.Entry))
        elif kind in _SEQUENCES or is_users(kind) or kind is SimpleNamespace:
            found.append(part)
    return found


def own_places(session: Session, held: Sequence[Any]) -> list[Place]:
    """The trace's variables and attributes behind what a library holds, which tracing goes on to change."""
    roots = [x for x in held if type(x) is not np.ndarray and not session.is_outer(x)]
    places = Reach(roots, peeks=True, everything=True).places.values() if roots else ()
    return [
        x
        for x in places
        if type(x) is journal.Variable or (type(x) is not Shadow and session.journal.knows(x.owner))
    ]


def is_users_own(value: Any) -> bool:
    """Whether its class is walked, and no installed package's."""
    return is_users(kind := type(value)) and records.is_python_class(kind) and not is_installed_class(kind)


def is_installed_class(kind: type) -> bool:
    return "-packages" in (getattr(sys.modules.get(kind.__module__), "__file__", None) or "")


def contents_of(value: Any) -> list[Any]:
    """What a write to it would change."""
    if isinstance(value, np.ndarray):
        return [value.tobytes()]
    if isinstance(value, CellType):
        return [journal.Cell(value).get()]
    if isinstance(value, _SEQUENCES):
        return list(value)
    entries = value if isinstance(value, dict) else journal.namespace_of(value)
    return [part for entry in entries.items() for part in entry]


def is_unchanged(value: Any, before: list[Any]) -> bool:
    after = contents_of(value)
    return after == before if isinstance(value, np.ndarray) else [*map(id, after)] == [*map(id, before)]


def keeping_arguments(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """A host call is given copies of containers, so it must not change one."""
    line = user_line()

    def call(*args: Any, **kwargs: Any) -> Any:
        given = parts((args, kwargs), is_users_dataclass)  # at any depth, as in `args=(info,)`
        own = set(map(id, (*args, *kwargs.values())))  # a write to one of these arrays is passed on
        held = [
            x for x in given if type(x) in (dict, *_SEQUENCES) or (type(x) is np.ndarray and id(x) not in own)
        ]
        before = [(x, contents_of(x)) for x in held]
        result = function(*args, **kwargs)
        for value, contents in before:
            if not is_unchanged(value, contents):
                raise LazyTensorError(
                    f"{line}: {name} is a host call, and has changed a {type(value).__name__} that it was "
                    "given. Make this call outside the compiled function"
                )
        return result

    return call


def _is_cached(place: Place) -> bool:
    """Whoever first reads a cached property sets it."""
    found = getattr(type(place.owner), place.name, None) if type(place.name) is str else None
    return isinstance(found, functools.cached_property)


def _used_places(outer: Outer, reaches: Callable[..., bool]) -> Iterator[tuple[Place, str]]:
    """All that the trace has read or written. Arrays count only if the call reaches them, for speed."""
    yield from [(x.real, x.label) for x in outer.shadows.values() if x.is_used and not _is_cached(x)]
    for value, source, seen in outer.objects.values():
        if isinstance(value, _SEQUENCES):
            if seen is not value or outer.listings.has_read(value) or outer.listings.tails.get(id(value)):
                yield journal.Contents(value), source.label
        elif isinstance(value, dict) and outer.listings.has_listed(value):
            yield _Keys(value), source.label
        elif isinstance(value, np.ndarray) and reaches(value, seen):
            yield _Elements(value), source.label
