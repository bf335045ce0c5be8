"""Index arrays that are affine in their position. A gather by such indices is only a view."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lazytensor.graph import build, nodes
from lazytensor.graph.dtypes import INT64, Array
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import BoundedSize, known

MAX_DEPTH = 8


class Affine(NamedTuple):
    """`start + sum(step * position)`, with a step for each axis. It is 0 along axes of size 1."""

    start: int
    steps: tuple[int, ...]

    def scaled(self, factor: int) -> Affine:
        return Affine(self.start * factor, tuple([step * factor for step in self.steps]))


@dataclass(slots=True, eq=False, repr=False)
class Window(nodes.View):
    """Each axis of the operand is indexed by an affine function of the position. Elements may repeat."""

    indices: tuple[Affine, ...]


def as_window(gather: nodes.Gather) -> Node:
    """The gather as a view, or else itself."""
    source, *indices = gather.operands
    rank, axis, sizes = len(gather.shape), gather.axis, known(source.shape)
    chosen = [within(index, size) for index, size in zip(indices, sizes[axis:], strict=False)]
    if None in chosen:
        return gather

    def along(own: int, size: int) -> Affine:
        return Affine(0, tuple([int(other == own and size > 1) for other in range(rank)]))

    trailing = sizes[axis + len(indices) :]
    forms = [along(own, size) for own, size in enumerate(sizes[:axis])]
    forms += [Affine(form.start, form.steps + (0,) * len(trailing)) for form in chosen if form]
    forms += [along(own, size) for own, size in enumerate(trailing, rank - len(trailing))]
    return Window((source,), gather.shape, gather.dtype, tuple(forms))


def as_update(scatter: nodes.Scatter) -> Node:
    """The scatter as the write of a box, or else itself."""
    base, value = scatter.operands[:2]
    window = (
        None
        if base.lengths or value.lengths
        else as_window(
            nodes.Gather(
                (base, *scatter.operands[2:]), value.shape, base.dtype, scatter.axis, scatter.checked
            )
        )
    )
    if not isinstance(window, Window):
        return scatter
    along = [[axis for axis, step in enumerate(form.steps) if step] for form in window.indices]
    if [axis for axes in along for axis in axes] != [
        axis for axis, size in enumerate(value.shape) if size != 1
    ]:
        return scatter
    if any(len(axes) > 1 for axes in along):
        return scatter
    value = build.reshape(value, tuple([value.shape[axes[0]] if axes else 1 for axes in along]))
    starts, steps = zip(*[(form.start, sum(form.steps) or 1) for form in window.indices], strict=True)
    if scatter.combine:
        value = build.apply(
            scatter.combine, nodes.Slice((base,), value.shape, base.dtype, starts, steps), value
        )
    return build.update(base, value, starts, steps)


def within(index: Node, size: int) -> Affine | None:
    """The index's form, if it has one that stays within an axis of this size, counted from its start."""
    form = _form(index, MAX_DEPTH)
    if form is None or isinstance(size, BoundedSize):
        return None
    reaches = [step * (extent - 1) for step, extent in zip(form.steps, known(index.shape), strict=True)]
    low = form.start + sum(reach for reach in reaches if reach < 0)
    high = form.start + sum(reach for reach in reaches if reach > 0)
    if -size <= low <= high < 0:
        return form._replace(start=form.start + size)
    return form if 0 <= low <= high < size else None


def apart_along(scatter: nodes.Scatter) -> set[int]:
    """The axes along which no two updates meet, since some index runs along that one alone."""
    found: set[int] = set()
    for index, is_checked in zip(scatter.operands[2:], scatter.checked, strict=True):
        form = None if is_checked else _form(index, MAX_DEPTH, any_start=True)
        axes = [axis for axis, step in enumerate(form.steps) if step] if form else []
        found.update(axes if len(axes) == 1 else ())
    return found


def _form(node: Node, depth: int, any_start: bool = False) -> Affine | None:
    """With `any_start`, a scalar counts as 0, so that only the steps are right."""
    if node.dtype != INT64 or not depth:
        return None
    if any_start and not node.shape and not isinstance(node, nodes.Constant):
        return Affine(0, ())
    if any_start and node.op == "multiply" and not any(isinstance(x, nodes.Constant) for x in node.operands):
        return None
    if isinstance(node, nodes.Constant):
        return _of_values(node.value)
    if isinstance(node, nodes.Iota):
        return Affine(0, (int(node.shape[0] != 1),))
    if not isinstance(node, nodes.Map | nodes.View):
        return None
    forms = []
    for operand in node.operands:
        if (form := _form(operand, depth - 1, any_start)) is None:
            return None
        forms.append(form)
    return _combined(node, forms)


def _combined(node: Node, forms: list[Affine]) -> Affine | None:
    (start, steps), source = forms[0], node.operands[0]
    aligned = [Affine(f.start, (0,) * (len(node.shape) - len(f.steps)) + f.steps) for f in forms]
    match node:
        case nodes.Broadcast():
            return aligned[0]
        case nodes.Permute(axes=axes):
            return Affine(start, tuple([steps[axis] for axis in axes]))
        case nodes.Reshape() if [n for n in node.shape if n != 1] == [n for n in source.shape if n != 1]:
            kept = iter([step for step, size in zip(steps, source.shape, strict=True) if size != 1])
            return Affine(start, tuple([0 if size == 1 else next(kept) for size in node.shape]))
        case nodes.Map(op="negative"):
            return aligned[0].scaled(-1)
        case nodes.Map(op="add" | "subtract"):
            a, b = aligned[0], aligned[1].scaled(1 if node.op == "add" else -1)
            return Affine(a.start + b.start, tuple(map(sum, zip(a.steps, b.steps, strict=True))))
        case nodes.Map(op="multiply"):
            a, b = sorted(aligned, key=lambda form: any(form.steps))
            return None if any(a.steps) else b.scaled(a.start)
    return None


def _of_values(values: Array) -> Affine | None:
    start = int(values.flat[0])
    steps = []
    for axis, size in enumerate(values.shape):
        differences = np.diff(values, axis=axis)
        steps.append(int(differences.flat[0]) if size > 1 else 0)
        if not (differences == steps[-1]).all():
            return None
    return Affine(start, tuple(steps))
