"""Offsets for buffers in one block of memory, reusing the room of those that are dead."""

import bisect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lazytensor import settings
from lazytensor.graph.size_classes import round_up
from lazytensor.schedule.index import Index
from lazytensor.schedule.statements import Access, For, Statement, Store, accesses, walk
from lazytensor.schedule.values import Apply, Buffer, Load

CACHE_LINE = 64
PAGE = 4096

Moments = Sequence[Sequence[Statement]]  # the statements of one moment may run at once


class Allocation(NamedTuple):
    """Where some buffers lie in `size` bytes, and the accesses of each moment that this has to suit."""

    offsets: Mapping[Buffer, int]
    size: int
    moments: Sequence[Sequence[Access]]
    live_in: Collection[Buffer] = ()  # they hold their values before the first moment
    live_out: Collection[Buffer] = ()  # and these after the last


def allocate(
    moments: Moments, is_ours: Callable[[Buffer], bool], throughout: Iterable[Buffer] = ()
) -> Allocation:
    """Place each buffer that `is_ours`."""
    room = _Room()
    offsets = {buffer: room.take(padded(buffer)) for buffer in dict.fromkeys(throughout) if is_ours(buffer)}
    lasting = list(offsets)
    kept = set(offsets)
    touched = [[access for access in accesses(moment) if is_ours(access[0])] for moment in moments]
    heirs = takeovers(moments, touched, lambda old, new: kept.isdisjoint((old, new)))
    uses = [dict.fromkeys([buffer for buffer, _, _ in moment]) for moment in touched]
    last = {buffer: position for position, used in enumerate(uses) for buffer in used}
    kept.update(heirs.values())
    for position, used in enumerate(uses):
        for buffer in used:
            if buffer not in offsets:
                offsets[buffer] = offsets[heirs[buffer]] if buffer in heirs else room.take(padded(buffer))
        for buffer in used:
            if last[buffer] == position and buffer not in kept:
                room.release(offsets[buffer], padded(buffer))
    return Allocation(offsets, room.end, touched, lasting, lasting)


def takeovers(
    moments: Moments, touched: Sequence[Sequence[Access]], accept: Callable[[Buffer, Buffer], bool]
) -> dict[Buffer, Buffer]:
    """Of the buffers `touched`, those written in place over one that dies then, if `accept` agrees."""
    uses = [Counter([buffer for buffer, _, _ in moment]) for moment in touched]
    last = {buffer: position for position, used in enumerate(uses) for buffer in used}
    first = {buffer: position for position, used in reversed(list(enumerate(uses))) for buffer in used}
    heirs: dict[Buffer, Buffer] = {}
    for position, (moment, used) in enumerate(zip(moments, uses, strict=True)):
        for statement in moment if len(used) > 1 else ():
            for old, new in _overwritable(statement):
                if used[old] == used[new] == 1 and last[old] == position == first[new] and accept(old, new):
                    heirs[new] = old
                    used[old] = used[new] = 0  # each has one partner
    return heirs


def _overwritable(statement: Statement) -> Iterator[tuple[Buffer, Buffer]]:
    """Pairs where a loop reads an element of the one just before it writes that element of the other."""
    for loop in walk([statement]):
        if isinstance(loop, For) and not any(isinstance(s, Apply) and s.escapes for s in loop.body):
            read: dict[tuple[Index, int, object], list[Buffer]] = {}
            for step in loop.body:
                if (
                    isinstance(step, Load | Store)
                    and step.index.is_affine
                    and step.index.coefficient(loop.var)
                ):
                    alike = read.setdefault((step.index, step.buffer.size, step.buffer.dtype), [])
                    if isinstance(step, Load):
                        alike.append(step.buffer)
                    else:
                        yield from ((old, step.buffer) for old in alike)


def padded(buffer: Buffer) -> int:
    """Whole pages would make the next buffer compete for the same cache sets."""
    size = round_up(buffer.bytes + settings.poisons(), CACHE_LINE)  # poison needs a gap to guard
    return size + 5 * CACHE_LINE if size % PAGE == 0 else size


class _Room:
    def __init__(self) -> None:
        self.end = 0
        self.gaps: list[tuple[int, int]] = []  # start and stop, in order

    def take(self, size: int) -> int:
        for position, (start, stop) in enumerate(self.gaps):
            if stop - start >= size or stop == self.end:
                self.gaps[position : position + 1] = [(start + size, stop)] if stop - start > size else []
                break
        else:
            start = self.end
        self.end = max(self.end, start + size)
        return start

    def release(self, start: int, size: int) -> None:
        stop, position = start + size, bisect.bisect(self.gaps, (start, 0))
        if position < len(self.gaps) and self.gaps[position][0] == stop:
            stop = self.gaps.pop(position)[1]
        if position and self.gaps[position - 1][1] == start:
            position -= 1
            start = self.gaps.pop(position)[0]
        self.gaps.insert(position, (start, stop))
