"""For each kind of node in a file, the checks of everything that `build` and the scheduler take on trust."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import ARRAY_OPS
from lazytensor.graph.control import Loop, Result, Rule, Ruled
from lazytensor.graph.dtypes import BOOL, INT64, Array, DType
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import NamedSize, Shape, Size
from lazytensor.serialize import vocabulary
from lazytensor.serialize.records import LARGEST_INTEGER, Record, Refused, check, item, typed, within

if TYPE_CHECKING:
    from lazytensor.serialize.reader import Reader


class Type(NamedTuple):
    shape: Shape
    dtype: DType


class Entry(NamedTuple):
    """A node as the file declares it. Its own fields are still in `record`."""

    reader: Reader
    record: Record
    operands: Sequence[Node]
    dtype: DType
    shape: Shape

    def exactly(self, count: int) -> Sequence[Node]:
        check(len(self.operands) == count, f"it takes {count} operands, not {len(self.operands)}")
        return self.operands

    def at_least(self, count: int) -> Sequence[Node]:
        check(len(self.operands) >= count, f"it takes at least {count} operands")
        return self.operands

    def axes(self, rank: int) -> list[int]:
        axes = self.record.items("axes", range(rank))
        check(len(set(axes)) == len(axes), "an axis is repeated")
        return axes

    def array(self) -> Array:
        self.exactly(0)
        return item(self.reader.arrays, self.record.any("array"), "array")

    def text(self, name: str) -> str:
        text = self.record.get(name, str)
        check(text.isprintable(), f"{name} holds control characters")
        return text

    def word(self, name: str, words: Sequence[str]) -> str:
        return self.record.choice(name, {word: word for word in words})


Typed: TypeAlias = Node | Type | Entry


def check_types(found: Sequence[Typed], wanted: Sequence[Typed], what: str) -> None:
    check(len(found) == len(wanted), f"{what} must number {len(wanted)}, not {len(found)}")
    for a, b in zip(found, wanted, strict=True):
        if a.shape != b.shape or a.dtype != b.dtype:
            raise Refused(f"{what}: {a.dtype}{list(a.shape)} stands for {b.dtype}{list(b.shape)}")


def check_shape(shape: Shape) -> Shape:
    check(len(shape) <= vocabulary.MAX_AXES, f"a shape has more than {vocabulary.MAX_AXES} axes")
    count = math.prod([size for size in shape if isinstance(size, int) and size])
    check(count <= vocabulary.MAX_ELEMENTS, "a shape has more elements than any memory")
    return shape


def _check_dtypes(operands: Sequence[Node], kinds: str = "biufc") -> None:
    dtype = operands[0].dtype
    check(all(x.dtype == dtype for x in operands), "its operands must have one dtype")
    if dtype.kind not in kinds:
        raise Refused(f"it does not take {dtype}")


def _input(entry: Entry) -> Node:
    entry.exactly(0)
    return build.placeholder(entry.shape, entry.dtype, entry.record.optional("name", str))


def _data(entry: Entry) -> Node:
    return build.data(entry.array(), entry.record.optional("name", str))


def _constant(entry: Entry) -> Node:
    array = entry.array()
    return nodes.Constant((), array.shape, array.dtype, array)


def _iota(entry: Entry) -> Node:
    entry.exactly(0)
    check(len(entry.shape) == 1 and entry.dtype != BOOL, "it must be a vector of numbers")
    return build.iota(entry.shape[0], entry.dtype)


def _size(entry: Entry) -> Node:
    entry.exactly(0)
    return build.size_of(entry.reader.size(entry.record.get("name", str)))


def _cast(entry: Entry) -> Node:
    return build.cast(entry.exactly(1)[0], entry.dtype)


def _elementwise(entry: Entry) -> Node:
    name = entry.record.get("op", str)
    check(name in vocabulary.ELEMENTWISE, "the format has no such op")
    arity, kinds = vocabulary.ELEMENTWISE[name]
    operands = entry.exactly(arity)
    _check_dtypes(operands[name == "where" :], kinds)
    check(name != "where" or operands[0].dtype == BOOL, "its condition must be bool")
    check(name != "threefry" or operands[0].dtype.itemsize == 8, "it takes uint64")
    return build.apply(name, *operands)


def _custom(entry: Entry) -> Node:
    op, dtype = item(entry.reader.custom_ops, entry.record.any("op"), "op")
    operands = entry.exactly(len(op.operands))
    check(all(x.dtype == dtype for x in operands), "its operands must have the op's dtype")
    return build.apply(op.scalar, *operands)


def _reshape(entry: Entry) -> Node:
    return build.reshape(entry.exactly(1)[0], entry.shape)


def _broadcast(entry: Entry) -> Node:
    return build.broadcast(entry.exactly(1)[0], entry.shape)


def _permute(entry: Entry) -> Node:
    [x] = entry.exactly(1)
    return build.permute(x, entry.axes(len(x.shape)))


def _box(record: Record, whole: Shape, part: Shape) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The starts and steps that place `part` within `whole`."""
    starts, steps = record.get("starts", list), record.get("steps", list)
    check(len(whole) == len(part) == len(starts) == len(steps), "it needs a start and a step for each axis")
    places = []
    for room, size, start, step in zip(whole, part, starts, steps, strict=True):
        start, step = within(start, "a start"), within(step, "a step", start=-LARGEST_INTEGER)
        if isinstance(room, NamedSize) or isinstance(size, NamedSize):
            check((room, start, step) == (size, 0, 1), "it must keep all of an axis with a named size")
        elif size:
            check(step and start < room and 0 <= start + (size - 1) * step < room, "it is out of bounds")
        places.append((0, 1) if size == 0 else (start, 1 if size == 1 else step))
    return tuple([start for start, _ in places]), tuple([step for _, step in places])


