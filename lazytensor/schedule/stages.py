"""A Stage: the loop that computes one stored array, before fusion decides which kernel runs it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lazytensor.caching import cached_property
from lazytensor.graph.control import Loop
from lazytensor.graph.nodes import Constant, Node
from lazytensor.graph.scalar_ops import ScalarOp
from lazytensor.graph.shapes import known
from lazytensor.graph.size_classes import SMALL_WORK, TINY, nominal, typical
from lazytensor.schedule.index import ZERO, Index, Var
from lazytensor.schedule.values import Apply, Buffer, Load, Value, in_order, looked_up, place_of, run_time

MATMUL_SPEEDUP = 16  # multiply-adds in the time that an elementwise loop takes for one element


def axis_vars(extents: Iterable[int]) -> tuple[Var, ...]:
    return tuple(Var("axis", axis, 0, extent - 1) for axis, extent in enumerate(extents))


class Part:
    """A box of a stage's iterations, within which each concat is read on one side only."""

    def __init__(
        self,
        box: tuple[Var, ...],
        index: Index,
        value: Value,
        owner: Index | None = None,
        element: tuple[Index, ...] = (),
    ) -> None:
        self.box, self.element = box, element
        self.index = index  # where in the target the value goes
        self.value = value
        self.owner = owner  # for a scatter, the row of the target that it goes to
        self.values = in_order([*looked_up(index), value])
        self.loads = [value for value in self.values if isinstance(value, Load)]


class Stage:
    """`target[index] = value` over `extents`, folded with `combine` along the `reduced` axes.

    `serial` axes run in order on one thread. A `product` multiplies two loads, and its last three
    axes are rows, columns and the contracted one. A stage is `partial` when others write to its
    target too, and it `updates` when it must come after them and their readers. It stays `alone` when
    it is one of a series of writes, which then share a few compiled kernels.
    """

    def __init__(
        self,
        node: Node,
        target: Buffer,
        extents: Sequence[int],
        parts: Sequence[Part],
        *,
        combine: ScalarOp | None = None,
        reduced: Iterable[int] = (),
        serial: Iterable[int] = (),
        product: bool = False,
        partial: bool = False,
        updates: bool = False,
        alone: bool = False,
        covers: Sequence[Node] = (),
        nominals: Sequence[int] | None = None,
    ) -> None:
        self.node = node
        self.target = target
        self.targets = [target]
        self.extents = tuple(extents)
        self.nominals = tuple(nominals or map(nominal, extents))
        self.parts = tuple(parts)
        self.combine = combine
        self.reduced = frozenset(reduced)
        self.serial = frozenset(serial)
        self.product = product
        self.panel = 0  # for a product by a packed constant, the columns that tiles must not part
        self.partial, self.updates, self.alone = partial, updates, alone
        self.covers = covers  # the nodes of the graph that it computes
        loaded = [load.buffer for part in parts for load in part.loads if load.buffer is not target]
        self.lengths = run_time(extents)
        loaded += [place_of(size)[0] for size in self.lengths]
        self.reads = list(dict.fromkeys([*loaded, target] if updates else loaded))
        self.code_size = sum(len(part.values) for part in parts)
        self.iterations = math.prod(map(typical, extents))
        self.work = math.prod(self.nominals) // (MATMUL_SPEEDUP if product else 1)

    @property
    def is_small(self) -> bool:
        return self.work <= SMALL_WORK and all(typical(extent) <= 4096 for extent in self.extents)

    @property
    def kept(self) -> list[int]:
        return [axis for axis in self.order if axis not in self.reduced]

    @cached_property
    def main(self) -> Part:
        """The largest part, whose accesses decide the order of the loops."""
        return max(self.parts, key=lambda part: math.prod(nominal(v.high - v.low + 1) for v in part.box))

    @cached_property
    def target_strides(self) -> tuple[int, ...]:
        return self.strides(self.main.index)

    def strides(self, index: Index) -> tuple[int, ...]:
        """How far an access of the main part moves for a step along each axis."""
        return tuple([index.coefficient(var) for var in self.main.box])

    def footprint(self, strides: Sequence[int]) -> int:
        """About how many elements an access with these strides touches."""
        return math.prod([size for size, stride in zip(self.nominals, strides, strict=True) if stride])

    @cached_property
    def order(self) -> list[int]:
        """The axes from outermost to innermost, as most of the memory that it touches has them."""
        count = len(self.extents)
        if count < 2 or self.product:
            return list(range(count))
        accesses = {(load.buffer, self.strides(load.index)) for load in self.main.loads}
        accesses.add((self.target, self.target_strides))
        voters = [(strides, self.footprint(strides)) for _, strides in accesses]

        def waits(a: int, b: int) -> bool:
            """Whether steps along `a` each wait for the last one's total, which those along `b` do not."""
            is_total = a in self.serial and not self.target_strides[a] and self.main.index.is_strided
            return is_total and bool(self.target_strides[b]) and self.nominals[b] > TINY

        def outside(a: int, b: int) -> int:
            """Positive where axis `a` belongs outside axis `b`, zero where nothing says."""
            if a in self.serial and b in self.serial:
                return b - a
            if waits(a, b) or waits(b, a):
                return 1 if waits(a, b) else -1
            votes = [(abs(s[a]) - abs(s[b]), weight) for s, weight in voters if s[a] and s[b]]
            lead = sum(weight if gap > 0 else -weight for gap, weight in votes if gap)
            stored = [abs(self.target_strides[axis]) for axis in (a, b)]
            return lead or (stored[0] - stored[1] if all(stored) else 0)

        order: list[int] = []
        for axis in range(count):
            place = len(order)
            for position in reversed(range(len(order))):
                vote = outside(axis, order[position])
                if vote < 0:
                    break
                if vote > 0:
                    place = position
            order.insert(place, axis)
        return order

    @cached_property
    def inner(self) -> int | None:
        """The innermost axis that is too long to unroll."""
        return next((axis for axis in reversed(self.order) if self.nominals[axis] > TINY), None)

    @cached_property
    def transposed(self) -> tuple[int, int] | None:
        """For a plain copy between two layouts, the axes along which its source and target are contiguous."""
        source = self.main.value
        if len(self.parts) > 1 or self.combine or self.serial or not isinstance(source, Load):
            return None
        if not (source.index.is_affine and self.main.index.is_affine):
            return None
        strides = (self.strides(source.index), self.target_strides)
        if not all(1 in steps for steps in strides):
            return None
        read, written = (steps.index(1) for steps in strides)
        long_enough = min(self.nominals[read], self.nominals[written]) > TINY
        return (read, written) if read != written and long_enough else None

    @cached_property
    def chain(self) -> int:
        """The cost of its longest run of operations of which each waits for the last."""
        ends: dict[Value, int] = {}
        for value in self.main.values:
            own = value.op.cost if isinstance(value, Apply) else 0
            ends[value] = own + max([ends[x] for x in value.operands], default=0)
        return max(ends.values())

    @cached_property
    def cost(self) -> int:
        """The work of one iteration, in additions."""
        return sum(value.op.cost for value in self.main.values if isinstance(value, Apply))

    @property
    def nanoseconds(self) -> float:
        """A rough time on one core."""
        width = max(value.dtype.itemsize for value in self.main.values)
        if self.product:
            return self.iterations * width / 128
        return self.iterations * width * (0.008 * self.cost + 0.015 * (len(self.main.loads) + 1))


