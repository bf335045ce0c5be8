"""Node constructors: they infer shapes and raise NumPy's errors.

They promote nothing, and take axes as non-negative integers. A view or cast that would change
nothing returns its operand.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import nodes
from lazytensor.graph.array_ops import ArrayOp, Call, Option
from lazytensor.graph.control import Loop, Result, Rule, Ruled
from lazytensor.graph.dtypes import BOOL, FLOAT64, INT64, Array, DType, supported
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.scalar_ops import OPS, ScalarOp
from lazytensor.graph.shapes import NamedSize, Shape, Size, broadcast_shapes, mismatch, with_rank


def placeholder(shape: Shape, dtype: DType, name: str | None = None) -> nodes.Input:
    return nodes.Input((), shape, dtype, name, None)


def data(value: Array, name: str | None = None) -> nodes.Input:
    """A run-time input that holds `value` itself, not a copy."""
    return nodes.Input((), value.shape, supported(value.dtype), name, value)


def constant(value: Any, dtype: DType | None = None) -> nodes.Constant:
    """A private copy of `value`."""
    array = np.asarray(value, dtype)
    dtype = supported(array.dtype)
    array = np.array(array, dtype, order="C")
    array.flags.writeable = False
    return nodes.Constant((), array.shape, dtype, array)


def full(shape: Shape, value: Any, dtype: DType) -> Node:
    return broadcast(constant(value, dtype), shape)


def iota(size: Size, dtype: DType = INT64) -> Node:
    return nodes.Iota((), (size,), dtype)


def size_of(size: Size) -> Node:
    return nodes.SizeOf((), (), INT64, size) if isinstance(size, NamedSize) else constant(size, INT64)


def apply(op: ScalarOp | str, *operands: Node) -> Node:
    """An elementwise operation on operands that already have the dtypes that it computes in."""
    op = OPS[op] if isinstance(op, str) else op
    shape = broadcast_shapes(*[operand.shape for operand in operands])
    dtype = BOOL if op.predicate else operands[-1].dtype
    return nodes.Map(operands, shape, op.result(dtype) if op.result else dtype, op)


def cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype == dtype else nodes.Map((x,), x.shape, dtype, OPS["astype"])


def real(x: Node) -> Node:
    return apply("real", x) if x.dtype.kind == "c" else x


def imag(x: Node) -> Node:
    return apply("imag", x) if x.dtype.kind == "c" else full(x.shape, 0, x.dtype)


def conj(x: Node) -> Node:
    return apply("conj", x) if x.dtype.kind == "c" else x


def reshape(x: Node, shape: Shape) -> Node:
    if shape == x.shape:
        return x
    if _runs(shape) != _runs(x.shape):
        for size in (*x.shape, *shape):
            if isinstance(size, NamedSize):
                size._unknown()
        raise ValueError(f"{user_line()}: cannot reshape array of shape {x.shape} into shape {shape}")
    return nodes.Reshape((x,), shape, x.dtype)


def _runs(shape: Shape) -> list[Size]:
    """The named sizes, and the element counts between them: what a reshape must keep."""
    runs: list[Size] = []
    run: list[int] = []
    for size in shape:
        if isinstance(size, NamedSize):
            runs += [math.prod(run), size]
            run = []
        else:
            run.append(size)
    return [*runs, math.prod(run)]


def broadcast(x: Node, shape: Shape) -> Node:
    if shape == x.shape:
        return x
    padded = with_rank(x.shape, len(shape))
    if len(padded) > len(shape) or any(a != b and a != 1 for a, b in zip(padded, shape, strict=True)):
        raise mismatch(x.shape, shape)(
            f"{user_line()}: cannot broadcast an array of shape {x.shape} to shape {shape}"
        )
    return nodes.Broadcast((x,), shape, x.dtype)


def permute(x: Node, axes: Sequence[int]) -> Node:
    in_order = list(range(len(x.shape)))
    if list(axes) == in_order:
        return x
    if sorted(axes) != in_order:
        raise ValueError(f"{user_line()}: axes {tuple(axes)} don't match an array of shape {x.shape}")
    return nodes.Permute((x,), tuple(x.shape[axis] for axis in axes), x.dtype, tuple(axes))


def transposed(x: Node) -> Node:
    """With its last two axes swapped."""
    rank = len(x.shape)
    return permute(x, [*range(rank - 2), rank - 1, rank - 2])


def sliced(x: Node, slices: Sequence[slice]) -> Node:
    """`x[*slices]` with Python's clamping. Axes past the last slice stay whole."""
    shape, starts, steps = list(x.shape), [0] * len(x.shape), [1] * len(x.shape)
    for axis, cut in enumerate(slices):
        if cut.start in (None, 0) and cut.stop is None and cut.step in (None, 1):
            continue
        positions = range(int(x.shape[axis]))[cut]
        shape[axis] = len(positions)
        starts[axis] = positions.start if positions else 0
        steps[axis] = positions.step if len(positions) > 1 else 1
    if tuple(shape) == x.shape and all(step == 1 for step in steps):
        return x
    return nodes.Slice((x,), tuple(shape), x.dtype, tuple(starts), tuple(steps))