def _slice(entry: Entry) -> Node:
    [x] = entry.exactly(1)
    starts, steps = _box(entry.record, x.shape, entry.shape)
    is_whole = entry.shape == x.shape and all(step == 1 for step in steps)
    return x if is_whole else nodes.Slice((x,), entry.shape, x.dtype, starts, steps)


def _update(entry: Entry) -> Node:
    base, value = entry.exactly(2)
    _check_dtypes([base, value])
    return build.update(base, value, *_box(entry.record, base.shape, value.shape))


def _concat(entry: Entry) -> Node:
    pieces = entry.at_least(1)
    _check_dtypes(pieces)
    return build.concat(pieces, entry.record.within("axis", len(pieces[0].shape)))


def _indexed_axis(record: Record, source: Node, indices: Sequence[Node]) -> int:
    rank = len(indices[0].shape)
    check(
        all(x.dtype == INT64 and len(x.shape) == rank for x in indices), "indices must be int64 of one rank"
    )
    return record.within("axis", min(rank, len(source.shape) - len(indices)) + 1)


def _gather(entry: Entry) -> Node:
    source, *indices = entry.at_least(2)
    return build.gather(source, indices, _indexed_axis(entry.record, source, indices))


def _scatter(entry: Entry) -> Node:
    base, updates, *indices = entry.at_least(3)
    axis = _indexed_axis(entry.record, base, indices)
    check_types([updates], [Type(build.gathered_shape(base.shape, indices, axis), base.dtype)], "its updates")
    name = entry.record.optional("op", str)
    if name is not None:
        check(name in vocabulary.FOLDS, "it cannot combine with this op")
        _check_dtypes([base], vocabulary.ELEMENTWISE[name].kinds)
    scatter = build.scatter(base, updates, indices, axis, name)
    if isinstance(scatter, nodes.Scatter) and scatter.distinct:
        return scatter
    distinct = entry.reader.prover.proves(base.shape, indices, axis)
    return build.scatter(base, updates, indices, axis, name, distinct=distinct)


