"""Deques, heaps and sorted lists, whose lengths and orders may depend on run-time values."""

from __future__ import annotations

import bisect
import functools
import heapq
from collections import deque
from typing import Any

from lazytensor.capture import blocks, iteration, lists, native, numbers, prelude
from lazytensor.capture.branches import definite
from lazytensor.capture.callables import rule
from lazytensor.capture.iteration import larger
from lazytensor.capture.journal import store_contents
from lazytensor.capture.rules.folds import sort
from lazytensor.capture.rules.iterables import walk
from lazytensor.capture.session import active


@rule(deque)
def _deque(iterable: Any = (), maxlen: Any = None) -> Any:
    active().journal.note_birth(found := deque[Any](maxlen=iteration.settled(definite(maxlen))))
    _extend(found, iterable)
    return found


def _store(owner: deque[Any], found: list[Any], keeps_end: bool = True) -> None:
    """Make these its items, less those that its `maxlen` pushes out."""
    if (limit := owner.maxlen) is not None and blocks.has_blocks(found):
        size = lists.length(found)
        extra = larger(size - limit, 0)
        if keeps_end:
            found = lists.without_first(found, extra, limit)
        else:
            found = lists.rearranged(found, lambda to: to, size - extra, limit)
    store_contents(lists.writable(owner), None, found if keeps_end else found[:limit])


@rule(deque.extend)
def _extend(owner: deque[Any], iterable: Any) -> None:
    more = walk(list, iterable)
    _store(owner, [*owner, *more])


@rule(deque.extendleft)
def _extendleft(owner: deque[Any], iterable: Any) -> None:
    more = lists.get(walk(list, iterable), slice(None, None, -1))
    _store(owner, [*more, *owner], keeps_end=False)


def _pop(position: int, owner: deque[Any]) -> Any:
    active().journal.note_birth(found := list(owner))
    item = lists.pop(found, position)
    store_contents(lists.writable(owner), None, found)
    return active().present(item)


@rule(deque.rotate)
def _rotate(owner: deque[Any], n: Any = 1) -> None:
    found, n = list(owner), iteration.settled(definite(n))
    if type(n) is int and not blocks.has_blocks(found):
        lists.writable(owner).rotate(n)
    elif found:
        size = lists.length(found)
        _store(owner, lists.rearranged(found, lambda to: (to - n) % larger(size, 1), size))


@rule(deque.insert)
def _insert(owner: deque[Any], position: Any, item: Any) -> None:
    found = list(owner)
    if owner.maxlen is not None:
        numbers.raise_unless(
            lists.length(found) < owner.maxlen, IndexError, "deque already at its maximum size"
        )
    lists.insert(found, definite(position), item)
    _store(owner, found)


rule(deque.append)(lambda owner, item: _store(owner, [*owner, item]))
rule(deque.appendleft)(lambda owner, item: _store(owner, [item, *owner], keeps_end=False))
rule(deque.pop)(functools.partial(_pop, -1))
rule(deque.popleft)(functools.partial(_pop, 0))
rule(deque.clear)(lambda owner: lists.writable(owner).clear())
rule(deque.copy)(lambda owner: _deque(owner, owner.maxlen))
rule(deque.reverse)(lambda owner: _store(owner, lists.get(list(owner), slice(None, None, -1))))
rule(deque.remove)(lambda owner, item: walk(prelude.remove, owner, item))
rule(deque.index)(lambda owner, *args: walk(list(owner).index, *args))


def _best(reverse: bool, n: Any, iterable: Any, key: Any = None) -> Any:
    return lists.get(sort(iterable, key=key, reverse=reverse), slice(larger(definite(n), 0)))


rule(heapq.nsmallest)(functools.partial(_best, False))
rule(heapq.nlargest)(functools.partial(_best, True))


def _reorder(own: Any, walked: Any, *args: Any, **kwargs: Any) -> Any:
    if (reach := native.concrete_reach(*args, *kwargs.values())) is None:
        return active().call(walked, args, kwargs)
    return native.run(reach, lambda: own(*args, **kwargs))


for _name in ("heappush", "heappop", "heapify", "heapreplace", "heappushpop"):
    rule(getattr(heapq, _name))(functools.partial(_reorder, getattr(heapq, _name), getattr(prelude, _name)))
for _own, _find in ((bisect.insort_left, bisect.bisect_left), (bisect.insort_right, bisect.bisect_right)):
    rule(_own)(functools.partial(_reorder, _own, functools.partial(prelude.insort, _find)))
