"""What a kernel's body is made of. A Value among statements is computed and named at that point."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from lazytensor.graph.array_ops import InC
from lazytensor.graph.shapes import BoundedSize
from lazytensor.runtime.plan import Check, HostCall
from lazytensor.schedule.calls import Shared
from lazytensor.schedule.index import ZERO, Index, Var
from lazytensor.schedule.stages import LoopStage, Stage
from lazytensor.schedule.tiling import TiledAxis
from lazytensor.schedule.values import Apply, Buffer, Fold, Load, Value

Routine: TypeAlias = Literal["matmul", "transpose"]
Access: TypeAlias = tuple[Buffer, Index, bool]  # true for a write


@dataclass(frozen=True, slots=True)
class Range:
    """From `low * scale` up to `high * scale`. With a `tile`, only the part of `low` to `high` within it.

    With a `limit`, it stops short of that run-time size, of which it starts `skipped` steps in.
    """

    tile: TiledAxis | None
    low: int
    high: int
    nominal: int  # the size class of its length
    scale: int = 1
    limit: BoundedSize | None = None
    skipped: int = 0

    def var(self, depth: int) -> Var:
        return Var("loop", depth, self.low * self.scale, self.high * self.scale - 1)


@dataclass(slots=True)
class Store:
    buffer: Buffer
    index: Index
    value: Value
    stage: Stage = field(compare=False)


@dataclass(slots=True)
class Settle:
    """Adds a running total to the settled one, and leaves in its place the rounding error of that."""

    settled: Buffer
    running: Buffer
    index: Index


@dataclass(slots=True)
class For:
    var: Var
    range: Range
    body: list[Statement]
    vector: bool = False  # its iterations are independent, apart from the folds
    repeatable: bool = False  # running it twice does no harm
    folds: Sequence[Fold] = ()
    prefetches: Sequence[tuple[Buffer, Index]] = ()
    group: int = 1  # its body takes this many steps at once, and it leaves the few that fill no group
    left_by: int = 1  # it runs only the steps that groups of this many leave

    def take_in_groups(self, group: int) -> None:
        self.group = group
        for statement in self.body:
            if isinstance(statement, Every):
                statement.group = group

    @property
    def cost(self) -> int:
        return sum(statement.op.cost for statement in self.body if isinstance(statement, Apply))


@dataclass(slots=True)
class Within:
    """Runs if the tile overlaps the range."""

    range: Range
    body: list[Statement]


@dataclass(slots=True)
class Every:
    """Runs once in `period` steps of the counter, and at its last value."""

    counter: Var
    period: int
    body: list[Statement]
    group: int = 1  # that of the loop around it


@dataclass(slots=True)
class SkipUnlessOwned:
    """Goes on to the next iteration unless `row` is within the tile."""

    tile: TiledAxis
    row: Index


@dataclass(slots=True)
class RoutineCall:
    """A routine that does the work of these loops on these operands, of which it writes the last.

    A product's factor may have `tables`: the offsets of its rows and of its columns, in place of strides.
    """

    stage: Stage
    routine: Routine
    loops: Sequence[tuple[Var, Range]]
    operands: Sequence[tuple[Buffer, Index]]
    accumulates: bool = False
    tables: Sequence[Sequence[tuple[Buffer, Index]]] = ()
    is_packed: bool = False
    absorbs: bool = False


@dataclass(slots=True)
class Invoke:
    """A Call's function, on arrays that start at these places. It writes the `written` ones."""

    stage: Stage
    function: InC | Shared | HostCall
    operands: Sequence[tuple[Buffer, Index]]
    written: Sequence[tuple[Buffer, Index]]
    check: Check | None
    part: Index = ZERO  # of a call that threads share


@dataclass(slots=True)
class Launch:
    """Runs another kernel, on the thread pool, and waits for it."""

    kernel: Any  # a Kernel, which is made of statements


@dataclass(slots=True)
class Repeat:
    """The steps of a loop, with the memory for what its body computes on the way."""

    stage: LoopStage
    body: list[Statement]
    local: Sequence[Buffer]  # small enough for registers
    room: Buffer | None
    offsets: Mapping[Buffer, int]  # of the others, in the room
    in_carries: Mapping[Buffer, Buffer]  # or else in the memory of a carry's current value
    outside: Sequence[tuple[Buffer, bool]]  # all other buffers that it uses, and whether it writes them
    nanoseconds: int  # for one step, apart from the loops within that look for Ctrl-C; 0 if it need not look
    tasks: int = 1  # that share its steps


Statement: TypeAlias = (
    Launch | Repeat | Value | Store | Settle | For | Within | Every | SkipUnlessOwned | RoutineCall | Invoke
)


def walk(statements: Sequence[Statement]) -> Iterator[Statement]:
    """Every statement at any depth, but not those inside a Repeat, which has its own memory."""
    for statement in statements:
        yield statement
        if isinstance(statement, For | Within | Every):
            yield from walk(statement.body)
        elif isinstance(statement, Launch):
            yield from walk(statement.kernel.statements)


def writers(statements: Sequence[Statement]) -> set[Stage]:
    """The stages on whose behalf the statements write."""
    found = set()
    for statement in statements:
        if type(statement) is Store or type(statement) is RoutineCall or type(statement) is Invoke:
            found.add(statement.stage)
        elif type(statement) is For or type(statement) is Within:
            found |= writers(statement.body)
    return found


def accesses(statements: Sequence[Statement]) -> Iterator[Access]:
    for statement in statements:
        if isinstance(statement, For | Within | Every):
            yield from accesses(statement.body)
        elif isinstance(statement, Launch):
            kernel = statement.kernel
            yield from (access for access in kernel.accesses if access[0] not in kernel.scratch)
        elif isinstance(statement, Repeat):
            yield from ((buffer, ZERO, is_write) for buffer, is_write in statement.outside)
        elif isinstance(statement, Load | Store):
            yield statement.buffer, statement.index, isinstance(statement, Store)
        elif isinstance(statement, Settle):
            yield from ((buffer, statement.index, True) for buffer in (statement.settled, statement.running))
        elif isinstance(statement, Invoke):
            yield from ((buffer, index, False) for buffer, index in statement.operands)
            yield from ((buffer, index, True) for buffer, index in statement.written)
        elif isinstance(statement, RoutineCall):
            yield from ((buffer, index, False) for tables in statement.tables for buffer, index in tables)
            for position, (buffer, index) in enumerate(statement.operands, 1):
                yield buffer, index, position == len(statement.operands)