def _fold(entry: Entry, names: Sequence[str] = vocabulary.FOLDS) -> tuple[str, Node]:
    name = entry.word("op", names)
    _check_dtypes(entry.exactly(1), vocabulary.ELEMENTWISE[name].kinds)
    return name, entry.operands[0]


def _reduce(entry: Entry) -> Node:
    name, x = _fold(entry)
    return build.reduce(name, x, entry.axes(len(x.shape)))


def _arg_reduce(entry: Entry) -> Node:
    name, x = _fold(entry, vocabulary.EXTREMES)
    return build.arg_reduce(name, x, entry.record.within("axis", len(x.shape)))


def _cumulative(entry: Entry) -> Node:
    name, x = _fold(entry)
    return build.cumulative(name, x, entry.record.within("axis", len(x.shape)))


def _matmul(entry: Entry) -> Node:
    a, b = entry.exactly(2)
    _check_dtypes([a, b])
    check(len(a.shape) == len(b.shape) >= 2, "its operands must have one rank, at least 2")
    absorbing = "absorbing" in entry.record and entry.record.get("absorbing", bool)
    check(not absorbing or a.dtype.kind in "fc", "only a product of floats can be absorbing")
    return build.matmul(a, b, absorbing)


def _call(entry: Entry) -> Node:
    name = entry.word("function", list(vocabulary.FUNCTIONS))
    function, (kinds, types) = ARRAY_OPS[name], vocabulary.FUNCTIONS[name]
    operands, given = entry.exactly(len(function.ranks)), entry.record.get("options", dict)
    check(given.keys() == types.keys(), f"its options must be {list(types)}")
    options: dict[str, Any] = {option: typed(given[option], kind, option) for option, kind in types.items()}
    batches = [x.shape[: len(x.shape) - rank] for x, rank in zip(operands, function.ranks, strict=True)]
    has_cores = all(len(x.shape) >= rank for x, rank in zip(operands, function.ranks, strict=True))
    check(has_cores and len(set(batches)) == 1, "its operands must have the same leading axes")
    _check_dtypes(operands if name == "searchsorted" else operands[:1], kinds)
    if name == "true_positions":  # which leaves the rest of its result unwritten if there are too few
        check(_holds_at(operands[0], options["count"]), "count must be that of its mask")
    return build.call(function, *operands, **options)


def _holds_at(mask: Node, count: int) -> bool:
    if not isinstance(mask, nodes.Constant | nodes.Input) or mask.value is None:
        return False
    # An empty array may claim any number of rows, for which a sum would take memory.
    return bool((mask.value.sum(-1) == count).all()) if mask.value.size else count == 0


def _require(entry: Entry) -> Node:
    x, holds = entry.exactly(2)
    _check_dtypes([holds], "b")
    build.broadcast(holds, x.shape)
    return build.require(x, holds, entry.record.choice("error", vocabulary.ERRORS), entry.text("message"))


def _loop(entry: Entry) -> Node:
    record, (count, *rest) = entry.record, entry.at_least(1)
    carried = record.within("carries", len(rest) + 1)
    end = carried + record.within("sequences", len(rest) - carried + 1)
    carries, sequences, invariants = rest[:carried], rest[carried:end], rest[end:]
    length = None if (bound := record.any("length")) is None else entry.reader.size(bound)
    reverse, stops, checkpoint = (record.get(name, bool) for name in ("reverse", "stops", "checkpoint"))
    body, step = entry.reader.graph(record.any("body")), Type((), INT64)

    check_types([count], [step], "its count")
    check(all(x.shape[:1] == (length,) for x in sequences), "each sequence must have `length` rows")
    rows = [Type(x.shape[1:], x.dtype) for x in sequences]
    check_types(body.inputs, [step, *carries, *rows, *invariants], "its body's inputs")
    check_types(body.outputs[:carried], carries, "its body's carries")
    if stops:
        check(not reverse, "it cannot both stop early and run in reverse")
        check_types(carries[:1], [Type((), BOOL)], "the carries that stop it")
    check(length is not None or len(body.outputs) == carried, "it needs a length to stack rows")
    if length is not None:
        count = _clamped(count, length)
        for row in body.outputs[carried:]:
            check_shape((length, *row.shape))
    label, operands = entry.word("label", vocabulary.LOOP_LABELS), (count, carries, sequences, invariants)
    return build.loop(
        label, body, *operands, length=length, reverse=reverse, stops=stops, checkpoint=checkpoint
    )


