"""Node constructors: they infer shapes and raise NumPy's errors.

They promote nothing, and take axes as non-negative integers. A view or cast that would change
nothing returns its operand.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import nodes, ranges
from lazytensor.graph.array_ops import ArrayOp, Call, Option
from lazytensor.graph.control import Loop, Result, Rule, Ruled
from lazytensor.graph.dtypes import BOOL, FLOAT64, INT64, Array, DType, supported
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.scalar_ops import OPS, ScalarOp
from lazytensor.graph.shapes import (
    ANY_LENGTH,
    NamedSize,
    RunTimeSize,
    Shape,
    Size,
    broadcast_shapes,
    is_static,
    may_agree,
    mismatch,
    with_rank,
)

Checks: TypeAlias = bool | tuple[bool, ...]  # for all indices, or for each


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


size_of, run_time_size = nodes.size_of, nodes.run_time_size


def agreeing(x: Node, shape: Shape, broadcasts: bool = True, error: type[Exception] = ValueError) -> Node:
    """`x` with the sizes at the end of `shape`, where only a run can tell if they are its own. It checks."""
    for axis, (own, wanted) in enumerate(zip(x.shape, shape[len(shape) - len(x.shape) :], strict=False)):
        if own == wanted or (own == 1 and broadcasts) or not may_agree(own, wanted):
            continue
        positions = iota(wanted)
        holds = apply("equal", size_of(own), size_of(wanted))
        if broadcasts and _may_broadcast(own):
            positions = full((wanted,), 0, INT64)
            holds = apply("logical_or", holds, apply("equal", size_of(own), size_of(1)))
        message = "arrays whose lengths depend on data must have the same length, but these do not"
        index = apply("add", positions, require(size_of(0), holds, error, message))
        index = reshape(index, (1,) * axis + (wanted,))
        x = nodes.Gather((x, index), resized(x.shape, axis, wanted), x.dtype, axis, (False,))
    return x


def with_sizes(x: Node, shape: Shape) -> Node:
    """As `agreeing`, where nothing may broadcast."""
    return x if x.shape == shape else agreeing(x, shape, broadcasts=False)


def _may_broadcast(size: Size) -> bool:
    """Whether it is 0 or 1, as that of `x[i : i + 1]` is."""
    return isinstance(size, RunTimeSize) and ranges.interval(size.length)[1] <= 1


def _common_shape(*shapes: Shape) -> Shape:
    return broadcast_shapes(*sorted(shapes, key=lambda shape: any(map(_may_broadcast, shape))))


def apply(op: ScalarOp | str, *operands: Node) -> Node:
    """An elementwise operation on operands that already have the dtypes that it computes in."""
    op = OPS[op] if isinstance(op, str) else op
    shape = broadcast_shapes(*[operand.shape for operand in operands])
    for operand in operands:
        if operand.lengths and operand.shape != shape:
            shape = _common_shape(*[operand.shape for operand in operands])
            operands = tuple([agreeing(operand, shape) for operand in operands])
            break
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
        if RunTimeSize in map(type, (*x.shape, *shape)):
            return _regrouped(x, shape)
        for size in (*x.shape, *shape):
            if isinstance(size, NamedSize):
                size._unknown()
        raise ValueError(f"{user_line()}: cannot reshape array of shape {x.shape} into shape {shape}")
    return nodes.Reshape((x,), shape, x.dtype)


def element_total(shape: Shape) -> Node:
    """How many elements a shape has, as an int64 scalar."""
    factors = [size_of(size) for size in shape if type(size) is not int]
    if (fixed := math.prod([size for size in shape if type(size) is int])) != 1 or not factors:
        factors.append(size_of(fixed))
    return functools.reduce(functools.partial(apply, "multiply"), factors)


def flat_positions(shape: Shape, start: Node) -> Node:
    """Each element's position in C order, counted from `start`."""
    for axis, size in enumerate(shape):
        along = reshape(iota(size), (size,) + (1,) * (len(shape) - axis - 1))
        if after := [size for size in shape[axis + 1 :] if size != 1]:
            along = apply("multiply", along, element_total(tuple(after)))
        start = apply("add", start, along)
    return start


