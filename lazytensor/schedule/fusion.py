"""Stages -> Groups: the stages that run together, tile by tile, as one kernel.

A group's stages share some axes. A tile is a box of those axes, and a stage may join when, for each
tile, it reads only what the earlier stages wrote for that tile.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from lazytensor.graph.size_classes import HUGE, OUT_OF_CACHE, TRIVIAL_WORK
from lazytensor.schedule.calls import CallStage
from lazytensor.schedule.index import Index
from lazytensor.schedule.stages import LoopStage, Stage
from lazytensor.schedule.values import Buffer, run_time

MAX_STAGES = 32
MAX_CODE = 500  # values in one kernel
MAX_PIECES = 32  # of one array, that are worth the time to compile them one by one
MAX_TRIES = 4
ENOUGH_TILES = 8
RUN = 512  # elements in a row that keep the memory system streaming
TRANSPOSED_RUN = 32
MATMUL_SIDE = 64  # rows or columns that repay packing the other operand
MATMUL_DEPTH = 1024

_UNRELATED = "it shares no data with an earlier kernel"

# One shared axis: which of its own axes it is for each stage.
SharedAxis = dict[Stage, int]


class Group:
    def __init__(self, stage: Stage, position: int, reason: str) -> None:
        self.stages = [stage]
        self.axes: list[SharedAxis] = [{stage: axis} for axis in _divisible(stage)]
        self.position = position
        self.reason = reason  # why its first stage joined no earlier group
        self.has_readers = False
        self.is_small = stage.is_small

    @property
    def work(self) -> int:
        return max(stage.work for stage in self.stages)

    def outgrows_cache(self, axes: Iterable[SharedAxis]) -> bool:
        """Whether the smallest tile is too large for the cache, if only these axes may be cut."""
        return self.work >= OUT_OF_CACHE * math.prod(map(nominal_extent, axes))

    def take(self, stages: list[Stage], axes: list[SharedAxis]) -> None:
        self.stages, self.axes = stages, axes
        self.is_small = all(stage.is_small for stage in stages)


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
    is_large = stage.product and stage.footprint(stage.target_strides) > HUGE
    if is_large or (stage.lengths and run_time(stage.extents[axis] for axis in stage.kept)):
        fixed |= stage.reduced
    return [axis for axis in stage.order if axis not in fixed]


def fuse(stages: Iterable[Stage]) -> list[Group]:
    """Groups in an order to run them in. Each stage tries a few groups, so the time is linear."""
    fuser = _Fuser()
    for stage in stages:
        fuser.add(stage)
    return sorted(dict.fromkeys(fuser.group_of.values()), key=lambda group: group.position)


class _Fuser:
    def __init__(self) -> None:
        self.group_of: dict[Stage, Group] = {}
        self.writers: dict[Buffer, list[Stage]] = {}
        self.readers: dict[Buffer, list[Stage]] = {}
        self.last_small: Stage | None = None
        self.clock = itertools.count()

    def add(self, stage: Stage) -> None:
        producers = [writer for buffer in stage.reads for writer in self.writers.get(buffer, ())]
        for target in stage.targets if stage.updates else ():
            producers += self.readers.pop(target, ())
            self.writers.pop(target, None)  # whoever waits for this stage has waited for them
        sources: dict[Group, list[Stage]] = {}
        for producer in sorted(producers, key=lambda each: (-each.work, -self.group_of[each].position)):
            sources.setdefault(self.group_of[producer], []).append(producer)
        group = self.group_of[stage] = self._join_or_start(stage, sources)
        for position, (source, needed) in enumerate(sources.items()):
            if source is not group and not (
                position < MAX_TRIES and self._absorb(group, source, stage, needed)
            ):
                source.has_readers = True
        for target in stage.targets:
            self.writers.setdefault(target, []).append(stage)
        for buffer in stage.reads:
            self.readers.setdefault(buffer, []).append(stage)
        self.last_small = stage if group.is_small else self.last_small

    def _join_or_start(self, stage: Stage, sources: dict[Group, list[Stage]]) -> Group:
        latest = max([group.position for group in sources], default=-1)
        neighbours = [self.readers[buffer][-1] for buffer in stage.reads if buffer in self.readers][
            :MAX_TRIES
        ]
        if self.last_small and stage.is_small:
            neighbours.append(self.last_small)
        reasons = []
        for group in dict.fromkeys(
            [*itertools.islice(sources, MAX_TRIES), *map(self.group_of.get, neighbours)]
        ):
            assert group
            needed = sources.get(group, [])
            axes = _shared(group, stage, _divisible(stage), needed)
            reason = _objection(group, Group(stage, 0, ""), axes, needed)
            if not reason and not needed and len(self.writers.get(stage.target, ())) >= MAX_PIECES:
                reason = "pieces of one array share their compiled kernel only if they stay apart"
            if not reason and _repeats(stage, group):
                reason = "like layers share their compiled kernel only if they stay apart"
            if not reason and group.position < latest and group.has_readers:
                reason = "it also needs a later kernel"
            if reason:
                reasons.append(reason)
                continue
            group.take([*group.stages, stage], axes)
            if group.position < latest:  # nothing waits for it, so it can run later
                group.position = next(self.clock)
            return group
        return Group(stage, next(self.clock), reasons[0] if reasons else _UNRELATED)

    def _absorb(self, group: Group, source: Group, stage: Stage, needed: Sequence[Stage]) -> bool:
        """Bring in the group of another of the stage's operands, if nothing else waits for that one."""
        if len(group.stages) == 1:
            return False
        ours = {axis[stage]: axis for axis in group.axes}
        axes = [axis | ours[axis[stage]] for axis in _shared(source, stage, list(ours), needed)]
        waited_for = "another kernel needs its operand first" if source.has_readers else None
        if reason := _objection(source, group, axes, needed) or waited_for:
            group.reason = reason if group.reason == _UNRELATED else group.reason
            return False
        group.take([*source.stages, *group.stages], axes)
        group.reason = source.reason
        self.group_of.update(dict.fromkeys(source.stages, group))
        return True


