"""The loops of one box of a stage: their order, and which axes are unrolled or could merge."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lazytensor.graph.nodes import Scatter
from lazytensor.graph.scalar_ops import OPS
from lazytensor.graph.shapes import BoundedSize
from lazytensor.graph.size_classes import TINY, nominal
from lazytensor.schedule.index import Division, Index, Var
from lazytensor.schedule.placement import Placement
from lazytensor.schedule.stages import Part, Stage
from lazytensor.schedule.statements import Range
from lazytensor.schedule.values import (
    Apply,
    Buffer,
    Checked,
    Extent,
    Load,
    Position,
    in_order,
    looked_up,
    place_of,
)

MAX_UNROLLED_CODE = 240


class Totals(NamedTuple):
    """Where a reduction accumulates. A long float sum moves each few terms on into `settled`."""

    running: Buffer
    settled: Buffer | None


class Nest:
    """`target[part.index] = part.value` over the given axes of the part's box.

    With `totals` the value is combined into them instead, and with `folds` over the innermost loop.
    """

    def __init__(
        self,
        stage: Stage,
        part: Part,
        target: Buffer,
        placement: Placement,
        axes: Sequence[int],
        totals: Totals | None = None,
        routine_axes: Sequence[int] = (),
    ) -> None:
        self.stage, self.part, self.totals, self.placement = stage, part, totals, placement
        self.target, self.index = self.place(target, part.index)
        self.loads = {load: self.place(load.buffer, load.index) for load in part.loads}
        self.extents = [Extent(*self.place(*place_of(size)), size) for size in stage.lengths]
        positions = [value.index for value in part.values if isinstance(value, Position)]
        self._indices = [self.index, *[index for _, index in self.loads.values()], *positions]
        self.fixed: dict[int, Index] = {}
        self.guards: list[Range] = []
        self._ranges: dict[int, Range] = {}
        self._bound(axes, routine_axes)
        self.routine_depth = len(routine_axes)
        self.unrolled: list[int] = []
        self.axes = [axis for axis in self._ranges if axis not in routine_axes] + list(routine_axes)
        if not routine_axes:
            self._set_tiny_axes_aside()
        self.ranges = tuple(self._ranges[axis] for axis in self.axes)
        pairs = itertools.pairwise(self.axes)
        self.mergeable = [
            inner not in routine_axes[1:] and self._merges(outer, inner) for outer, inner in pairs
        ]
        inner = self.axes[-1] if self.axes else None
        self.folds = inner in stage.reduced and not routine_axes
        self.vector = inner is not None and self._vectorises(inner)
        self.escapes = any(isinstance(value, Apply) and value.escapes for value in part.values)
        self.repeatable = not (self.folds or totals or stage.target in stage.reads or stage.serial)

    def place(self, buffer: Buffer, index: Index) -> tuple[Buffer, Index]:
        return self.placement.place(buffer, index, self.stage, self.part.box)

    def waits_along(self, axis: int) -> bool:
        """Whether it is a plain sum of rows, or a running total, along this axis."""
        stage = self.stage
        if self.folds or self.routine_depth or self.escapes or stage.updates:
            return False
        is_checked = any(isinstance(value, Checked) for value in self.part.values)
        if is_checked or not all(index.is_strided for index in self._indices):
            return False
        return axis in stage.reduced and stage.combine is OPS["add"] if self.vector else axis in stage.serial

    @property
    def code_size(self) -> int:
        return len(self.part.values) * math.prod(self._ranges[axis].high for axis in self.unrolled)

    def bindings(self, counters: Sequence[Index]) -> list[dict[int, Index]]:
        """The value of each axis in each unrolled copy of the body, given the loops' counters."""
        shared = dict(self.fixed)
        for axis, own, counter in zip(self.axes, self.ranges, counters, strict=True):
            shared[axis] = counter + (self.part.box[axis].low - own.low)
        steps = [range(self.part.box[axis].low, self.part.box[axis].high + 1) for axis in self.unrolled]
        return [
            {**shared, **dict(zip(self.unrolled, map(Index.of, at), strict=True))}
            for at in itertools.product(*steps)
        ]

    def _bound(self, axes: Sequence[int], needed: Sequence[int]) -> None:
        tiles = self.placement.tiles_of(self.stage)
        for axis in axes:
            var, tile = self.part.box[axis], tiles.get(axis)
            length = var.high + 1 - var.low
            extent = self.stage.extents[axis]
            is_whole = length == int(extent)
            size_class = self.stage.nominals[axis] if is_whole else nominal(length)
            own = (
                Range(tile, var.low, var.high + 1, size_class) if tile else Range(None, 0, length, size_class)
            )
            if isinstance(extent, BoundedSize):
                size_class = self.stage.nominals[axis]
                own = replace(own, nominal=size_class, limit=extent, skipped=0 if tile else var.low)
            if axis in needed or (size_class > 1 and not (tile and tile.unit)):
                self._ranges[axis] = own
                continue
            self.fixed[axis] = Index.of(tile.start if tile and size_class > 1 else var.low)
            if tile and not is_whole:
                self.guards.append(own)

    def _merges(self, outer: int, inner: int) -> bool:
        """Whether one loop can do for two, because every access runs straight on from one row to the next."""
        if (
            self._ranges[inner].tile
            or self._ranges[inner].limit
            or outer in self.stage.serial
            or inner in self.stage.serial
        ):
            return False
        pair, length = (self.part.box[outer], self.part.box[inner]), self._ranges[inner].high
        return all(
            index.coefficient(pair[0]) == index.coefficient(pair[1]) * length and not _divides(index, pair)
            for index in self._indices
        )

    def _set_tiny_axes_aside(self) -> None:
        """Leave a long loop innermost: unroll the tiny axes within it, or else move them outside."""
        if math.prod(self._ranges[axis].nominal for axis in self.axes) <= 2 * TINY:
            # With no loop left, the compiler can keep such an array in registers.
            self.axes = [axis for axis in self.axes if not self._unroll(axis, 2 * TINY)]
        for _ in range(len(self.axes) - 1):
            run = 1
            while run < len(self.axes) and self._merges(self.axes[-run - 1], self.axes[-run]):
                run += 1
            is_long = math.prod(self._ranges[axis].nominal for axis in self.axes[-run:]) > TINY
            if is_long or run == len(self.axes) or self.axes[-1] in self.stage.serial:
                break
            axis = self.axes.pop()
            if not self._unroll(axis):
                self.axes.insert(0, axis)
        if self.axes:
            inner = self.part.box[self.axes[-1]]
            for axis in self.axes[:-1]:
                steps = [
                    (index.coefficient(self.part.box[axis]), index.coefficient(inner))
                    for index in self._indices
                ]
                if any(0 < abs(own) < abs(other) <= TINY for own, other in steps) and self._unroll(axis):
                    self.axes.remove(axis)  # it is interleaved with the innermost, as colours are with pixels

    def _unroll(self, axis: int, longest: int = TINY) -> bool:
        own = self._ranges[axis]
        if own.tile or own.nominal > longest or axis in self.stage.reduced or axis in self.stage.serial:
            return False
        if self.code_size * own.high > MAX_UNROLLED_CODE:
            return False
        self.unrolled.append(axis)
        return True

    def _vectorises(self, axis: int) -> bool:
        var = self.part.box[axis]
        checked = in_order(value for value in self.part.values if isinstance(value, Checked))
        is_checked = any(
            var in value.index.atoms() for value in checked if isinstance(value, Load | Position)
        )
        is_border = self.part.box != self.stage.main.box and abs(self.index.coefficient(var)) > TINY
        tile = self._ranges[axis].tile
        is_serial = axis in self.stage.serial and not self._scatters_apart(var)
        return not (is_serial or (tile and tile.short) or is_checked or is_border)

    def _scatters_apart(self, var: Var) -> bool:
        """Whether one run of this loop adds to different elements, though other runs meet them again."""
        is_plain = isinstance(self.stage.node, Scatter) and bool(self.index.coefficient(var))
        rest = self.index - Index({var: self.index.coefficient(var)})
        return (
            is_plain
            and var not in rest.atoms()
            and not any(var in x.index.atoms() for x in in_order(looked_up(rest)))
        )


def _divides(index: Index, pair: tuple[Var, Var]) -> bool:
    dividends = [atom.dividend for atom in index.terms if isinstance(atom, Division)]
    return any(atom in pair for dividend in dividends for atom in dividend.atoms())
