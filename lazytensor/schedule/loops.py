"""A loop is one kernel. Its body's small kernels are written out in it, and it launches the large ones."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from lazytensor.graph.dtypes import supported
from lazytensor.graph.size_classes import EXACT
from lazytensor.schedule.kernels import Kernel
from lazytensor.schedule.memory import Allocation, allocate, takeovers
from lazytensor.schedule.stages import Carry, LoopStage, Stage
from lazytensor.schedule.statements import Access, Launch, Repeat, Statement, accesses
from lazytensor.schedule.values import Buffer, Literal

MAX_WRITTEN_OUT = 3000  # values; a longer body would take the compiler too long
UNKNOWN_COUNT = 1000  # the steps to expect of a loop with no bound


class LoopKernel(Kernel):
    def __init__(
        self, stage: LoopStage, inner_stages: Sequence[Stage], inner: Sequence[Kernel], reason: str
    ) -> None:
        super().__init__([], [], (), reason)
        self.stages, self.stage = [stage], stage
        body: list[Statement] = []
        own = {stage.step, *[row.buffer for row in stage.rows]}
        own.update(buffer for carry in stage.carries for buffer in (carry.current, carry.following))
        room_left, own_nanoseconds = MAX_WRITTEN_OUT, 1
        for kernel in inner:
            size = sum(each.code_size for each in kernel.stages)
            if isinstance(kernel, LoopKernel) or not (kernel.tiles or size > room_left):
                body += kernel.body
                room_left -= size
            else:
                body.append(Launch(kernel))
            own_nanoseconds += 0 if isinstance(kernel, LoopKernel) else kernel.nanoseconds
        touched = [list(accesses([statement])) for statement in body]
        written = {buffer for moment in touched for buffer, _, is_write in moment if is_write}
        temporaries = dict.fromkeys(
            b for moment in touched for b, _, _ in moment if b in written and b not in own
        )

        roots = _in_place(stage, body, touched, temporaries)
        self.inner_stages, self.inner = inner_stages, inner
        self.in_carries = _in_carries(stage, roots, touched)
        large = {buffer for buffer in temporaries if buffer.size > EXACT and buffer not in roots}
        spares = [c.following for c in _replaced(stage) if c.following not in roots]
        moments = [[statement] for statement in body]
        self.room = allocate(moments, large.union(spares).__contains__, spares)
        offsets = self.room.offsets
        room = Buffer(stage.node, self.room.size, supported("uint8")) if offsets else None
        local = [buffer for buffer in temporaries if buffer.size <= EXACT]

        outside = [(buffer, False) for buffer in stage.reads if buffer not in stage.stacks]
        outside += [(buffer, True) for buffer in stage.targets]
        outside += [(room, True)] if room else []
        self.repeat = Repeat(stage, body, local, room, offsets, roots, outside, own_nanoseconds)
        self.body, self.launched = [self.repeat], list(_launched(body))
        self._note_accesses()
        self.product_dtypes = {dtype for kernel in inner for dtype in kernel.product_dtypes}
        steps = int(stage.count.number) if isinstance(stage.count, Literal) else stage.length or UNKNOWN_COUNT
        self.nanoseconds = max(steps, 0) * (1 + sum(kernel.nanoseconds for kernel in inner))


def _launched(body: Sequence[Statement]) -> Iterator[Kernel]:
    for statement in body:
        if isinstance(statement, Launch):
            yield statement.kernel
        elif isinstance(statement, Repeat):
            yield from _launched(statement.body)


def _replaced(stage: LoopStage) -> list[Carry]:
    """The large carries for which the body makes a new array."""
    return [c for c in stage.carries if c.current.size > EXACT and c.following is not c.current]


def _in_place(
    stage: LoopStage,
    body: Sequence[Statement],
    touched: Sequence[Sequence[Access]],
    temporaries: dict[Buffer, None],
) -> dict[Buffer, Buffer]:
    """The buffers that can live in a carry's memory, each with that carry. Tiny ones are in registers."""
    carries = {carry.following: carry.current for carry in _replaced(stage)}
    currents = set(carries.values())
    roots: dict[Buffer, Buffer] = {}

    def may_take(old: Buffer, new: Buffer) -> bool:
        root = roots.get(old, old)
        if old not in carries and root in currents and (new in temporaries or carries.get(new) is root):
            roots[new] = root
        return new in roots

    takeovers([[statement] for statement in body], touched, may_take)
    first_use: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    for position, moment in enumerate(touched):
        for buffer, _, _ in moment:
            first_use.setdefault(buffer, position)
            last_use[roots.get(buffer, buffer)] = position
    for following, current in carries.items():
        if following not in roots and last_use.get(current, -1) < first_use[following]:
            roots[following] = current
    return roots


def _in_carries(
    stage: LoopStage, roots: Mapping[Buffer, Buffer], touched: Sequence[Sequence[Access]]
) -> Allocation:
    """The memory that carries lend, as if they lay end to end."""
    lenders = list(dict.fromkeys(roots.values()))
    starts = [0, *itertools.accumulate(buffer.bytes for buffer in lenders)]
    offsets = dict(zip(lenders, starts, strict=False))
    offsets |= {buffer: offsets[root] for buffer, root in roots.items()}
    kept = [carry.following for carry in stage.carries if carry.following in roots]
    return Allocation(offsets, starts[-1], touched, lenders, kept)
