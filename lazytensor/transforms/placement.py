"""The transpose of slicing: put pieces back where they were cut, among zeros.

Pieces that do not overlap share one Concat, so n slices of an array cost its size once, not n times.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from operator import itemgetter

from lazytensor.graph import build
from lazytensor.graph.nodes import Node, Slice
from lazytensor.graph.shapes import Shape, SymbolicSize


def added(parts: Sequence[Node]) -> Node:
    return reduce(partial(build.apply, "add"), parts)


def unsliced(pieces: Sequence[tuple[Slice, Node]], source: Node) -> Node:
    """The sum of the pieces, each in the place that its Slice reads from `source`."""
    filled = [(cut, piece) for cut, piece in pieces if 0 not in cut.shape]
    return _place(filled, source.shape, 0) if filled else build.full(source.shape, 0, source.dtype)


def _place(pieces: Sequence[tuple[Slice, Node]], shape: Shape, axis: int) -> Node:
    """Join pieces that were cut alike before `axis`, restoring the sizes from `axis` on."""
    if axis == len(shape):
        return added([piece for _, piece in pieces])
    size = shape[axis]
    if isinstance(size, SymbolicSize):
        return _place(pieces, shape, axis + 1)  # a named axis is never cut
    alike: defaultdict[range, list[tuple[Slice, Node]]] = defaultdict(list)
    for cut, piece in pieces:
        start, step = cut.starts[axis], cut.steps[axis]
        alike[range(start, start + int(cut.shape[axis]) * step, step)].append((cut, piece))

    by_step: defaultdict[int, list[tuple[int, Node]]] = defaultdict(list)
    for positions, group in alike.items():
        block = _place(group, shape, axis + 1)
        if positions.step < 0:
            positions, block = positions[::-1], build.slice_axis(block, axis, slice(None, None, -1))
        by_step[positions.step].append((positions.start, block))
    return added([_interleave(blocks, axis, size, step) for step, blocks in by_step.items()])


def _interleave(blocks: Sequence[tuple[int, Node]], axis: int, size: int, step: int) -> Node:
    """Place blocks with a stride. Seen as rows of `step` elements, each is a run in one column."""
    if step == 1:
        return _lay_out(blocks, axis, size)
    rows = -(-size // step)
    before, after = blocks[0][1].shape[:axis], blocks[0][1].shape[axis + 1 :]
    runs: defaultdict[int, list[tuple[int, Node]]] = defaultdict(list)
    for start, block in blocks:
        runs[start % step].append((start // step, block))
    columns = [
        (column, build.reshape(_lay_out(run, axis, rows), (*before, rows, 1, *after)))
        for column, run in runs.items()
    ]
    flat = build.reshape(_lay_out(columns, axis + 1, step), (*before, rows * step, *after))
    return build.slice_axis(flat, axis, slice(size))


def _lay_out(blocks: Sequence[tuple[int, Node]], axis: int, size: int) -> Node:
    """Place contiguous blocks at their starts, in as few layers as their overlaps allow."""
    first = blocks[0][1]

    def gap(length: int) -> list[Node]:
        return [build.full(build.resized(first.shape, axis, length), 0, first.dtype)] if length else []

    layers: list[tuple[int, int, list[Node]]] = []  # a heap of (where it ends, its number, its pieces)
    for start, block in sorted(blocks, key=itemgetter(0)):
        fits = layers and layers[0][0] <= start
        end, number, pieces = heapq.heappop(layers) if fits else (0, len(layers), [])
        pieces += [*gap(start - end), block]
        heapq.heappush(layers, (start + int(block.shape[axis]), number, pieces))
    return added([build.concat([*pieces, *gap(size - end)], axis) for end, _, pieces in layers])
