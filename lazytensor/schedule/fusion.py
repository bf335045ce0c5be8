"""Stages -> Groups: the stages that run together, tile by tile, as one kernel.

A group's stages share some axes. A tile is a box of those axes, and a stage may join when, for each
tile, it reads only what the earlier stages wrote for that tile.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from lazytensor.schedule.index import Index
from lazytensor.schedule.sizes import HUGE
from lazytensor.schedule.stages import Stage
from lazytensor.schedule.values import Buffer

MAX_STAGES = 32
MAX_CODE = 500  # values in one kernel
ENOUGH_TILES = 8
RUN = 512  # elements in a row that keep the memory system streaming
TRANSPOSED_RUN = 32
MATMUL_SIDE = 64  # rows or columns that repay packing the other operand
MATMUL_DEPTH = 1024

# One shared axis: which of its own axes it is for each stage.
SharedAxis = dict[Stage, int]


class Group:
    def __init__(self, stage: Stage, position: int, reason: str) -> None:
        self.stages = [stage]
        self.axes: list[SharedAxis] = [{stage: axis} for axis in _divisible(stage)]
        self.position = position
        self.reason = reason  # why its first stage joined no earlier group
        self.has_readers = False
        self.code_size = stage.code_size
        self.is_small = stage.is_small


def grain(axis: SharedAxis) -> int:
    """The shortest tile along the axis that the stages run well on, leaving aside row totals and the like."""
    most = max(stage.work for stage in axis)
    return max(_grain(stage, own) for stage, own in axis.items() if stage.product or stage.work * 8 > most)


def _grain(stage: Stage, axis: int) -> int:
    if stage.product:
        return {1: MATMUL_DEPTH, 2: MATMUL_SIDE, 3: MATMUL_SIDE}.get(len(stage.extents) - axis, 1)
    if stage.transposed:
        return TRANSPOSED_RUN if axis in stage.transposed else 1
    return RUN if axis == stage.inner == stage.order[-1] else 1


def nominal_extent(axis: SharedAxis) -> int:
    stage, own = next(iter(axis.items()))
    return stage.nominals[own]


def parallelism(axes: Iterable[SharedAxis]) -> int:
    """About how many good tiles these axes can be cut into."""
    return math.prod(max(1, nominal_extent(axis) // grain(axis)) for axis in axes)


def _divisible(stage: Stage) -> list[int]:
    """The axes that tiles may cut. Cutting a product's depth costs a copy of its result for each task."""
    fixed = set(stage.serial)
    if stage.product and stage.footprint(stage.target_strides) > HUGE:
        fixed |= stage.reduced
    return [axis for axis in stage.order if axis not in fixed]


def fuse(stages: Iterable[Stage]) -> list[Group]:
    """Groups in an order to run them in. Each stage tries a few groups, so the time is linear."""
    groups: list[Group] = []
    writers: dict[Buffer, list[tuple[Stage, Group]]] = {}
    last_reader: dict[Buffer, Group] = {}
    last_small: Group | None = None
    clock = itertools.count()
    for stage in stages:
        written = [pair for buffer in stage.reads for pair in writers.get(buffer, ())]
        sources = list(dict.fromkeys(group for _, group in written))
        latest = max([group.position for group in sources], default=-1)
        heaviest = sorted(written, key=lambda pair: (-pair[0].work, -pair[1].position))
        neighbours = [last_reader[buffer] for buffer in stage.reads if buffer in last_reader]
        candidates = [*[group for _, group in heaviest[:4]], *neighbours[:4]]
        if last_small and stage.is_small:
            candidates.append(last_small)
        reasons = []
        for group in dict.fromkeys(candidates):
            if group.position < latest and group.has_readers:
                reasons.append("it also needs a later kernel")
                continue
            axes = _join(group, stage, [producer for producer, owner in written if owner is group])
            if isinstance(axes, str):
                reasons.append(axes)
                continue
            group.stages.append(stage)
            group.axes = axes
            group.code_size += stage.code_size
            group.is_small &= stage.is_small
            if group.position < latest:  # nothing waits for it, so it can run later
                group.position = next(clock)
            break
        else:
            reason = reasons[0] if reasons else "it shares no data with an earlier kernel"
            group = Group(stage, next(clock), reason)
            groups.append(group)
        for source in sources:
            source.has_readers |= source is not group
        writers.setdefault(stage.target, []).append((stage, group))
        last_reader.update(dict.fromkeys(stage.reads, group))
        last_small = group if group.is_small else last_small
    return sorted(groups, key=lambda group: group.position)


def _join(group: Group, stage: Stage, producers: Sequence[Stage]) -> list[SharedAxis] | str:
    """The axes that would stay shared if the stage joined, or the reason why it may not."""
    if len(group.stages) >= MAX_STAGES or group.code_size + stage.code_size > MAX_CODE:
        return "the kernel would grow too long"
    axes: list[SharedAxis] = []
    free = _divisible(stage)
    for axis in group.axes:
        matching = _aligned(axis, stage, free, producers) if producers else _alike(axis, stage, free)
        if matching is not None:
            axes.append({**axis, stage: matching})
            free.remove(matching)
    if group.is_small and stage.is_small:
        return axes
    members = [*group.stages, stage]
    if any(member.main.owner is not None for member in members):
        return "a scatter divides its work in its own way"
    if not producers and (len(axes) < len(group.axes) or any(member.product for member in members)):
        return "it would gain nothing beside the kernel that reads the same data"
    if not axes:
        needed = producers[0].node.op if producers else "its operand"
        return f"it needs the whole of {needed} before it can start"
    apart = max(parallelism(group.axes), parallelism({stage: axis} for axis in _divisible(stage)))
    if parallelism(axes) < min(apart, ENOUGH_TILES):
        return "together they would have too few tiles to stream well and to share among threads"
    return axes


def _aligned(axis: SharedAxis, stage: Stage, free: Sequence[int], producers: Sequence[Stage]) -> int | None:
    """The stage's axis whose value is, in every read of the producers, their position along this one."""
    for producer in producers:
        own = axis[producer]
        if producer.partial or own in producer.reduced:
            return None
        stride, extent = producer.target_strides[own], producer.extents[own]
        free = [candidate for candidate in free if stage.extents[candidate] == extent]
        for part in stage.parts:
            for load in part.loads:
                if free and load.buffer is producer.target:
                    position = load.index // stride % extent
                    free = [
                        candidate for candidate in free if _is_zero(position - Index.of(part.box[candidate]))
                    ]
    return free[0] if free else None


def _is_zero(index: Index) -> bool:
    return index.low == index.high == 0


def _alike(axis: SharedAxis, stage: Stage, free: Sequence[int]) -> int | None:
    """The stage's axis that walks some input as this one does. Any choice would be correct."""
    for member, own in axis.items():
        steps = {(load.buffer, member.strides(load.index)[own]) for load in member.main.loads}
        for load in stage.main.loads:
            strides = stage.strides(load.index)
            for candidate in free:
                same_walk = strides[candidate] and (load.buffer, strides[candidate]) in steps
                if same_walk and stage.extents[candidate] == member.extents[own]:
                    return candidate
    return None
