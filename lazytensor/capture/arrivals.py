"""The order of the keys that branches and loops add to a dict, which may be known only at run time."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

from lazytensor.capture.journal import Entry, Journal, Place, Variable
from lazytensor.capture.shadows import Shadow
from lazytensor.capture.values import UNBOUND, Choice, Marker, integer_node, weak
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor.tensor import Tensor

STAMPS = Marker.STAMPS
_MAX_PERMUTED = 4


class Arrivals:
    """Each key has a stamp: a count of the stores up to the one that added it, or else 0."""

    def __init__(self, journal: Journal, owner: dict[Any, Any]) -> None:
        self._journal, self._owner = journal, owner
        self._clock, self._stamps = self._variable(), dict[Hashable, Variable]()
        self._last: tuple[Any, Hashable] = None, UNBOUND  # the region of the last store, and its key
        self._stores, self._pairs = collections.Counter[Hashable](), collections.Counter[Hashable]()
        self._orders: dict[Hashable, tuple[Choice, Any]] = {}
        self._may_differ = False  # from the order in which tracing has met the keys

    @property
    def is_open(self) -> bool:
        return self._may_differ and len(self._groups(list(self._stamps))) > 1

    def _variable(self) -> Variable:
        variable = Variable(STAMPS.value, 0)
        variable.born = self._journal.birth(self._owner)
        return variable

    def note(self, key: Hashable, value: Any, repeats: bool) -> None:
        """Of a store to a key that may be missing, or of a deletion. In a compiled loop, it `repeats`."""
        journal, stamp = self._journal, self._stamps.setdefault(key, self._variable())
        self._stores[key] += 1
        if value is UNBOUND:
            return journal.write(stamp, 0)
        regions = [region for region in journal.regions if region.start > stamp.born]
        later = itertools.takewhile(lambda x: x is not stamp, reversed(self._stamps.values()))
        self._may_differ |= (repeats and len(regions) > 1) or any(map(_may_have_come, later))
        self._pairs[self._last[1], key] += self._last[0] == regions
        self._last = regions, key
        journal.write(self._clock, _as_int(self._clock.get() + 1))
        return journal.write(stamp, _as_int(stamp.get() + (stamp.get() == 0) * self._clock.get()))

    def _groups(self, keys: Sequence[Hashable]) -> list[list[Hashable]]:
        """Those that are always stored one after another arrive together."""
        groups: list[list[Hashable]] = []
        for before, key in itertools.pairwise([UNBOUND, *keys]):
            if not 0 < self._pairs[before, key] == self._stores[before] == self._stores[key]:
                groups.append([])
            groups[-1].append(key)
        return groups

    def stamps(self, keys: Sequence[Hashable]) -> tuple[Any, ...]:
        return tuple([self._stamps[key].get() if key in self._stamps else 0 for key in keys])

    def adopt(self, keys: Sequence[Hashable], stamps: Sequence[Any]) -> None:
        """Those of the dict of which this one is a copy."""
        for key, stamp in zip(keys, stamps, strict=True):
            self._stamps.setdefault(key, self._variable()).set(stamp)
        self._clock.set(sum(stamps))
        self._may_differ = True

    def order(self, keys: Sequence[Hashable]) -> Choice | tuple[Hashable, ...]:
        """Of keys that are all present."""
        stamps = self.stamps(keys)
        if Tensor not in map(type, stamps):
            return in_order(keys, stamps)
        old = {key: None for key, stamp in zip(keys, stamps, strict=True) if type(stamp) is int and not stamp}
        groups, name = self._groups([key for key in keys if key not in old]), (*keys, *map(id, stamps))
        if len(groups) == 1:
            return (*old, *groups[0])
        if len(groups) > _MAX_PERMUTED:
            raise LazyTensorError(
                f"{user_line()}: the order of this dict's keys depends on the path through an earlier loop. "
                "Give it all its keys before that loop"
            )
        if name not in self._orders:
            orders = tuple([(*old, *itertools.chain(*order)) for order in itertools.permutations(groups)])
            self._orders[name] = Choice(_position(self.stamps([x[0] for x in groups])), orders), stamps
        return self._orders[name][0]


class Orders(dict[int, Arrivals]):
    """By the id of each dict that a loop or a branch has added to."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def of(self, owner: dict[Any, Any]) -> Arrivals:
        return self.get(id(owner)) or self.setdefault(id(owner), Arrivals(self._journal, owner))

    def open(self, owner: Any) -> Arrivals | None:
        """Those of a dict, if only the run knows the order of its keys."""
        found = self.get(id(owner))
        return found if found and found.is_open else None

    def note(self, place: Place, value: Any, repeats: bool) -> None:
        """Call this before any write."""
        real, owner = getattr(place, "real", place), place.owner
        if type(real) is not Entry or not (self._journal.is_older(owner) or id(owner) in self):
            return
        if type(place) is Shadow and not place.source.label:  # a global variable
            return
        now = place.peek() if type(place) is Shadow else place.get()
        if value is UNBOUND or any(x is UNBOUND for x in (now.options if type(now) is Choice else [now])):
            self.of(owner).note(place.name, value, repeats)


def _as_int(count: Any) -> Any:
    """One type on every path, or a merge might make a Choice of it."""
    return weak(integer_node(count))


def _may_have_come(stamp: Variable) -> bool:
    return type(stamp.get()) is not int or bool(stamp.get())


def in_order(items: Sequence[Any], stamps: Sequence[int]) -> tuple[Any, ...]:
    return tuple([items[at] for at in sorted(range(len(items)), key=stamps.__getitem__)])


def _position(stamps: Sequence[Any]) -> Any:
    """That of the permutation which sorts them, among all that `itertools` gives."""
    count = len(stamps)
    stamps = [stamp * count + at for at, stamp in enumerate(stamps)]  # which no longer tie
    ranks = [sum(1 * (other < own) for other in stamps) for own in stamps]
    position: Any = 0
    for at, rank in enumerate(ranks):
        skipped = sum(1 * (earlier > rank) for earlier in ranks[:at])
        position += skipped * sum((rank == x) * math.factorial(count - 1 - x) for x in range(count))
    return position