def _regrouped(x: Node, shape: Shape) -> Node:
    """A reshape that splits or joins run-time sizes. They need not lie densely, so it is a gather."""
    same = apply("equal", element_total(x.shape), element_total(shape))
    rest = flat_positions(shape, require(size_of(0), same, ValueError, "cannot reshape: the sizes differ"))
    x, indices = reshape(x, x.shape or (1,)), []
    for size in x.shape[:0:-1]:
        indices.append(apply("remainder", rest, size_of(size)))
        rest = apply("floor_divide", rest, size_of(size))
    return gather(x, [rest, *indices[::-1]], checked=False)


def _runs(shape: Shape) -> list[Size]:
    """The symbolic sizes, and the element counts between them: what a reshape must keep."""
    runs: list[Size] = []
    run: list[int] = []
    for size in shape:
        if type(size) is not int:
            runs += [math.prod(run), size]
            run = []
        else:
            run.append(size)
    return [*runs, math.prod(run)]


def broadcast(x: Node, shape: Shape) -> Node:
    if shape == x.shape:
        return x
    if (x.lengths or not is_static(shape)) and len(x.shape) <= len(shape):
        x = agreeing(x, shape)
        if x.shape == shape:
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


def resize(x: Node, shape: Shape, zeroed: bool = True) -> Node:
    return x if shape == x.shape else nodes.Resize((x,), shape, x.dtype, zeroed)


def extended(x: Node, more: Node, axis: int = 0) -> Node:
    """`x` and then `more`, with a run-time size along `axis`. Unless needed again, `x` stays in place."""
    start, count = size_of(x.shape[axis]), more.shape[axis]
    base = resize(x, resized(x.shape, axis, RunTimeSize(apply("add", start, size_of(count)))), zeroed=False)
    index = reshape(apply("add", start, iota(count)), (1,) * axis + (count,))
    return scatter(base, more, [index], axis, distinct=True, checked=False)


def appended(stack: Node, row: Node) -> Node:
    """`stack` with one more row."""
    start = size_of(stack.shape[0])
    base = resize(stack, (RunTimeSize(apply("add", start, size_of(1))), *stack.shape[1:]), zeroed=False)
    return scatter(base, row, [start], distinct=True, checked=False)


def nonzero(mask: Node) -> Node:
    """The positions at which a vector of bools holds."""
    count = reshape(reduce("add", cast(mask, INT64), [0]), ())
    return nodes.Nonzero((mask,), (RunTimeSize(count),), INT64)


def concat(pieces: Sequence[Node], axis: int) -> Node:
    first = pieces[0]
    if any(piece.lengths for piece in pieces) and all(len(x.shape) == len(first.shape) for x in pieces):
        pieces = [with_sizes(piece, resized(first.shape, axis, piece.shape[axis])) for piece in pieces]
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
    if any(isinstance(piece.shape[axis], RunTimeSize) for piece in filled):
        return functools.reduce(functools.partial(extended, axis=axis), filled)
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


def _agreeing_indices(source: Node, indices: Sequence[Node], axis: int) -> Sequence[Node]:
    if not any(x.lengths for x in (source, *indices)):
        return indices
    common = _common_shape(*[index.shape for index in indices])
    batch = [common[n] if size == 1 else size for n, size in enumerate(source.shape[:axis])]
    return [agreeing(index, (*batch, *common[axis:])) for index in indices]


def _each(checked: Checks, indices: Sequence[Node]) -> tuple[bool, ...]:
    return (checked,) * len(indices) if isinstance(checked, bool) else checked


def gather(source: Node, indices: Sequence[Node], axis: int = 0, checked: Checks = True) -> Node:
    indices = _agreeing_indices(source, indices, axis)
    shape = gathered_shape(source.shape, indices, axis)
    return nodes.Gather((source, *indices), shape, source.dtype, axis, _each(checked, indices))


def gather_like(source: Node, like: nodes.Gather | nodes.Scatter) -> Node:
    """The elements of `source` at the places where `like` reads or writes an array of that shape."""
    return gather(source, like.operands[-len(like.checked) :], like.axis, like.checked)


