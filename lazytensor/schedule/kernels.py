"""Group -> Kernel: the statements that one task runs."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from lazytensor.graph.array_ops import InC
from lazytensor.graph.dtypes import FLOAT64
from lazytensor.graph.scalar_ops import OPS
from lazytensor.graph.size_classes import COSTLY, EXACT, ceil_div, nominal
from lazytensor.runtime.plan import Check, HostCall, HostFailure
from lazytensor.schedule.calls import CallStage
from lazytensor.schedule.index import ZERO, Index, dense_strides
from lazytensor.schedule.inline import located
from lazytensor.schedule.memory import allocate
from lazytensor.schedule.nests import Nest, Totals
from lazytensor.schedule.placement import Placement
from lazytensor.schedule.prefetch import add_prefetches
from lazytensor.schedule.stages import Part, Stage, axis_vars
from lazytensor.schedule.statements import Every, For, Invoke, Range, Statement, Store, Within, accesses
from lazytensor.schedule.sweeps import SETTLE_PERIOD, Sweep, lone
from lazytensor.schedule.tiling import TiledAxis
from lazytensor.schedule.values import Apply, Buffer, Extent, Literal, Load, Value, place_of, run_time

SHORT_ROW = 64
SHARES_CLASS = 128  # the size class of any number of partial results, so that it never changes a kernel


class Kernel:
    """A task runs `before`, then `body` for each of its tiles, then `after`.

    Where tasks each see a share of a reduction, they leave partial results, and the stages in
    `finishing` have to combine these afterwards. Only a `hot` kernel repays the longer code of grouped steps.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        tiles: Sequence[TiledAxis],
        private: Collection[Buffer],
        reason: str,
        hot: bool = False,
    ) -> None:
        self.stages, self.tiles, self.reason = stages, tiles, reason
        self.finishing: list[Stage] = []
        self._starts: list[Nest] = []
        self._ends: list[Nest] = []
        self._placement = Placement(stages, tiles, private)
        self._sweeps: list[Sweep] = []
        self._last_write: dict[Buffer, int] = {}
        calls: list[Statement] = []
        for stage in stages:
            if isinstance(stage, CallStage):
                calls += [*[Extent(*place_of(size), size) for size in stage.lengths], self._call(stage)]
            elif stage.reduced:
                self._add_reduction(stage)
            else:
                for part in stage.parts:
                    self._add(self._nest(stage, part, stage.target))
        self.before, self.after = lone(self._starts), lone(self._ends)
        effort = sum(sweep.effort for sweep in self._sweeps)
        self.body = calls or [
            statement
            for sweep in self._sweeps
            for statement in sweep.statements(may_jam=hot and 4 * sweep.effort >= effort)
        ]
        self.scratch, self.private = self._placement.scratch, self._placement.local.keys()
        read = {buffer for buffer, _, is_write in accesses(self.statements) if not is_write}
        _drop_stores(self.body, self.scratch - read)
        add_prefetches(self.body, self.scratch, tiles)
        self._note_accesses()
        throughout = [buffer for buffer, _, _ in accesses(self.before)]
        moments = [[statement] for statement in self.statements] if self.scratch else []
        self.scratch_room = allocate(moments, self.scratch.__contains__, throughout)
        self.product_dtypes = {stage.target.dtype for stage in stages if stage.product}
        self.tasks = math.prod(tile.shares for tile in tiles)
        self.nanoseconds = int(sum(stage.nanoseconds for stage in stages))

    @property
    def statements(self) -> list[Statement]:
        return [*self.before, *self.body, *self.after]

    def _note_accesses(self) -> None:
        self.accesses = list(accesses(self.statements))
        self.written = {buffer for buffer, _, is_write in self.accesses if is_write}
        self.buffers: dict[Buffer, bool] = {}  # in the order met, with whether that access is a write
        for buffer, _, is_write in self.accesses:
            self.buffers.setdefault(buffer, is_write)

    def _call(self, stage: CallStage) -> Statement:
        function = stage.function
        batch = Range(self.tiles[0], 0, stage.count, nominal(stage.count)) if self.tiles else None
        position = Index.of(batch.var(0) if batch else 0)
        places = [(place.buffer, position * place.strides[0] + place.offset) for place in stage.places]
        if isinstance(function, HostCall):
            return Invoke(stage, function, places[:-1], places[-1:], Check(HostFailure, ""))
        room = Buffer(stage.node, max(1, ceil_div(function.scratch_bytes, 8)), FLOAT64)
        is_in_parts = isinstance(function, InC) and function.parts > 1
        if batch and not is_in_parts:  # a lone call's may be large, and every thread would get as much
            self._placement.scratch.add(room)
        check = Check(function.error[0], located(function.error[1], stage.node)) if function.error else None
        invoke = Invoke(
            stage, function, places[:-1], [places[-1], (room, ZERO)], check, position if is_in_parts else ZERO
        )
        return For(batch.var(0), batch, [invoke]) if batch else invoke

    def _nest(self, stage: Stage, part: Part, target: Buffer, totals: Totals | None = None) -> Nest:
        routine_axes: Sequence[int] = ()
        if stage.product:
            routine_axes = stage.order[-3:]
        elif stage.transposed and not stage.is_small and target.dtype.itemsize >= 4:
            routine_axes = stage.transposed[::-1]
        return Nest(stage, part, target, self._placement, self._order(stage), totals, routine_axes)

    def _order(self, stage: Stage) -> list[int]:
        """Short rows of 32-bit numbers find their extremes side by side: that beats folding lanes."""
        if len(stage.order) < 2 or not stage.combine or stage.combine.name not in ("maximum", "minimum"):
            return stage.order
        *outer, rows, along = stage.order
        tile = self._placement.tiles_of(stage).get(rows)
        is_short = stage.reduced == {along} and EXACT < stage.nominals[along] <= SHORT_ROW
        has_many = stage.nominals[rows] > EXACT and not (tile and (tile.unit or tile.short))
        gathers = [load for load in stage.main.loads if abs(stage.strides(load.index)[rows]) > 1]
        is_light = [load.dtype.itemsize for load in gathers] == [4] and stage.cost < COSTLY
        return [*outer, along, rows] if is_short and has_many and is_light else stage.order

    def _add(self, nest: Nest, *also_written: Buffer) -> Sweep:
        """Put the nest in the first sweep that it can join, or else in a new one at the end."""
        stage = nest.stage
        is_open = len(stage.parts) == 1 and not (stage.serial or stage.partial or nest.routine_depth)
        read = [*[buffer for buffer, _ in nest.loads.values()], *[extent.buffer for extent in nest.extents]]
        first = max([self._last_write.get(buffer, 0) for buffer in read], default=0)
        choices = range(first, len(self._sweeps)) if is_open else range(0)
        if self._sweeps and self._sweeps[-1].interleaves(nest):
            choices = range(len(self._sweeps) - 1, len(self._sweeps))
        for position in choices:
            written = {buffer for buffer, last in self._last_write.items() if last == position}
            if self._sweeps[position].accepts(nest, written):
                self._sweeps[position].nests.append(nest)
                break
        else:
            position = len(self._sweeps)
            self._sweeps.append(Sweep(nest, is_open))
        self._last_write.update(dict.fromkeys([nest.target, *also_written], position))
        return self._sweeps[position]

    def _add_reduction(self, stage: Stage) -> None:
        assert stage.combine
        placement, box, dtype = self._placement, axis_vars(stage.extents), stage.target.dtype
        target, share = self._partial_results(stage)
        spans_tiles = any(tile.looped for tile in placement.cut_reductions(stage))
        may_be_empty = stage.product and bool(run_time(stage.extents[-1:]))
        if len(stage.parts) == 1 and not (spans_tiles or may_be_empty):
            nest = self._nest(stage, Part(box, stage.main.index + share, stage.main.value), target)
            if stage.product or (nest.folds and len(stage.reduced.intersection(nest.axes)) == 1):
                self._add(nest)  # it has each whole result at once
                return

        terms = math.prod(stage.nominals[axis] for axis in stage.reduced)
        is_float_sum = stage.combine.name == "add" and dtype.kind == "f" and not stage.product
        settled = placement.totals(stage) if is_float_sum and terms > SETTLE_PERIOD else None
        totals, at = Totals(placement.totals(stage), settled), placement.total_index(stage, box)
        result: Value = Load(totals.running, at)
        if settled:
            result = Apply(OPS["add"], dtype, Load(settled, at), result)
        stored_at = Index({var: s for var, s in zip(box, stage.target_strides, strict=True) if s}) + share
        identity = Part(box, at, Literal(dtype, stage.combine.identity(dtype)))
        starts = [Nest(stage, identity, buffer, placement, stage.kept) for buffer in totals if buffer]
        end = Nest(stage, Part(box, stored_at, result), target, placement, stage.kept)
        sweeps = []
        for part in stage.parts:
            into_totals = Part(part.box, placement.total_index(stage, part.box), part.value)
            sweeps.append(self._add(self._nest(stage, into_totals, totals.running, totals), end.target))
        if spans_tiles:
            self._starts += starts
            self._ends.append(end)
        else:
            sweeps[0].before += starts
            sweeps[-1].after.append(end)

    def _partial_results(self, stage: Stage) -> tuple[Buffer, Index]:
        """Where this task's results go: the buffer, and how far into it."""
        cuts, size = self._placement.cut_reductions(stage), stage.target.size
        if not cuts:
            return stage.target, Index({})
        shares = [tile.shares for tile in cuts]
        partials = Buffer(stage.node, math.prod(shares) * size)
        extents = [math.prod(shares), size][: 1 + (size > 1)]
        box = axis_vars(extents)
        within = Index(dict.fromkeys(box[1:], 1))
        part = Part(box, within, Load(partials, Index({box[0]: size}) + within))
        nominals = [SHARES_CLASS, nominal(stage.footprint(stage.target_strides))][: len(box)]
        self.finishing.append(
            Stage(
                stage.node,
                stage.target,
                extents,
                [part],
                combine=stage.combine,
                reduced=[0],
                nominals=nominals,
            )
        )
        return partials, Index.dot([Index.of(tile.share) for tile in cuts], dense_strides(shares)) * size


def _drop_stores(statements: list[Statement], unread: set[Buffer]) -> None:
    statements[:] = [s for s in statements if not (isinstance(s, Store) and s.buffer in unread)]
    for statement in statements:
        if isinstance(statement, For | Within | Every):
            _drop_stores(statement.body, unread)
