"""Arrays that a library keeps, and of which a host call gives copies, as of `model.coef_`.

A later host call may change one in place. If the copy is used after that, each run checks it.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import sharing
from lazytensor.capture.aliases import MissedWriteError
from lazytensor.capture.session import Session
from lazytensor.errors import user_line
from lazytensor.graph.dtypes import Array
from lazytensor.tensor import ordering


class _Arrays(threading.local):
    def __init__(self) -> None:
        self.real: list[Array] = []


class Lease:
    """The arrays that one leaf of one call's result has been in this run, and that can still change."""

    def __init__(self, fault: str) -> None:
        self.fault = fault
        self.arrays, self.is_watched = _Arrays(), False

    def add(self, array: Array) -> None:
        real = self.arrays.real
        kept = sharing.held_elsewhere(real)
        real[:] = [x for x in real if id(x) in kept and x.__array_interface__ != array.__array_interface__]
        real.append(array)

    def end(self) -> None:
        self.arrays.real.clear()


class Watch:
    """One host call, and the leases whose copies are used after it."""

    def __init__(self, name: str) -> None:
        self._name, self._line = name, user_line()
        self._leases: dict[Lease, None] = {}
        self._changed_by_trial: list[Lease] = []  # which may stand in for the first run's call

    def add(self, lease: Lease) -> None:
        self._leases[lease], lease.is_watched = None, True
        if lease in self._changed_by_trial:
            self._refuse(lease)

    def _refuse(self, lease: Lease) -> None:
        raise MissedWriteError(f"{self._line}: {self._name} changes {lease.fault}")

    def tried(self, session: Session, function: Callable[..., Any]) -> Callable[..., Any]:
        return _comparing(function, list(_leases(session).values()), self._changed_by_trial.append)

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _comparing(function, self._leases, self._refuse)


def _comparing(
    function: Callable[..., Any], leases: Iterable[Lease], report: Callable[[Lease], None]
) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        before = [(lease, x, x.tobytes()) for lease in leases for x in lease.arrays.real]
        found = function(*args, **kwargs)
        for lease, array, contents in before:
            if array.tobytes() != contents:
                report(lease)
        return found

    return call


def _leases(session: Session) -> dict[Hashable, Lease]:
    return session.trials.setdefault(Lease, {})  # type: ignore[no-any-return]


def watch(session: Session, key: Hashable, name: str) -> Watch:
    """For a call that may change any of them."""
    found: Watch = session.trials.setdefault((key, Watch), Watch(name))
    for lease in _leases(session).values():
        session.aliases.doubt(lease, found, functools.partial(found.add, lease))
    return found


def of_view(
    session: Session, key: Hashable, name: str, view: Any, arrays: Iterable[Any], make: Callable[..., Any]
) -> Callable[..., Any]:
    """`make`, whose result is an object that shows copies of the trace's `arrays`. The trial gave `view`."""
    fault = (
        f"what {name} gave at {user_line()}, which shows only a copy of the array. Give it the array itself, "
        "or read the new values from that result"
    )
    lease = _leases(session).setdefault(key, Lease(fault))

    def add(result: Any) -> Any:
        for part in sharing.reached(result):
            if type(part) is np.ndarray:
                lease.add(part)
        return result

    add(view)
    for array in arrays:
        session.aliases.link(session.owner(array), lease, ())
    ordering.current().endings.append(lease.end)
    return lambda *args, **kwargs: add(make(*args, **kwargs)) if lease.is_watched else make(*args, **kwargs)


class Lent:
    """The leases of one call's result. `shared` has the ids of the parts that something else refers to."""

    def __init__(self, session: Session, key: Hashable, name: str, result: Any, shared: set[int]) -> None:
        self._session, self._leases = session, dict[int, Lease]()
        fault = (
            f"the array that {name} gave at {user_line()}, and compiled code goes on with a copy of the old "
            "contents. If you want those, add .copy() there. If not, read the array again"
        )
        for at, leaf in enumerate(tree.leaves(result)):
            if type(leaf) is np.ndarray and id(leaf) in shared:
                self._leases[at] = lease = _leases(session).setdefault((key, at), Lease(fault))
                lease.add(leaf)

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        leases = self._leases

        def call(*args: Any, **kwargs: Any) -> Any:
            found = function(*args, **kwargs)
            for at, leaf in enumerate(tree.leaves(found)):
                if at in leases and leases[at].is_watched and type(leaf) is np.ndarray:
                    leases[at].add(leaf)
            return found

        return call if leases else function

    def link(self, copies: Any) -> None:
        for at, lease in self._leases.items():
            self._session.aliases.link(self._session.owner(tree.leaves(copies)[at]), lease, ())
            ordering.current().endings.append(lease.end)
