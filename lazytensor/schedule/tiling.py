"""How a group's shared axes are cut into tiles, and its tiles dealt into tasks.

Nothing here depends on the number of threads in use, so neither do the results.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lazytensor.graph.shapes import BoundedSize
from lazytensor.graph.size_classes import HUGE, JAM, TINY, ceil_div, round_up, typical
from lazytensor.schedule.calls import CallStage
from lazytensor.schedule.fusion import (
    ENOUGH_TILES,
    MATMUL_SIDE,
    Group,
    SharedAxis,
    grain,
    nominal_extent,
    parallelism,
)
from lazytensor.schedule.index import Var
from lazytensor.schedule.products import SMALL_FACTOR_BYTES, TILE_ROWS
from lazytensor.schedule.stages import Stage

TILE_ELEMENTS = 2048  # what a tile's stages pass to each other then stays in the first-level cache
TRANSPOSED_ROWS, TRANSPOSED_ROW_BYTES = 256, 512  # of a tile, as the other stages read it
MATMUL_TILE_ELEMENTS = 64 * 1024  # of a result that later stages read, from the second-level cache
TASK_NANOSECONDS = 4000
TASKS_PER_CORE = 16
ROWS_PER_SHARE = 32  # a task's partial totals are then small beside what it reads


@dataclass(eq=False)
class TiledAxis:
    """Tiles of `size` along an axis. A task takes `span` of it, which is one tile unless it is `looped`."""

    number: int
    own: SharedAxis  # empty for the rows of a scatter's target, which no loop runs over
    extent: int
    size: int
    unit: bool = False  # tiles are one element long in every size class, so they need no loop
    short: bool = False  # tiles are too short to fill a vector
    looped: bool = False
    span: int = 0

    @property
    def shares(self) -> int:
        return ceil_div(typical(self.extent), self.span)

    @property
    def start(self) -> Var:
        return Var("start", self.number, 0, self.extent - 1)

    @property
    def share(self) -> Var:
        return Var("share", self.number, 0, self.shares - 1)

    @property
    def is_reduced(self) -> bool:
        return _is_reduced(self.own)


def tile(group: Group, cores: int) -> list[TiledAxis]:
    """The axes that are cut, outermost first. Every tile holds the whole of the others."""
    if group.is_small:
        return []
    heaviest = max(group.stages, key=lambda stage: (not stage.transposed, stage.work))
    if owned := _owned_rows(heaviest, cores):
        return [owned]
    axes = sorted(group.axes, key=lambda axis: heaviest.order.index(axis[heaviest]))
    kept = [axis for axis in axes if not _is_reduced(axis)]
    if parallelism(kept) >= min(ENOUGH_TILES, parallelism(axes)) and not _spills(group, kept):
        axes = kept
    if not axes:
        return []
    if isinstance(heaviest, CallStage):
        tiled = [TiledAxis(0, axes[0], heaviest.count, 1)]
    elif any(stage.product for stage in group.stages):
        tiled = _for_products(group, axes, cores)
    else:
        tiled = _for_loops(group, axes)
    # Only the looped axis can spread a run-time size over a fixed number of tasks.
    open_ended = [axis for axis in tiled if isinstance(axis.extent, BoundedSize)]
    tiled = [axis for axis in tiled if axis not in open_ended[1:]]
    _deal(
        tiled,
        open_ended[0] if open_ended else _looped(group, tiled),
        sum(stage.nanoseconds for stage in group.stages),
        cores,
    )
    return tiled


def _spills(group: Group, axes: Sequence[SharedAxis]) -> bool:
    """Whether, if only these axes were cut, a tile would leave the cache between the group's passes."""
    passes = [stage for stage in group.stages if stage.work == group.work and not stage.product]
    return len(passes) > 1 and group.outgrows_cache(axes)


def _is_reduced(axis: SharedAxis) -> bool:
    return any(own in stage.reduced for stage, own in axis.items())


def _extent(axis: SharedAxis) -> int:
    stage, own = next(iter(axis.items()))
    return stage.extents[own]


