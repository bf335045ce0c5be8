"""Under `LAZYTENSOR_POISON`: what is filled with NaN before each step, and which gaps must stay so."""

from collections.abc import Iterator, Mapping

from lazytensor import settings
from lazytensor.graph.control import Loop
from lazytensor.runtime.plan import Location, Poison
from lazytensor.schedule import Schedule
from lazytensor.schedule.kernels import Kernel
from lazytensor.schedule.loops import LoopKernel
from lazytensor.schedule.memory import padded
from lazytensor.schedule.values import Buffer

_MOST_SCRATCH = 1 << 22


def _poisoned(buffer: Buffer) -> int:
    """Room for a run-time size, or a loop's room that holds one, may be far more than is ever touched."""
    return (
        min(buffer.bytes, _MOST_SCRATCH)
        if buffer.node.lengths or isinstance(buffer.node, Loop)
        else buffer.bytes
    )


def scratch_poison(offsets: Mapping[Buffer, int], size: int) -> tuple[Poison, ...]:
    start = Location("scratch", 0)
    return (
        (Poison(start, min(size, _MOST_SCRATCH), False), *_guards(start, offsets))
        if settings.poisons()
        else ()
    )


def buffer_poison(schedule: Schedule, places: Mapping[Buffer, Location]) -> dict[Kernel, list[Poison]]:
    """Results are poisoned first. A temporary is before its first write, unless that is in place."""
    found: dict[Kernel, list[Poison]] = {}
    seen = {*schedule.inputs, *schedule.constants, *schedule.outputs}
    for kernel in [kernel for wave in schedule.waves for kernel in wave] if settings.poisons() else ():
        own = found[kernel] = (
            [] if found else [Poison(places[x], _poisoned(x), False) for x in schedule.outputs]
        )
        buffers = {buffer: places[buffer] for buffer in kernel.buffers if buffer not in kernel.scratch}
        in_use = {place for buffer, place in buffers.items() if buffer in seen}
        for buffer, place in buffers.items():
            if buffer not in seen and place not in in_use:
                own.append(Poison(place, _poisoned(buffer), False))
            if place.space == "arena":
                own += _guards(place, {buffer: 0})
        if isinstance(kernel, LoopKernel) and kernel.repeat.room and kernel.tasks == 1:
            own += _guards(places[kernel.repeat.room], kernel.room.offsets)
        seen.update(buffers)
    return found


def _guards(block: Location, offsets: Mapping[Buffer, int]) -> Iterator[Poison]:
    """The padding after each buffer of a block, where no other buffer ever lies."""
    spans = sorted({(offset, buffer.bytes, padded(buffer)) for buffer, offset in offsets.items()})
    end = 0
    for position, (start, size, room) in enumerate(spans, 1):
        end = max(end, start + size)
        stop = min(start + room, spans[position][0]) if position < len(spans) else start + room
        if end < stop:
            yield Poison(block._replace(position=block.position + end), stop - end, True)