def _clamped(count: Node, length: Size) -> Node:
    """The count as the scheduler needs it: surely from 0 to `length`."""

    def equals(node: Node, size: Size) -> bool:
        if isinstance(node, nodes.Constant):
            return isinstance(size, int) and node.value.item() == size
        return isinstance(node, nodes.SizeOf) and node.size == size

    match count:
        case nodes.Constant() if isinstance(length, int):
            check(0 <= count.value.item() <= length, "its count exceeds its length")
            return count
        case nodes.SizeOf() if count.size == length:
            return count
        case Loop() if count.length == length:
            return count
        case nodes.Map(op="astype", operands=[x]) if x.dtype == BOOL and isinstance(length, int) and length:
            return count
        case nodes.Map(op="minimum", operands=[nodes.Map(op="maximum", operands=[_, low]), high]):
            if equals(low, 0) and equals(high, length):
                return count
    return build.apply("minimum", build.apply("maximum", count, build.size_of(0)), build.size_of(length))


def _loop_result(entry: Entry) -> Node:
    [loop] = entry.exactly(1)
    if not isinstance(loop, Loop):
        raise Refused("its operand must be a loop")
    position = entry.record.within("position", len(loop.body.outputs))
    output = loop.body.outputs[position]
    rows: Shape = () if position < loop.carries or loop.length is None else (loop.length,)
    return Result((loop,), rows + output.shape, output.dtype, position)


def _custom_vjp(entry: Entry) -> Node:
    rest, groups = entry.operands, []
    for name in ("values", "arguments", "captured"):
        count = entry.record.within(name, len(rest) + 1)
        groups.append(rest[:count])
        rest = rest[count:]
    values, arguments, captured = groups
    backward = None if (given := entry.record.any("backward")) is None else entry.reader.graph(given)
    if backward is not None:
        check_types(backward.inputs, [*values, *values, *arguments, *captured], "its rule's inputs")
        check_types(backward.outputs, arguments, "its rule's outputs")
    return build.rule(entry.text("name"), backward, values, arguments, captured, rest)


def _custom_vjp_result(entry: Entry) -> Node:
    [rule] = entry.exactly(1)
    if not isinstance(rule, Rule):
        raise Refused("its operand must be a custom_vjp")
    position = entry.record.within("position", rule.values)
    return Ruled((rule,), rule.operands[position].shape, rule.operands[position].dtype, position)


KINDS: dict[str, Callable[[Entry], Node]] = {
    "input": _input,
    "data": _data,
    "constant": _constant,
    "iota": _iota,
    "size": _size,
    "cast": _cast,
    "elementwise": _elementwise,
    "custom": _custom,
    "reshape": _reshape,
    "broadcast": _broadcast,
    "permute": _permute,
    "slice": _slice,
    "update": _update,
    "concat": _concat,
    "gather": _gather,
    "scatter": _scatter,
    "reduce": _reduce,
    "arg_reduce": _arg_reduce,
    "cumulative": _cumulative,
    "matmul": _matmul,
    "call": _call,
    "require": _require,
    "loop": _loop,
    "loop_result": _loop_result,
    "custom_vjp": _custom_vjp,
    "custom_vjp_result": _custom_vjp_result,
}