class Carry(NamedTuple):
    """`home` holds the first value and gets the last. The body reads `current` and writes `following`."""

    home: Buffer
    current: Buffer
    following: Buffer


class Row(NamedTuple):
    """What the body calls `buffer` starts at element `offset + step * stride` of `base`."""

    buffer: Buffer
    base: Buffer
    offset: int
    stride: int
    is_written: bool


class LoopStage(Stage):
    """A Loop, with the stages of its body. It fuses with nothing, and its target counts the steps run."""

    def __init__(
        self,
        node: Loop,
        count: Value,
        step: Buffer,
        carries: Sequence[Carry],
        rows: Sequence[Row],
        invariants: Iterable[Buffer],
        body: Sequence[Stage],
        most_steps: int,
    ) -> None:
        super().__init__(node, Buffer(node, 1), (), [Part((), ZERO, count)], partial=True, covers=[node])
        self.updates = True
        self.loop, self.count, self.step, self.carries, self.rows, self.body = (
            node,
            count,
            step,
            carries,
            rows,
            body,
        )
        self.most_steps = most_steps
        self.length = None if node.length is None else int(node.length)
        homes = [carry.home for carry in carries]
        self.stacks = [row.base for row in rows if row.is_written]
        self.targets += [*homes, *self.stacks]
        self.reads = list(dict.fromkeys([*self.reads, *homes, *[row.base for row in rows], *invariants]))

    @property
    def is_small(self) -> bool:
        return False

    @property
    def weight_sizes(self) -> set[int]:
        """The short sides of the matrices that every step uses.

        They belong to the model and not to the batch, so the kernel may specialise on them and unroll.
        """
        constants = [node for node in self.loop.body.nodes if isinstance(node, Constant)]
        shapes = [known(node.shape) for node in (*self.loop.split(self.loop.operands)[3], *constants)]
        matrices = [shape for shape in shapes if sum(size > TINY for size in shape) > 1]
        return {size for shape in matrices for size in shape if type(size) is int and nominal(size) == 64}