def scatter_like(base: Node, updates: Node, like: nodes.Gather | nodes.Scatter, combine: str | None) -> Node:
    indices = like.operands[-len(like.checked) :]
    distinct = isinstance(like, nodes.Scatter) and like.distinct
    return scatter(base, updates, indices, like.axis, combine, distinct=distinct, checked=like.checked)


def scatter(
    base: Node,
    updates: Node,
    indices: Sequence[Node],
    axis: int = 0,
    combine: str | None = None,
    *,
    distinct: bool = False,
    checked: Checks = True,
) -> Node:
    indices = _agreeing_indices(base, indices, axis)
    operands = (base, broadcast(updates, gathered_shape(base.shape, indices, axis)), *indices)
    # One index for each position along the batch axes cannot meet another.
    is_single = all(size == 1 for index in indices for size in index.shape[axis:])
    distinct = distinct or (is_single and operands[1].shape[:axis] == base.shape[:axis])
    return nodes.Scatter(
        operands,
        base.shape,
        base.dtype,
        axis,
        OPS[combine] if combine else None,
        distinct,
        _each(checked, indices),
    )


def reduce(combine: ScalarOp | str, x: Node, axes: Sequence[int], may_be_empty: bool = False) -> Node:
    """With `may_be_empty`, the extreme of a run-time size of 0 is the identity, and no error."""
    combine = OPS[combine] if isinstance(combine, str) else combine
    if combine.name in ("maximum", "minimum") and any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(
            f"{user_line()}: zero-size array to reduction operation {combine.name} which has no identity"
        )
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    found = nodes.Reduce((x,), shape, x.dtype, combine, tuple(sorted(axes)))
    if may_be_empty or not x.lengths or combine.name not in ("maximum", "minimum"):
        return found
    return _not_empty(
        found, axes, f"zero-size array to reduction operation {combine.name} which has no identity"
    )


def _not_empty(x: Node, axes: Sequence[int], message: str) -> Node:
    """The reduction `x`, which raises if its operand has no elements along one of these axes."""
    for size in [x.operands[0].shape[axis] for axis in axes]:
        if isinstance(size, RunTimeSize):
            x = require(x, apply("greater", size.length, size_of(0)), ValueError, message)
    return x


def arg_reduce(combine: str, x: Node, axis: int) -> Node:
    if x.shape[axis] == 0:
        raise ValueError(f"{user_line()}: attempt to get arg{OPS[combine].reduction} of an empty sequence")
    found = nodes.ArgReduce((x,), resized(x.shape, axis, 1), INT64, OPS[combine], axis)
    return _not_empty(found, [axis], f"attempt to get arg{OPS[combine].reduction} of an empty sequence")


def cumulative(combine: str, x: Node, axis: int) -> Node:
    return nodes.Cumulative((x,), x.shape, x.dtype, OPS[combine], axis)


def matmul(a: Node, b: Node, absorbing: bool = False) -> Node:
    """The product of two stacks of matrices. Their ranks may differ, but are at least 2."""
    if (a.lengths or b.lengths) and may_agree(a.shape[-1], b.shape[-2]):
        *common, depth = broadcast_shapes((*a.shape[:-2], a.shape[-1]), b.shape[:-1])
        a, b = with_sizes(a, (*a.shape[:-1], depth)), with_sizes(b, (*b.shape[:-2], depth, b.shape[-1]))
        a, b = agreeing(a, (*common, *a.shape[-2:])), agreeing(b, (*common, *b.shape[-2:]))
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
    return nodes.Require(
        (x, agreeing(holds, x.shape) if holds.lengths else holds), x.shape, x.dtype, error, message
    )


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
    rows: Size = ANY_LENGTH if loop.length is None else loop.length
    shapes = [x.shape for x in loop.split(loop.body.inputs)[1]]
    shapes += [(rows, *output.shape) for output in loop.body.outputs[loop.carries :]]
    return [
        Result((loop,), opened(shape), output.dtype, position)
        for position, (shape, output) in enumerate(zip(shapes, loop.body.outputs, strict=True))
    ]


def opened(shape: Shape) -> Shape:
    """The shape with any length in place of each run-time size."""
    return tuple([ANY_LENGTH if isinstance(size, RunTimeSize) else size for size in shape])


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
