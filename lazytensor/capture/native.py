"""Running Python as it is: a function with no source, or long work on concrete values.

All that its names can reach is guarded before, and compared after, so its writes still reach the journal.
"""

from __future__ import annotations

import collections
import contextlib
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from lazytensor.capture import blocks, journal, lists, members, records
from lazytensor.capture.branches import definite
from lazytensor.capture.journal import Place
from lazytensor.capture.reaching import NotConcrete, Reach
from lazytensor.capture.session import active
from lazytensor.capture.shadows import Shadow
from lazytensor.capture.sharing import GeneratorStates, fresh_seeds
from lazytensor.capture.values import (
    UNBOUND,
    Choice,
    Restart,
    is_frozen,
)


def is_left_to_host() -> bool:
    return (active().site, "host") in active().trials


def leave_to_host(site: Hashable) -> NoReturn:
    """Start again, with the call at this site made by each run."""
    active().trials[site, "host"] = True
    raise Restart


@contextlib.contextmanager
def watching_draws(objects: Iterable[Any] = ()) -> Iterator[None]:
    """A library that draws, from `np.random`, an outer generator or a fresh seed, must run at each call."""
    before, site = GeneratorStates(list(filter(active().is_outer, objects))), active().site
    try:
        with fresh_seeds() as seeds:
            yield
    except Restart:
        before.restore()
        raise
    if seeds or before.have_changed():
        before.restore()
        leave_to_host(site)


def concrete_reach(*roots: Any) -> Reach | None:
    """What the roots reach, if that is all concrete and has no effects but on itself."""
    if is_left_to_host():
        return None
    try:
        Reach(roots, concrete=True, peeks=True)
        return Reach(roots, concrete=True)
    except NotConcrete:
        return None


def _real(place: Place) -> Place:
    return place.real if isinstance(place, Shadow) else place


def _members(owner: Any) -> dict[Any, None]:
    if isinstance(owner, ModuleType | list | set | collections.deque):
        return {}
    return dict.fromkeys(dict.keys(owner) if isinstance(owner, dict) else records.attribute_names(owner))


class Installed:
    """Until `remove`, real state is as the trace has it, for code that is not walked."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        sequences = [journal.Contents(x) for x in reach.containers if not isinstance(x, dict)]
        self._given = [(_real(place), present(place.get())) for place in reach.places.values()]
        self._given += [(x, tuple(map(present, blocks.expanded(lists.items(x.owner))))) for x in sequences]
        self._originals = [(place, place.get()) for place, _ in self._given]
        self._arrays = [(array, array.copy()) for array in reach.arrays.values() if array.flags.writeable]
        _install(self._given)
        self._owners = [(owner, _members(owner)) for owner in (*reach.objects, *reach.containers)]

    def remove(self, keeps: bool = True) -> bool:
        """Put the real state back, record what has been written to it, and tell whether anything has."""
        changes = active().changes
        added = [
            (journal.Entry if isinstance(owner, dict) else journal.Attribute)(owner, name)
            for owner, known in self._owners
            for name in _members(owner)
            if name not in known
        ]
        added = [place for place in added if place.key not in self._reach.places]
        ends = [place.get() for place in (*[place for place, _ in self._given], *added)]
        _install([*self._originals, *[(place, UNBOUND) for place in added]])
        changed = [(x, x.copy(), old) for x, old in self._arrays if x.tobytes() != old.tobytes()]
        for array, _, old in changed:
            array[...] = old
        if keeps:
            _record(self._reach, self._given, added, ends)
            for array, new, _ in changed:
                active().target(array, False)[...] = new
        return bool(changed) or active().changes > changes


def run(reach: Reach, action: Callable[[], Any], *, all_or_nothing: bool = False) -> Any:
    """Do `action` on the state as the trace has it."""
    session, installed, keeps = active(), Installed(reach), False
    try:
        with watching_draws() if reach.is_concrete else contextlib.nullcontext():
            result = action()
        keeps = True
    except Exception as error:
        keeps = not all_or_nothing
        if reach.is_concrete:  # as a walked `raise` would be, so that the writes before it are kept
            session.raised = error
        raise
    finally:
        installed.remove(keeps)
    return session.made(result)


def present(value: Any) -> Any:
    """What code that is not walked must find in its place. A Reach has decided the Choices."""
    if isinstance(value, tuple) and not is_frozen(value) and (opened := records.opened(value)):
        parts = list(map(present, opened[1]))
        return value if all(map(operator.is_, parts, opened[1])) else opened[0].build(parts)
    if type(value) is Choice:
        return present(definite(value))
    return active().present(value) if type(value) is np.ndarray else value


def _differs(place: Place, a: Any, b: Any) -> bool:
    if isinstance(place, journal.Contents):
        return len(a) != len(b) or not all(map(operator.is_, a, b))
    return a is not b


def _install(values: Iterable[tuple[Place, Any]]) -> None:
    for place, value in values:
        if _differs(place, place.get(), value):
            place.set(value)


def _record(reach: Reach, real: list[tuple[Place, Any]], added: list[Any], ends: list[Any]) -> None:
    session = active()
    absent: list[tuple[Place, Any]] = [(place, UNBOUND) for place in added]
    for (place, given), end in zip([*real, *absent], ends, strict=True):
        if not _differs(place, given, end):
            continue
        session.made(end)
        if not isinstance(place, journal.Contents):
            find = members.entry if isinstance(place, journal.Entry) else members.attribute
            session.write(reach.places.get(place.key) or find(place.owner, place.name), end)
        elif not _differs(place, given, end[: len(given)]) and isinstance(place.owner, list):
            lists.writable(place.owner, appends=True).extend(end[len(given) :])
        else:
            journal.store_contents(lists.writable(place.owner), None, end)
