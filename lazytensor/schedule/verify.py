"""The checks that every schedule passes before it runs. They look at the result, not at how it was made."""

from __future__ import annotations

import bisect
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol

from lazytensor.errors import InternalError
from lazytensor.graph.nodes import Resize
from lazytensor.runtime.plan import PlanConstant
from lazytensor.schedule.calls import CallStage
from lazytensor.schedule.kernels import Kernel
from lazytensor.schedule.loops import LoopKernel
from lazytensor.schedule.memory import Allocation
from lazytensor.schedule.stages import LoopStage, Stage
from lazytensor.schedule.statements import Access, writers
from lazytensor.schedule.values import Buffer, Literal


class Scheduled(Protocol):
    stages: list[Stage]
    waves: list[list[Kernel]]
    inputs: list[Buffer]
    outputs: list[Buffer]
    constants: dict[Buffer, PlanConstant]
    arena: Allocation


def verify(schedule: Scheduled) -> None:
    """Raise InternalError for a schedule that would compute with memory that holds something else."""
    _verify_block(schedule.stages, schedule.waves, [*schedule.inputs, *schedule.constants], schedule.outputs)
    _verify_allocation(schedule.arena)


def _fault(buffer: Buffer, what: str) -> InternalError:
    return InternalError(buffer.node.at_line(f"the schedule's buffer for {buffer.node.op} {what}"))


def _verify_block(
    stages: Sequence[Stage],
    waves: Sequence[Sequence[Kernel]],
    given: Iterable[Buffer],
    results: Iterable[Buffer],
) -> None:
    """A program or a loop's body, whose `stages` are in the order that defines their meaning."""
    kernels = [kernel for wave in waves for kernel in wave]
    _verify_order(stages, kernels)
    defined = set(given)
    whole = defined | _covered(stages)
    for wave in waves:
        for kernel in wave:
            _verify_kernel(kernel)
            needed = [buffer for buffer, is_write in kernel.buffers.items() if buffer.size and not is_write]
            for buffer in needed:
                if buffer not in defined:
                    raise _fault(buffer, "is read before it is written")
            for other in wave:
                if other is not kernel and not other.written.isdisjoint(needed):
                    raise _fault(other.written.intersection(needed).pop(), "is written while it is read")
        for kernel in wave:
            defined |= kernel.written
    for buffer in (*results, *[buffer for stage in stages for buffer in stage.reads]):
        if buffer.size and buffer not in whole:
            raise _fault(buffer, "is not written in full")
    for buffer in results:
        if buffer.size and buffer not in defined:
            raise _fault(buffer, "is a result, but is never written")


def _verify_order(stages: Sequence[Stage], kernels: Sequence[Kernel]) -> None:
    """Each stage runs once, and finds in what it reads the same writes as in program order."""
    finishing = [stage for kernel in kernels for stage in kernel.finishing]
    scheduled = [stage for kernel in kernels for stage in kernel.stages]
    if scheduled == stages and not finishing:
        return
    counts = Counter(scheduled)
    for stage in (*stages, *finishing):
        if (count := counts.pop(stage, 0)) != 1:
            raise _fault(stage.target, f"has a stage in {count} kernels")
    for stage in counts:
        raise _fault(stage.target, "has a stage that the program lacks")
    wanted = _writes_seen(stages)
    for stage, seen in _writes_seen([stage for stage in scheduled if stage in wanted]).items():
        if seen != wanted[stage]:
            raise _fault(stage.target, "is computed from an array before or after the wrong write to it")


def _writes_seen(stages: Sequence[Stage]) -> dict[Stage, list[int]]:
    writes: dict[Buffer, int] = {}
    seen = {}
    for stage in stages:
        seen[stage] = [writes.get(buffer, 0) for buffer in stage.reads]
        for buffer in stage.targets:
            writes[buffer] = writes.get(buffer, 0) + 1
    return seen


