"""A loop is one kernel. Its body's small kernels are written out in it, and it launches the large ones."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from lazytensor.graph.dtypes import supported
from lazytensor.graph.size_classes import EXACT
from lazytensor.runtime.plan import HostCall
from lazytensor.schedule.calls import CallStage, Shared
from lazytensor.schedule.kernels import Kernel
from lazytensor.schedule.memory import Allocation, allocate, takeovers
from lazytensor.schedule.stages import Carry, LoopStage, Stage
from lazytensor.schedule.statements import Access, Launch, Repeat, Statement, accesses
from lazytensor.schedule.tiling import TASKS_PER_CORE
from lazytensor.schedule.values import Buffer, Literal

MAX_WRITTEN_OUT = 3000  # values; a longer body would take the compiler too long
UNKNOWN_COUNT = 100  # the steps to expect of a loop with no useful bound
LONG_BODY = 200  # values; beyond this, the compiler is quicker on the larger kernels apart
LAUNCHED_NANOSECONDS = 400  # which hardly notice a launch
THREADED_NANOSECONDS = 30_000
MAX_UNTILED = 1 << 21  # iterations; a larger stage is better shared among threads by itself
BRIEF_NANOSECONDS = 20_000_000


class LoopKernel(Kernel):
    """Given several `cores`, each task takes a run of the steps, and has the body's memory to itself."""

    def __init__(
        self,
        stage: LoopStage,
        inner_stages: Sequence[Stage],
        inner: Sequence[Kernel],
        reason: str,
        cores: int,
        may_launch: bool,
    ) -> None:
        super().__init__([], [], (), reason)
        self.stages, self.stage, self.inner_stages = [stage], stage, inner_stages
        steps = _expected_steps(stage)
        step_nanoseconds = 1 + sum(kernel.nanoseconds for kernel in inner)
        self.nanoseconds = max(steps, 0) * step_nanoseconds
        if cores > 1 and self.nanoseconds >= THREADED_NANOSECONDS:
            self.tasks = min(steps, TASKS_PER_CORE * cores)
        self.inner = inner
        body: list[Statement] = []
        own = {stage.step, *[row.buffer for row in stage.rows]}
        own.update(buffer for carry in stage.carries for buffer in (carry.current, carry.following))
        is_long = may_launch and self.tasks == 1 and _code_size(inner_stages) > LONG_BODY
        room_left, unwatched = MAX_WRITTEN_OUT, 1
        for kernel in inner:
            size = sum(each.code_size for each in kernel.stages)
            is_apart = is_long and kernel.nanoseconds >= LAUNCHED_NANOSECONDS
            if kernel.tasks == 1 and (
                isinstance(kernel, LoopKernel) or not (kernel.tiles or size > room_left or is_apart)
            ):
                body += kernel.body
                room_left -= size
            else:
                body.append(Launch(kernel))
            unwatched += kernel.unwatched if isinstance(kernel, LoopKernel) else kernel.nanoseconds
        # A loop that surely ends soon leaves it to the one around it to look for Ctrl-C.
        is_brief = stage.most_steps * unwatched <= BRIEF_NANOSECONDS and not any(_launched(body))
        self.unwatched: int = max(steps, 1) * unwatched if is_brief else 0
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
        self.repeat = Repeat(
            stage, body, local, room, offsets, roots, outside, 0 if is_brief else unwatched, self.tasks
        )
        if room and self.tasks > 1:
            self.scratch = {room}
            self.scratch_room = allocate([[self.repeat]], self.scratch.__contains__)
        self.body, self.launched = [self.repeat], list(_launched(body))
        self._note_accesses()
        self.product_dtypes = {dtype for kernel in inner for dtype in kernel.product_dtypes}


def _code_size(stages: Sequence[Stage]) -> int:
    return sum(_code_size(x.body) if isinstance(x, LoopStage) else x.code_size for x in stages)


def _expected_steps(stage: LoopStage) -> int:
    if isinstance(stage.count, Literal) and not stage.loop.stops:
        return int(stage.count.number)
    is_loose = stage.loop.stops or stage.most_steps > 1 << 16
    return min(stage.most_steps, UNKNOWN_COUNT) if is_loose else (stage.most_steps + 1) // 2


def suits_threads(stage: LoopStage, cores: int) -> bool:
    """Whether its steps are independent and many, and one task can hold all of the body."""
    is_in_place = all(c.following is c.current and c.current.size > EXACT for c in stage.carries)
    if not (stage.loop.parallel and is_in_place and _expected_steps(stage) >= 2 * cores):
        return False
    stages = list(stage.body)
    for each in stages:
        stages += each.body if isinstance(each, LoopStage) else ()
    calls = [each.function for each in stages if isinstance(each, CallStage)]
    if any(isinstance(call, HostCall) or (isinstance(call, Shared) and call.threads > 1) for call in calls):
        return False
    is_short = _code_size(stage.body) <= MAX_WRITTEN_OUT // 2
    return is_short and all(each.iterations <= MAX_UNTILED for each in stages)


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
