"""Offsets for buffers in one block of memory, reusing the room of those that are dead."""

import bisect
from collections.abc import Collection, Iterable, Sequence

from lazytensor.schedule.sizes import round_up
from lazytensor.schedule.values import Buffer

CACHE_LINE = 64
PAGE = 4096


def allocate(
    moments: Sequence[Iterable[Buffer]], throughout: Collection[Buffer] = ()
) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset, and the total. A buffer lives from the first moment that uses it to the last."""
    uses = [list(dict.fromkeys(moment)) for moment in (throughout, *moments, throughout)]
    last = {buffer: position for position, used in enumerate(uses) for buffer in used}
    offsets: dict[Buffer, int] = {}
    room = _Room()
    for position, used in enumerate(uses):
        for buffer in used:
            if buffer not in offsets:
                offsets[buffer] = room.take(_padded(buffer))
        for buffer in used:
            if last[buffer] == position:
                room.release(offsets[buffer], _padded(buffer))
    return offsets, room.end


def _padded(buffer: Buffer) -> int:
    """Whole pages would make the next buffer compete for the same cache sets."""
    size = round_up(buffer.bytes, CACHE_LINE)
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