def slice_axis(x: Node, axis: int, cut: slice) -> Node:
    return sliced(x, [*[slice(None)] * axis, cut])


def update(base: Node, value: Node, starts: Sequence[int], steps: Sequence[int]) -> Node:
    """`base` with `value`, of the same rank and dtype, at `start + i * step` along each axis."""
    if 0 in value.shape:
        return base
    steps = [1 if size == 1 else step for size, step in zip(value.shape, steps, strict=True)]
    if value.shape == base.shape and all(step == 1 for step in steps):
        return value
    return nodes.Update((base, value), base.shape, base.dtype, tuple(starts), tuple(steps))


def updated_part(x: Node, like: nodes.Update) -> Node:
    """The elements of `x` at the places that `like` writes."""
    return nodes.Slice((x,), like.operands[1].shape, x.dtype, like.starts, like.steps)


def concat(pieces: Sequence[Node], axis: int) -> Node:
    first = pieces[0]
    others = resized(first.shape, axis, 0)
    for position, piece in enumerate(pieces):
        if len(piece.shape) != len(others) or resized(piece.shape, axis, 0) != others:
            raise mismatch(first.shape, piece.shape)(
                f"{user_line()}: arrays must match except along axis {axis}, but the array at "
                f"index 0 has shape "
                f"{first.shape} and the array at index {position} has shape {piece.shape}"
            )
    filled = tuple(piece for piece in pieces if piece.shape[axis] != 0) or (first,)
    if len(filled) == 1:
        return filled[0]
    length = sum(int(piece.shape[axis]) for piece in filled)
    return nodes.Concat(filled, resized(first.shape, axis, length), first.dtype, axis)


def pad(x: Node, axis: int, before: int, after: int, value: Any = 0) -> Node:
    left, right = (full(resized(x.shape, axis, size), value, x.dtype) for size in (before, after))
    return concat([left, x, right], axis)


def resized(shape: Shape, axis: int, size: Size) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def gathered_shape(source: Shape, indices: Sequence[Node], axis: int) -> Shape:
    batch = source[:axis] + (1,) * (len(indices[0].shape) - axis)
    return broadcast_shapes(batch, *[index.shape for index in indices]) + source[axis + len(indices) :]


def gather(source: Node, indices: Sequence[Node], axis: int = 0) -> Node:
    shape = gathered_shape(source.shape, indices, axis)
    return nodes.Gather((source, *indices), shape, source.dtype, axis)


def scatter(
    base: Node,
    updates: Node,
    indices: Sequence[Node],
    axis: int = 0,
    combine: str | None = None,
    *,
    distinct: bool = False,
) -> Node:
    operands = (base, broadcast(updates, gathered_shape(base.shape, indices, axis)), *indices)
    # One index for each position along the batch axes cannot meet another.
    is_single = all(size == 1 for index in indices for size in index.shape[axis:])
    distinct = distinct or (is_single and operands[1].shape[:axis] == base.shape[:axis])
    return nodes.Scatter(operands, base.shape, base.dtype, axis, OPS[combine] if combine else None, distinct)


