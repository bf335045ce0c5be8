"""Reductions that are quicker in two steps: within blocks of a long last axis, and then among the blocks."""

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL, INT64, supported
from lazytensor.graph.nodes import ArgReduce, Map, Node, Reduce, View
from lazytensor.graph.scalar_ops import OPS
from lazytensor.graph.shapes import known

BLOCK_BYTES = 4096
MIN_BLOCKS = 32
MIN_COUNTED, MAX_COUNTED = 512, 2**16 - 1  # in 16 bits
MAX_MASK_NODES = 16


def _cut(x: Node, block: int) -> list[Node]:
    """`x` with its last axis as whole blocks, and what is left as one block, if anything is."""
    *batch, length = x.shape
    count, rest = divmod(int(length), block)
    parts = [(slice(count * block), (count, block)), (slice(count * block, None), (1, rest))]
    return [
        build.reshape(build.slice_axis(x, len(batch), cut), (*batch, *shape))
        for cut, shape in parts
        if shape[1]
    ]


def _of_blocks(combine: str, x: Node, block: int) -> Node:
    axis = len(x.shape) - 1
    parts = [build.reduce(combine, part, [axis + 1]) for part in _cut(x, block)]
    return build.concat([build.reshape(part, part.shape[:-1]) for part in parts], axis)


def first_extreme(node: ArgReduce) -> Node:
    """A long row is read once, for the extreme of each block. Only the best block is then searched."""
    [x], axis, combine = node.operands, node.axis, node.combine.name
    length, block = int(x.shape[axis]), BLOCK_BYTES // x.dtype.itemsize
    if axis < len(x.shape) - 1 or x.lengths or length < MIN_BLOCKS * block:
        return _first_extreme(combine, x, axis)
    best = _first_extreme(combine, _of_blocks(combine, x, block), axis)
    start = build.apply("multiply", best, build.constant(block, INT64))
    start = build.apply("minimum", start, build.constant(length - block, INT64))
    inside = build.gather(x, [build.apply("add", start, build.iota(block))], axis)
    return build.apply("add", start, _first_extreme(combine, inside, axis))


def _first_extreme(combine: str, x: Node, axis: int) -> Node:
    """The least position that holds the extreme: two plain reductions, which both vectorise."""
    [size] = known([x.shape[axis]])
    kept = build.resized(x.shape, axis, 1)
    dtype = supported(f"int{16 if size < 2**15 and x.dtype.itemsize <= 2 else 32 if size < 2**31 else 64}")
    positions = build.reshape(build.iota(size, dtype), build.resized((1,) * len(x.shape), axis, size))
    last = build.constant(np.iinfo(dtype).max, dtype)
    if x.dtype == BOOL:  # its extreme is known, unless there is none
        found = x if combine == "maximum" else build.apply("logical_not", x)
    else:
        found = build.apply("equal", x, Reduce((x,), kept, x.dtype, OPS[combine], (axis,)))
    if x.dtype.kind == "f":
        found = build.apply("logical_or", found, build.apply("isnan", x))
    first = build.reduce("minimum", build.apply("where", found, positions, last), [axis])
    if x.dtype == BOOL:
        first = build.apply("where", build.apply("equal", first, last), build.constant(0, dtype), first)
    return build.cast(first, INT64)


def narrow_count(node: Reduce) -> Node:
    """A count of bools adds them in 16 bits first, which fills a vector with four times as many."""
    [terms] = node.operands
    if not (node.combine.name == "add" and node.dtype.kind in "iu" and node.dtype.itemsize > 2):
        return node
    if terms.op != "astype" or (mask := terms.operands[0]).dtype != BOOL or not _is_of_bytes(mask):
        return node
    last = len(mask.shape) - 1
    if last not in node.axes or mask.lengths or (length := int(mask.shape[last])) < MIN_COUNTED:
        return node
    ones = build.cast(mask, supported("uint16"))
    counts = build.reduce("add", ones, [last]) if length <= MAX_COUNTED else _of_blocks("add", ones, 2**14)
    return build.reduce("add", build.cast(counts, node.dtype), node.axes)


def _is_of_bytes(mask: Node) -> bool:
    """Whether no wider number is computed on the way to it."""
    nearby = [mask]
    for node in nearby:
        if node.dtype.itemsize > 1 or len(nearby) > MAX_MASK_NODES:
            return False
        nearby += node.operands if isinstance(node, Map | View) else ()
    return True
