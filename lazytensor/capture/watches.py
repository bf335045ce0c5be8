"""Containers that change while a loop runs over them, as Python lets them."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from lazytensor.capture import blocks, lists
from lazytensor.capture.session import active
from lazytensor.capture.values import Restart
from lazytensor.tensor.scopes import moments


class Watch(NamedTuple):
    """`check` starts tracing again if the steps no longer fit their `owner`."""

    owner: Any
    check: Callable[[], None] = lambda: None


def is_live(value: Any) -> bool:
    """Whether this place has learnt to ask the list for its length at each step."""
    return has_changed() and isinstance(value, list | collections.deque)


def has_changed() -> bool:
    """Whether an earlier attempt saw a change under the steps that this place makes."""
    hint = active().hints.get(active().site)
    return hint is not None and hint.is_live


def watch_items(value: Any) -> Watch:
    """For steps that read an item again, where Python would have kept it."""
    session, site, since = active(), active().site, next(moments)

    def check() -> None:
        if session.aliases.was_written(session.owner(value), since):
            session.hints[site].is_live = True
            raise Restart

    return Watch(None, check)


def watch(value: Any) -> Watch:
    """For steps over a list or a deque as it is now. Only a plain list's items may be replaced meanwhile."""
    session, before = active(), list(lists.items(value))
    site, is_plain = session.site, isinstance(value, list) and not blocks.has_blocks(before)

    checked = session.changes

    def check() -> None:
        if session.changes == checked:
            return
        now = lists.items(value)
        is_same = not blocks.has_blocks(now) if is_plain else all(map(operator.is_, now, before))
        if not (is_same and len(now) == len(before)) and not session.hints[site].is_live:
            session.hints[site].is_live = True
            raise Restart

    return Watch(value, check)
