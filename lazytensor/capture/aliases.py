"""Arrays and objects that were merged by value, and so may be the same object as another.

A merge copies, which is right unless one of the two is then written and the other read. If that happens, the
function is traced again with a stricter merge at that site, and failing that with writes passed on.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from lazytensor.capture.values import Block
from lazytensor.errors import LazyTensorError, Origin, user_line
from lazytensor.tensor.scopes import moments


class Shared(NamedTuple):
    """In place of a merge's site, memory of which the trace has two copies. `{}` stands for the write."""

    message: str


REPEATED = object()  # linked to a Block of which several rows may be one object


class MissedWriteError(LazyTensorError):
    """A write would have to pass between such copies."""


class Aliases:
    def __init__(self) -> None:
        self._partners: dict[int, dict[int, tuple[Any, frozenset[Hashable]]]] = {}
        self._writes: dict[int, int] = {}  # by id, the moment of the last
        # By id: what has missed a write, the sites that merged it, and the line of the write.
        self.stale: dict[int, tuple[Any, frozenset[Hashable], Origin | None]] = {}
        # By id: what may have missed a write that only the run can see, and what a use of it must call.
        self.doubted: dict[int, tuple[Any, dict[Hashable, Callable[[], None]]]] = {}
        self._forbidden: dict[int, tuple[Any, Callable[[], None]]] = {}  # by id

    def link(self, a: Any, b: Any, sites: Iterable[Hashable]) -> None:
        if a is not b:
            known = self._partners.setdefault(id(a), {}).get(id(b))
            merged = frozenset(sites).union(known[1] if known else ())
            self._partners[id(a)][id(b)] = b, merged
            self._partners.setdefault(id(b), {})[id(a)] = a, merged

    def identities(self, owners: Iterable[Any]) -> dict[int, tuple[Any, frozenset[Hashable]]]:
        """By id, these and all that they may be, each with the sites through which."""
        found = {}
        for owner in owners:
            found.update(self._partners.get(id(owner), {}))
            found[id(owner)] = owner, frozenset[Hashable]()
        return found

    def origins(self, *owners: Any) -> dict[int, tuple[Any, frozenset[Hashable]]]:
        """As `identities`, and for the item of a Block all that went into that."""
        found = self.identities(owners)
        return self.identities([x for x, _ in found.values() if type(x) is Block]) | found

    def merge(self, site: Hashable, made: Sequence[Any], sources: Sequence[Sequence[Any]]) -> None:
        """On one path, each object in `made` is one of its `sources`."""
        found = [self.origins(*each) for each in sources]
        made_ids = set(map(id, made))
        for at, (new, identities) in enumerate(zip(made, found, strict=True)):
            for key, (owner, sites) in identities.items():
                if key not in made_ids:
                    self.link(new, owner, {site, *sites})
            for other, theirs in zip(made[:at], sources, strict=False):
                for source in theirs:
                    if id(source) in identities:
                        self.link(new, other, {site, *identities[id(source)][1]})

    def was_written(self, owner: Any, since: int) -> bool:
        return self._writes.get(id(owner), 0) > since

    def note_write(self, owner: Any, passed_to: Container[int] = ()) -> None:
        self._writes[id(owner)] = next(moments)
        for key, (partner, sites) in self._partners.get(id(owner), {}).items():
            if key in passed_to:
                continue
            self.stale.setdefault(key, (partner, sites, user_line()))
            if type(partner) is Block:  # any of whose rows may be any other
                for other_key, (other, more) in self._partners[key].items():
                    if other is not owner:
                        self.stale.setdefault(other_key, (other, sites | more, user_line()))
        for key in self._forbidden.keys() & {id(owner), *self.stale} if self._forbidden else ():
            self._forbidden[key][1]()

    def forbid_writes(self, owners: Iterable[Any], on_write: Callable[[], None]) -> None:
        """To these, and to whatever may be one of them."""
        self._forbidden |= {id(x): (x, on_write) for x in owners}

    def replace(self, owner: Any, site: Shared) -> None:
        """A write has gone to a new object, so this one has missed it too."""
        self.note_write(owner)
        self.stale.setdefault(id(owner), (owner, frozenset([site]), user_line()))

    def doubt(self, owner: Any, writer: Hashable, on_use: Callable[[], None]) -> None:
        self._writes[id(owner)] = next(moments)
        for key, (partner, _) in self._partners.get(id(owner), {}).items():
            self.doubted.setdefault(key, (partner, {}))[1][writer, owner] = on_use

    def missed(self) -> dict[Hashable, Any]:
        """What is stale or doubted, under a key for each reason."""
        found: dict[Hashable, Any] = {key: entry[0] for key, entry in self.stale.items()}
        return found | {(key, why): owner for key, (owner, uses) in self.doubted.items() for why in uses}

    @contextlib.contextmanager
    def before_writes(self) -> Iterator[None]:
        kept, self.stale, self.doubted = (self.stale, self.doubted), {}, {}
        try:
            yield
        finally:
            self.stale, self.doubted = kept

    def unlink(self, owner: Any, site: Hashable) -> None:
        """Forget all that this site has linked to it."""
        partners = self._partners.get(id(owner), {})
        for key in [key for key, (_, sites) in partners.items() if site in sites]:
            del partners[key], self._partners[key][id(owner)]
        if id(owner) in self.stale and site in self.stale[id(owner)][1]:
            del self.stale[id(owner)]