def reduce(combine: ScalarOp | str, x: Node, axes: Sequence[int]) -> Node:
    combine = OPS[combine] if isinstance(combine, str) else combine
    if combine.name in ("maximum", "minimum") and any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(
            f"{user_line()}: zero-size array to reduction operation {combine.name} which has no identity"
        )
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return nodes.Reduce((x,), shape, x.dtype, combine, tuple(sorted(axes)))


def arg_reduce(combine: str, x: Node, axis: int) -> Node:
    if x.shape[axis] == 0:
        raise ValueError(f"{user_line()}: attempt to get arg{OPS[combine].reduction} of an empty sequence")
    return nodes.ArgReduce((x,), resized(x.shape, axis, 1), INT64, OPS[combine], axis)


def cumulative(combine: str, x: Node, axis: int) -> Node:
    return nodes.Cumulative((x,), x.shape, x.dtype, OPS[combine], axis)


def matmul(a: Node, b: Node, absorbing: bool = False) -> Node:
    """The product of two stacks of matrices. Their ranks may differ, but are at least 2."""
    if a.shape[-1] != b.shape[-2]:
        raise mismatch(a.shape, b.shape)(
            f"{user_line()}: matmul: shapes {a.shape} and {b.shape} differ in the contracted size"
        )
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    operands = tuple(reshape(x, with_rank(x.shape, len(batch) + 2)) for x in (a, b))
    return nodes.Matmul(operands, (*batch, a.shape[-2], b.shape[-1]), a.dtype, absorbing)


def call(function: ArrayOp, *operands: Node, **options: Option) -> Node:
    """`function` of operands whose leading axes broadcast."""
    cores = function.cores(operands)
    batch = broadcast_shapes(
        *[x.shape[: len(x.shape) - rank] for x, rank in zip(operands, function.ranks, strict=True)]
    )
    shape, dtype = function.result(*cores, **options)
    operands = tuple([broadcast(x, batch + core.shape) for x, core in zip(operands, cores, strict=True)])
    return Call(operands, batch + shape, dtype, function, tuple(sorted(options.items())))


def require(x: Node, holds: Node, error: type[Exception], message: str) -> Node:
    return nodes.Require((x, holds), x.shape, x.dtype, error, message)


def loop(
    kind: str,
    body: Graph,
    count: Node,
    carries: Sequence[Node],
    sequences: Sequence[Node] = (),
    invariants: Sequence[Node] = (),
    *,
    length: Size | None,
    reverse: bool = False,
    stops: bool = False,
    checkpoint: bool = False,
) -> Loop:
    operands = (count, *carries, *sequences, *invariants)
    traits = (length, reverse, stops, checkpoint, kind)
    return Loop(operands, (), INT64, body, len(carries), len(sequences), *traits)


def results(loop: Loop) -> list[Node]:
    """The last value of each carry, and then each stack."""
    rows: Shape = () if loop.length is None else (loop.length,)
    return [
        Result(
            (loop,), output.shape if position < loop.carries else rows + output.shape, output.dtype, position
        )
        for position, output in enumerate(loop.body.outputs)
    ]


def rule(
    name: str,
    backward: Graph | None,
    values: Sequence[Node],
    arguments: Sequence[Node],
    captured: Sequence[Node],
    closed_over: Sequence[Node],
) -> Rule:
    # As a float, it lies on the paths that gradients follow.
    operands = (*values, *arguments, *captured, *closed_over)
    return Rule(operands, (), FLOAT64, backward, len(values), len(arguments), len(captured), name)


def ruled(rule: Rule) -> list[Node]:
    values = rule.split(rule.operands)[0]
    return [Ruled((rule,), value.shape, value.dtype, position) for position, value in enumerate(values)]