def _owned_rows(stage: Stage, cores: int) -> TiledAxis | None:
    """Each task of a scatter reads all the indices, and updates only its own rows, in order."""
    owner = stage.main.owner
    if owner is None or not stage.serial or len(stage.parts) > 1:
        return None
    free = [axis for axis in range(len(stage.extents)) if axis not in stage.serial]
    row = math.prod(stage.nominals[axis] for axis in free)
    if row < 16 or any(axis < min(stage.serial) for axis in free):
        return None
    size = ceil_div(owner.high + 1, min(cores, row // 8))
    return TiledAxis(0, {}, owner.high + 1, size, span=size)


def _for_loops(group: Group, axes: Sequence[SharedAxis]) -> list[TiledAxis]:
    """Fill a tile from the innermost axis outwards."""
    transposes = [stage for stage in group.stages if stage.transposed]
    crossed = [any(axis[stage] in (stage.transposed or ()) for stage in transposes) for axis in axes]
    least = [TRANSPOSED_ROWS if is_crossed else 1 for is_crossed in crossed]
    if sum(crossed) > 1:
        width = max(4, *[stage.target.dtype.itemsize for stage in transposes])
        least[len(crossed) - 1 - crossed[::-1].index(True)] = TRANSPOSED_ROW_BYTES // width
    nominal = max(stage.work // math.prod(map(nominal_extent, axes)) for stage in group.stages)
    actual = max(
        stage.iterations // math.prod(typical(_extent(axis)) for axis in axes) for stage in group.stages
    )
    cut: list[TiledAxis] = []
    for position in reversed(range(len(axes))):
        axis, outer = axes[position], math.prod(least[:position])
        shortest = least[position] if crossed[position] else grain(axis)
        if all(own in stage.reduced and stage.order[-1] not in stage.reduced for stage, own in axis.items()):
            shortest = max(shortest, JAM)
        fits = max(TILE_ELEMENTS // (nominal * outer), shortest)
        is_whole = nominal_extent(axis) <= max(fits, TINY if nominal < HUGE else 0)
        if is_whole and (position > 0 or cut):
            nominal, actual = nominal * nominal_extent(axis), actual * typical(_extent(axis))
            continue
        size = max(TILE_ELEMENTS // (actual * outer), shortest)
        size = size // 16 * 16 or size // JAM * JAM or size
        is_unit = bool(cut) and shortest == 1
        cut.insert(0, TiledAxis(position, axis, _extent(axis), 1 if is_unit else size, is_unit, fits < TINY))
        nominal, actual = nominal * fits, actual * size
    return cut


def _for_products(group: Group, axes: Sequence[SharedAxis], cores: int) -> list[TiledAxis]:
    """Halve the tile only until each core has a few: every cut means packing an operand again."""
    has_batch = grain(axes[0]) == 1
    axes = [
        a for a in axes if a is axes[0] or not (has_batch and nominal_extent(a) <= MATMUL_SIDE <= grain(a))
    ]
    tiled = [
        TiledAxis(number, axis, _extent(axis), typical(_extent(axis))) for number, axis in enumerate(axes)
    ]
    largest = max(math.prod(typical(stage.extents[axis]) for axis in stage.kept) for stage in group.stages)
    wanted = 2 * cores if len(group.stages) == 1 else max(2 * cores, largest // MATMUL_TILE_ELEMENTS)
    while math.prod(ceil_div(typical(axis.extent), axis.size) for axis in tiled) < wanted:
        divisible = [axis for axis in tiled if axis.size >= 2 * grain(axis.own)]
        if not divisible:
            rows = next((axis for axis in tiled if _is_free_to_cut(axis, cores)), None)
            if rows is None:
                break
            rows.size = round_up(ceil_div(rows.size, 2), TILE_ROWS)
            continue
        axis = max(divisible, key=lambda axis: axis.size / grain(axis.own) + (grain(axis.own) == 1) * HUGE)
        panels = [stage.panel for stage, own in axis.own.items() if own == len(stage.extents) - 2]
        axis.size = round_up(ceil_div(axis.size, 2), max(min(grain(axis.own), 16), *panels, 1))
    return tiled


def _is_free_to_cut(axis: TiledAxis, cores: int) -> bool:
    """Whether these are rows, too few for all the cores, of products whose right factors are never packed."""
    products = {stage: own for stage, own in axis.own.items() if stage.product}
    return axis.size >= max(MATMUL_SIDE, 2 * axis.extent // cores) and all(
        own == len(stage.extents) - 3
        and math.prod(stage.extents[-2:]) * stage.target.dtype.itemsize <= SMALL_FACTOR_BYTES
        for stage, own in products.items()
    )


def _looped(group: Group, tiled: Sequence[TiledAxis]) -> TiledAxis:
    """The axis along which a task takes several tiles.

    The innermost reads memory in order. The longest reduced one leaves the fewest partial results.
    """
    reduced = [axis for axis in tiled if axis.is_reduced]
    shares = math.prod(nominal_extent(axis.own) for axis in reduced if axis is not tiled[-1])
    results = [
        stage.footprint(stage.target_strides)
        for axis in reduced
        for stage, own in axis.own.items()
        if own in stage.reduced
    ]
    is_plain = all(axis.unit for axis in tiled[:-1]) and not any(stage.product for stage in group.stages)
    if is_plain and shares * max(results, default=0) * TILE_ELEMENTS <= group.work:
        return tiled[-1]
    return max(reduced, key=lambda axis: nominal_extent(axis.own) // grain(axis.own), default=tiled[-1])


def _deal(tiled: Sequence[TiledAxis], looped: TiledAxis, nanoseconds: float, cores: int) -> None:
    """Choose how many tiles a task takes along the `looped` axis."""
    for axis in tiled:
        axis.span = axis.size
    looped.looped = True
    others = math.prod(axis.shares for axis in tiled if axis is not looped)
    tasks = min(int(nanoseconds / TASK_NANOSECONDS), TASKS_PER_CORE * cores)
    extent = typical(looped.extent)
    span = ceil_div(extent, max(1, ceil_div(tasks, others)))
    wide = [stage for stage, own in looped.own.items() if own in stage.reduced and stage.kept]
    rows = min((_terms(stage) // extent for stage in wide), default=ROWS_PER_SHARE)  # in each step
    shortest = min(ceil_div(ROWS_PER_SHARE, rows), ceil_div(extent, cores))
    looped.span = round_up(max(span, shortest), looped.size)


def _terms(stage: Stage) -> int:
    return math.prod(typical(stage.extents[axis]) for axis in stage.reduced)