def _repeats(stage: Stage, group: Group) -> bool:
    """Whether the stage is a product by a matrix of a shape that the group has multiplied by already."""
    shapes = [member.extents[-2:] for member in group.stages if member.product]
    return stage.product and not stage.is_small and stage.extents[-2:] in shapes


def _shared(group: Group, stage: Stage, free: list[int], needed: Sequence[Stage]) -> list[SharedAxis]:
    """The group's axes that match one of the stage's `free` ones, given the stages of it that are needed."""
    axes: list[SharedAxis] = []
    for axis in group.axes:
        matching = _aligned(axis, stage, free, needed) if needed else _alike(axis, stage, free)
        if matching is not None:
            axes.append({**axis, stage: matching})
            free.remove(matching)
    return axes


def _objection(
    first: Group, second: Group, axes: Sequence[SharedAxis], needed: Sequence[Stage]
) -> str | None:
    """Why two groups should not become one that shares these axes. Any that `_shared` finds is correct."""
    members = [*first.stages, *second.stages]
    if any(isinstance(member, LoopStage) for member in members):
        return "a loop is a kernel of its own"
    if call := next((member for member in members if isinstance(member, CallStage)), None):
        return f"{call.node.op} is a step of its own"
    if any(member.alone for member in members):
        return "writes in place share their compiled kernel only if they stay apart"
    if len(members) > MAX_STAGES or sum(member.code_size for member in members) > MAX_CODE:
        return "the kernel would grow too long"
    if not needed and any(map(_is_large_piece, members)):
        return "pieces of one array share their compiled kernel only if they stay apart"
    if first.is_small and second.is_small:
        return None
    if any(member.main.owner is not None for member in members):
        return "a scatter divides its work in its own way"
    if not needed and (len(axes) < len(first.axes) or any(member.product for member in members)):
        return "it would gain nothing beside the kernel that reads the same data"
    if not axes:
        whole = max(needed, key=lambda stage: bool(stage.reduced), default=first.stages[0])
        return f"it needs the whole of {whole.node.op} before it can start"
    if parallelism(axes) < min(max(parallelism(first.axes), parallelism(second.axes)), ENOUGH_TILES):
        return "together they would have too few tiles to stream well and to share among threads"
    if (
        len(axes) < len(first.axes)
        and second.work * TRIVIAL_WORK <= first.work
        and first.outgrows_cache(axes)
    ):
        return "for the sake of a little work, the tiles would outgrow the cache"
    return None


def _is_large_piece(stage: Stage) -> bool:
    return stage.partial and stage.work > TRIVIAL_WORK and stage.iterations != stage.target.size


def _aligned(axis: SharedAxis, stage: Stage, free: Sequence[int], producers: Sequence[Stage]) -> int | None:
    """The stage's axis whose value is, in every read of the producers, their position along this one."""
    for producer in producers:
        own = axis[producer]
        is_overwritten = stage.updates and stage.target in (*producer.targets, *producer.reads)
        if producer.partial or own in producer.reduced or is_overwritten:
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
