"""How strict each merge is. Tracing starts again with a stricter one wherever a copy would show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from lazytensor.capture.aliases import Aliases, MissedWriteError, Shared
from lazytensor.capture.guards import Lessons
from lazytensor.capture.journal import Journal
from lazytensor.capture.tags import OBJECTS, Tags
from lazytensor.capture.values import Block, Restart
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor.stores import refusal
from lazytensor.tensor.tensor import Tensor

_MAX_EXACT = 4  # merges that keep the identities of arrays, before passing writes on is less work


@dataclass
class Hint:
    """What earlier attempts learnt about a loop, a branch or a call, so that a nest is not traced again."""

    is_exact: bool = False  # arrays and objects keep their identity through its merges
    keeps_types: bool = False  # and numbers keep their types
    keeps_rows: bool = False  # those of the list that it indexes are written, so no table will do
    can_unroll: bool = False
    is_table: bool = False  # the set that it makes has members that depend on data
    has_effects: bool = False  # its clean-up has, so a failure must wait for that
    traces_callback: bool = False  # the NumPy function that it calls gives traced values to the user's
    is_live: bool = False  # the list that it runs over changes its length meanwhile
    unrolled: str | None = None  # why
    peeled: int = 0
    period: int = 1
    carries: dict[Hashable, dict[Hashable, Any]] = field(default_factory=dict)  # by `steps`, then by path


Hints = defaultdict[Hashable, Hint]


class Merges:
    def __init__(
        self, hints: Hints, lessons: Lessons, aliases: Aliases, tags: Tags, journal: Journal
    ) -> None:
        self._hints, self._lessons = hints, lessons
        self._aliases, self._tags, self._journal = aliases, tags, journal

    def check_fresh(self, owner: Any) -> None:
        for on_use in self._aliases.doubted.get(id(owner), (None, {}))[1].values():
            on_use()
        if (found := self._aliases.stale.get(id(owner))) is not None:
            for shared in [x for x in found[1] if type(x) is Shared]:
                raise MissedWriteError(shared.message.replace("{}", f"the write at {found[2]}"))
            exact = {site for site, hint in self._hints.items() if hint.is_exact}
            is_beyond = found[1] <= exact or len(found[1] | exact) > _MAX_EXACT
            if is_beyond and not isinstance(owner, list | Block) and not self._lessons.passes_writes:
                self._pass_writes()
            advice = (
                "A list that a loop has built has only copies of its items: assign a new item in its place"
                if type(owner) is Block
                else "Give each name its own array or list, as with .copy(), and make it before that"
            )
            self.refuse(
                found[1],
                f"whether the write at {found[2]} shows here depends on the path through an earlier loop or "
                f"branch. {advice}",
            )

    def _pass_writes(self) -> NoReturn:
        """Start again with writes passed on, in place of kept identities, each of which is one more path."""
        self._lessons.passes_writes, self._lessons.tags = True, max(self._lessons.tags, OBJECTS)
        for hint in self._hints.values():
            hint.is_exact, hint.carries = False, {}
        raise Restart

    def twins(self, owner: Any) -> dict[int, Any]:
        """By id, the arrays or objects that this one may be, and that a write to it is passed on to."""
        if not self._lessons.passes_writes:
            return {}
        return {
            key: other
            for key, (other, sites) in self._aliases.identities([owner]).items()
            if sites
            and sites.isdisjoint(self._tags.blind)
            and Shared not in map(type, sites)
            and _takes_writes(other, owner)
            and not self._journal.is_undone(other)
        }

    def refuse(self, sites: Any, message: str, can_be_exact: bool = True) -> NoReturn:
        """Start again with stricter merges at these sites, or with their loops unrolled, or raise."""
        hints = [self._hints[site] for site in sites]
        if can_be_exact and not all(hint.is_exact for hint in hints):
            for hint in hints:
                hint.is_exact, hint.carries = True, {}
            raise Restart
        for hint in hints:
            if hint.can_unroll and not hint.unrolled:
                hint.unrolled = message.partition(". ")[0]
                raise Restart
        raise LazyTensorError(f"{user_line()}: {message}")

    def need_tags(self, level: int) -> None:
        """Start again if merges do not yet carry tags that tell this much."""
        if self._lessons.tags < level:
            self._lessons.tags = level
            for hint in self._hints.values():
                hint.carries = {}
            raise Restart

    def check_identity(self, owner: Any) -> None:
        """Each look into a list that a loop has built gives a new copy, whose address means nothing."""
        links = self._aliases.identities([owner]).values()
        if sites := [site for other, sites in links if type(other) is Block for site in sites]:
            message = "an item of a list that a compiled loop has built cannot be a key. Use its position"
            self.refuse(sites, message, can_be_exact=False)


def _takes_writes(array: Any, source: Any) -> bool:
    if not isinstance(source, np.ndarray | Tensor):
        return type(array) is type(source)
    if isinstance(array, Tensor):
        is_writable = not refusal(array)
    else:
        is_writable = type(array) is np.ndarray and array.flags.writeable
    return is_writable and (array.shape, array.dtype) == (source.shape, source.dtype)
