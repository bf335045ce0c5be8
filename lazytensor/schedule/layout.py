"""Stages -> Stages: copy what a loop would cross against the grain into the layout that it wants.

The copies are stages like any other, so fusion usually keeps them within a tile, in cache.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

from lazytensor.graph.size_classes import EXACT, TINY
from lazytensor.schedule.index import Index, Var, dense_strides
from lazytensor.schedule.stages import Part, Stage, axis_vars
from lazytensor.schedule.values import Apply, Buffer, Checked, Load, Value


def with_copies(stages: Iterable[Stage]) -> Iterator[Stage]:
    for stage in stages:
        is_plain = len(stage.parts) == 1 and not (
            stage.product or stage.serial or stage.partial or stage.lengths
        )
        if is_plain and not stage.is_small and stage.inner is not None and not stage.transposed:
            yield from _relaid(stage, stage.inner)
        else:
            yield stage


def _relaid(stage: Stage, inner: int) -> Iterator[Stage]:
    part = stage.main
    families: dict[tuple[Buffer, tuple[int, ...]], list[Load]] = {}
    for load in part.loads:
        if load.index.is_affine and abs(load.index.coefficient(part.box[inner])) > TINY:
            families.setdefault((load.buffer, stage.strides(load.index)), []).append(load)
    replaced: dict[Value, Value] = {}
    for (_, strides), loads in families.items():
        if _is_crossed(stage, strides, inner) and len({load.index for load in loads}) == 1:
            yield _copy_in(stage, loads, 0, replaced)
        elif stage.work >= EXACT * stage.footprint(strides) and (step := _even_spacing(loads)) is not None:
            yield _copy_in(stage, loads, step, replaced)  # small, and read again and again
    target, index = stage.target, part.index
    copies_out = not stage.reduced and _is_crossed(stage, stage.target_strides, inner)
    if copies_out:
        target, index = Buffer(stage.node, target.size), _dense(part.box, stage.order)
    if not (replaced or copies_out):
        yield stage
        return
    for value in part.values:
        if any(operand in replaced for operand in value.operands) and isinstance(value, Apply | Checked):
            operands = [replaced.get(operand, operand) for operand in value.operands]
            if isinstance(value, Apply):
                replaced[value] = Apply(value.op, value.dtype, *operands)
            else:
                replaced[value] = Checked(operands[0], operands[1], value.check)
    parts = [Part(part.box, index, replaced.get(part.value, part.value))]
    yield Stage(
        stage.node,
        target,
        stage.extents,
        parts,
        combine=stage.combine,
        reduced=stage.reduced,
        covers=stage.covers,
    )
    if copies_out:
        yield Stage(
            stage.node, stage.target, stage.extents, [Part(part.box, part.index, Load(target, index))]
        )


def _is_crossed(stage: Stage, strides: Sequence[int], inner: int) -> bool:
    """Whether an access is contiguous along another long axis than the loop's innermost."""
    contiguous = [axis for axis, stride in enumerate(strides) if abs(stride) == 1]
    return abs(strides[inner]) > TINY and any(stage.nominals[axis] > TINY for axis in contiguous)


def _even_spacing(loads: Sequence[Load]) -> int | None:
    starts = sorted({load.index.constant for load in loads})
    step = starts[1] - starts[0] if len(starts) > 1 else 0
    return step if starts == [starts[0] + step * n for n in range(len(starts))] else None


def _dense(box: Sequence[Var], order: Sequence[int]) -> Index:
    strides = dense_strides(box[axis].high + 1 for axis in order)
    return Index({box[axis]: stride for axis, stride in zip(order, strides, strict=True)})


def _copy_in(stage: Stage, loads: Sequence[Load], step: int, replaced: dict[Value, Value]) -> Stage:
    """The stage that copies what these loads read, which start `step` apart. It notes the new loads."""
    first = min(loads, key=lambda load: load.index.constant)
    count = len({load.index for load in loads})
    strides = stage.strides(first.index)
    axes = [axis for axis in stage.order if strides[axis]]
    extents, steps = [stage.extents[axis] for axis in axes], [strides[axis] for axis in axes]
    plane = math.prod(extents)
    copy = Buffer(first.buffer.node, count * plane, first.dtype)
    for load in loads:
        number = (load.index.constant - first.index.constant) // (step or 1)
        replaced[load] = Load(copy, _dense(stage.main.box, axes) + number * plane)
    if count > 1:
        extents, steps = [count, *extents], [step, *steps]
    box = axis_vars(extents)
    source = Load(first.buffer, Index(dict(zip(box, steps, strict=True)), first.index.constant))
    return Stage(stage.node, copy, extents, [Part(box, _dense(box, range(len(box))), source)])