def _covered(stages: Sequence[Stage]) -> set[Buffer]:
    """The buffers of which the stages write as many elements as there are."""
    elements: dict[Buffer, int] = {}
    for stage in stages:
        if isinstance(stage, CallStage | LoopStage):
            elements[stage.target] = stage.target.size
            if isinstance(stage, LoopStage) and _takes_every_step(stage):
                elements.update({buffer: buffer.size for buffer in stage.stacks})
        elif not stage.updates:
            count = sum([math.prod([v.high - v.low + 1 for v in part.box]) for part in stage.parts])
            terms = math.prod([stage.extents[axis] for axis in stage.reduced])
            elements[stage.target] = elements.get(stage.target, 0) + count // terms
    # Of an array with run-time sizes, only a run can tell how much is read.
    elements |= {
        x: x.size for stage in stages for x in stage.targets if x.node.lengths or isinstance(x.node, Resize)
    }
    return {buffer for buffer, count in elements.items() if count >= buffer.size}


def _takes_every_step(stage: LoopStage) -> bool:
    return isinstance(stage.count, Literal) and stage.count.number == stage.length and not stage.loop.stops


def _verify_kernel(kernel: Kernel) -> None:
    if isinstance(kernel, LoopKernel):
        loop = kernel.stage
        given = [loop.step, *loop.reads, *[carry.current for carry in loop.carries]]
        given += [row.buffer for row in loop.rows if not row.is_written]
        results = [carry.following for carry in loop.carries]
        results += [row.buffer for row in loop.rows if row.is_written]
        _verify_block(kernel.inner_stages, [[inner] for inner in kernel.inner], given, results)
        _verify_allocation(kernel.room)
        _verify_allocation(kernel.in_carries)
        return
    emitted = writers(kernel.statements)
    for stage in kernel.stages:
        # A private value that its readers take from a register has no store.
        if stage not in emitted and stage.target not in kernel.private:
            raise _fault(stage.target, "has a stage that is missing from its kernel")
    _verify_allocation(kernel.scratch_room)


def _verify_allocation(allocation: Allocation) -> None:
    """No two buffers share memory while both are live, unless one is written in place over the other."""
    offsets = allocation.offsets
    if not offsets:
        return
    born: list[list[Buffer]] = [[] for _ in allocation.moments]
    last: dict[Buffer, int] = dict.fromkeys(allocation.live_in, -1)
    for position, moment in enumerate(allocation.moments):
        for buffer, _, _ in moment:
            if buffer in offsets:
                if buffer not in last:
                    born[position].append(buffer)
                last[buffer] = position
    last.update(dict.fromkeys(allocation.live_out, len(born)))
    starts: list[int] = []  # of the latest buffers to use each part of the memory, in order
    holders: list[Buffer] = []
    for position, buffers in enumerate([allocation.live_in, *born], -1):
        for buffer in buffers:
            start, stop = offsets[buffer], offsets[buffer] + buffer.bytes
            if start < 0 or stop > allocation.size:
                raise _fault(buffer, "lies outside its block of memory")
            low, high = bisect.bisect_left(starts, start), bisect.bisect_left(starts, stop)
            low -= low > 0 and starts[low - 1] + holders[low - 1].bytes > start
            for old in holders[low:high]:
                is_dead = last[old] < position or (
                    last[old] == position >= 0
                    and _is_in_place(old, buffer, allocation.moments[position], offsets)
                )
                if not is_dead:
                    raise _fault(buffer, f"overlaps that for {old.node.op}, which is still needed")
            starts[low:high], holders[low:high] = [start], [buffer]


def _is_in_place(old: Buffer, new: Buffer, moment: Collection[Access], offsets: Mapping[Buffer, int]) -> bool:
    """Whether all that touches the two is a read of an element of `old`, and then a write to its place."""
    both = [access for access in moment if access[0] is old or access[0] is new]
    is_alike = (offsets[old], old.bytes, old.size) == (offsets[new], new.bytes, new.size)
    return is_alike and both == [(old, both[0][1], False), (new, both[0][1], True)]
