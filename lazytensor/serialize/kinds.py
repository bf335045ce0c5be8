"""For each kind of node in a file, the checks of everything that `build` and the scheduler take on trust."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import ARRAY_OPS
from lazytensor.graph.control import Loop, Result, Rule, Ruled
from lazytensor.graph.dtypes import BOOL, INT64, Array, DType
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import ANY_LENGTH, RunTimeSize, Shape, Size, SymbolicSize, may_agree
from lazytensor.serialize import opcodes
from lazytensor.serialize.records import LARGEST_INTEGER, Record, Refused, check, item, typed, within
from lazytensor.serialize.tables import Tables, check_shape, counted_mask


class Type(NamedTuple):
    shape: Shape
    dtype: DType


class Declaration(NamedTuple):
    """A node as the file declares it. Its own fields are still in `record`."""

    tables: Tables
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
        return item(self.tables.arrays, self.record.any("array"), "array")

    def text(self, name: str) -> str:
        text = self.record.get(name, str)
        check(text.isprintable(), f"{name} holds control characters")
        return text


Typed: TypeAlias = Node | Type | Declaration


def _takes(parameter: Size, given: Size) -> bool:
    return isinstance(parameter, RunTimeSize) or parameter == given


def check_types(
    found: Sequence[Typed],
    wanted: Sequence[Typed],
    what: str,
    agree: Callable[[Size, Size], bool] = operator.eq,
) -> None:
    check(len(found) == len(wanted), f"{what} must number {len(wanted)}, not {len(found)}")
    for a, b in zip(found, wanted, strict=True):
        if len(a.shape) != len(b.shape) or not all(map(agree, a.shape, b.shape)) or a.dtype != b.dtype:
            raise Refused(f"{what}: {a.dtype}{list(a.shape)} stands for {b.dtype}{list(b.shape)}")


def _check_dtypes(operands: Sequence[Node], kinds: str = "biufc") -> None:
    dtype = operands[0].dtype
    check(all(x.dtype == dtype for x in operands), "its operands must have one dtype")
    if dtype.kind not in kinds:
        raise Refused(f"it does not take {dtype}")


def _input(declared: Declaration) -> Node:
    declared.exactly(0)
    return build.placeholder(
        build.opened(declared.shape), declared.dtype, declared.record.optional("name", str)
    )


def _data(declared: Declaration) -> Node:
    return build.data(declared.array(), declared.record.optional("name", str))


def _constant(declared: Declaration) -> Node:
    array = declared.array()
    return nodes.Constant((), array.shape, array.dtype, array)


def _iota(declared: Declaration) -> Node:
    declared.exactly(0)
    check(len(declared.shape) == 1 and declared.dtype != BOOL, "it must be a vector of numbers")
    return build.iota(declared.shape[0], declared.dtype)


def _size(declared: Declaration) -> Node:
    declared.exactly(0)
    return build.size_of(declared.tables.size(declared.record.get("name", str)))


def _length(declared: Declaration) -> Node:
    [x] = declared.exactly(1)
    return build.size_of(x.shape[declared.record.within("axis", len(x.shape))])


def _resize(declared: Declaration) -> Node:
    [x] = declared.exactly(1)
    check(len(x.shape) == len(declared.shape), "it must keep its operand's axes")
    return build.resize(x, declared.shape, not declared.tables.pickled or declared.record.get("zeroed", bool))


def _nonzero(declared: Declaration) -> Node:
    [mask] = declared.exactly(1)
    check(mask.dtype == BOOL and len(mask.shape) == 1, "it takes a vector of bools")
    match declared.shape:
        case [RunTimeSize(length=length)] if counted_mask(length) is mask:
            return nodes.Nonzero((mask,), declared.shape, INT64)
    return build.nonzero(mask)


def _cast(declared: Declaration) -> Node:
    return build.cast(declared.exactly(1)[0], declared.dtype)


def _elementwise(declared: Declaration) -> Node:
    name = declared.record.get("op", str)
    check(name in opcodes.ELEMENTWISE, "the format has no such op")
    arity, kinds = opcodes.ELEMENTWISE[name]
    operands = declared.exactly(arity)
    _check_dtypes(operands[name == "where" :], kinds)
    check(name != "where" or operands[0].dtype == BOOL, "its condition must be bool")
    check(name != "threefry" or operands[0].dtype.itemsize == 8, "it takes uint64")
    return build.apply(name, *operands)


def _custom(declared: Declaration) -> Node:
    op, dtype = item(declared.tables.custom_ops, declared.record.any("op"), "op")
    operands = declared.exactly(len(op.operands))
    check(all(x.dtype == dtype for x in operands), "its operands must have the op's dtype")
    return build.apply(op.scalar, *operands)


def _reshape(declared: Declaration) -> Node:
    [x] = declared.exactly(1)
    if declared.tables.pickled:  # Dask's named sizes may be multiples of one another
        return x if x.shape == declared.shape else nodes.Reshape((x,), declared.shape, x.dtype)
    return build.reshape(x, declared.shape)


def _broadcast(declared: Declaration) -> Node:
    return build.broadcast(declared.exactly(1)[0], declared.shape)


def _permute(declared: Declaration) -> Node:
    [x] = declared.exactly(1)
    return build.permute(x, declared.axes(len(x.shape)))


def _box(record: Record, whole: Shape, part: Shape) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The starts and steps that place `part` within `whole`."""
    starts, steps = record.get("starts", list), record.get("steps", list)
    check(len(whole) == len(part) == len(starts) == len(steps), "it needs a start and a step for each axis")
    places = []
    for room, size, start, step in zip(whole, part, starts, steps, strict=True):
        start, step = within(start, "a start"), within(step, "a step", start=-LARGEST_INTEGER)
        if isinstance(room, SymbolicSize) or isinstance(size, SymbolicSize):
            check(
                (room, start, step) == (size, 0, 1),
                "it must keep all of an axis with a named or run-time size",
            )
        elif size:
            check(step and start < room and 0 <= start + (size - 1) * step < room, "it is out of bounds")
        places.append((0, 1) if size == 0 else (start, 1 if size == 1 else step))
    return tuple([start for start, _ in places]), tuple([step for _, step in places])


def _slice(declared: Declaration) -> Node:
    [x] = declared.exactly(1)
    starts, steps = _box(declared.record, x.shape, declared.shape)
    is_whole = declared.shape == x.shape and all(step == 1 for step in steps)
    return x if is_whole else nodes.Slice((x,), declared.shape, x.dtype, starts, steps)


def _update(declared: Declaration) -> Node:
    base, value = declared.exactly(2)
    _check_dtypes([base, value])
    return build.update(base, value, *_box(declared.record, base.shape, value.shape))


def _concat(declared: Declaration) -> Node:
    pieces = declared.at_least(1)
    _check_dtypes(pieces)
    return build.concat(pieces, declared.record.within("axis", len(pieces[0].shape)))


def _indexed_axis(record: Record, source: Node, indices: Sequence[Node]) -> int:
    rank = len(indices[0].shape)
    check(
        all(x.dtype == INT64 and len(x.shape) == rank for x in indices), "indices must be int64 of one rank"
    )
    return record.within("axis", min(rank, len(source.shape) - len(indices)) + 1)


def _gather(declared: Declaration) -> Node:
    source, *indices = declared.at_least(2)
    return build.gather(source, indices, _indexed_axis(declared.record, source, indices), _checked(declared))


def _checked(declared: Declaration) -> build.Checks:
    return declared.record.get("checked", tuple) if declared.tables.pickled else True


def _scatter(declared: Declaration) -> Node:
    base, updates, *indices = declared.at_least(3)
    axis = _indexed_axis(declared.record, base, indices)
    check_types(
        [updates],
        [Type(build.gathered_shape(base.shape, indices, axis), base.dtype)],
        "its updates",
        may_agree,
    )
    name = declared.record.optional("op", str)
    if name is not None:
        check(name in opcodes.FOLDS, "it cannot combine with this op")
        _check_dtypes([base], opcodes.ELEMENTWISE[name].kinds)
    scatter = build.scatter(base, updates, indices, axis, name)
    if declared.tables.pickled:
        distinct = declared.record.get("distinct", bool)
    elif isinstance(scatter, nodes.Scatter) and scatter.distinct:
        return scatter
    else:
        distinct = declared.tables.prover.proves(base.shape, indices, axis)
    return build.scatter(base, updates, indices, axis, name, distinct=distinct, checked=_checked(declared))


def _fold(declared: Declaration, names: Sequence[str] = opcodes.FOLDS) -> tuple[str, Node]:
    name = declared.record.one_of("op", names)
    _check_dtypes(declared.exactly(1), opcodes.ELEMENTWISE[name].kinds)
    return name, declared.operands[0]


def _reduce(declared: Declaration) -> Node:
    name, x = _fold(declared)
    return build.reduce(name, x, declared.axes(len(x.shape)), may_be_empty=True)


def _arg_reduce(declared: Declaration) -> Node:
    name, x = _fold(declared, opcodes.EXTREMES)
    return build.arg_reduce(name, x, declared.record.within("axis", len(x.shape)))


def _cumulative(declared: Declaration) -> Node:
    name, x = _fold(declared)
    return build.cumulative(name, x, declared.record.within("axis", len(x.shape)))


def _matmul(declared: Declaration) -> Node:
    a, b = declared.exactly(2)
    _check_dtypes([a, b])
    check(len(a.shape) == len(b.shape) >= 2, "its operands must have one rank, at least 2")
    absorbing = "absorbing" in declared.record and declared.record.get("absorbing", bool)
    check(not absorbing or a.dtype.kind in "fc", "only a product of floats can be absorbing")
    return build.matmul(a, b, absorbing)


def _call(declared: Declaration) -> Node:
    name = declared.record.one_of("function", opcodes.FUNCTIONS)
    function, (kinds, types) = ARRAY_OPS[name], opcodes.FUNCTIONS[name]
    operands, given = declared.exactly(len(function.ranks)), declared.record.get("options", dict)
    check(given.keys() == types.keys(), f"its options must be {list(types)}")
    options: dict[str, Any] = {option: typed(given[option], kind, option) for option, kind in types.items()}
    batches = [x.shape[: len(x.shape) - rank] for x, rank in zip(operands, function.ranks, strict=True)]
    has_cores = all(len(x.shape) >= rank for x, rank in zip(operands, function.ranks, strict=True))
    check(has_cores and len(set(batches)) == 1, "its operands must have the same leading axes")
    _check_dtypes(operands if name == "searchsorted" else operands[:1], kinds)
    if name == "true_positions" and not declared.tables.pickled:  # too few would leave its result unwritten
        check(_holds_at(operands[0], options["count"]), "count must be that of its mask")
    return build.call(function, *operands, **options)


def _holds_at(mask: Node, count: int) -> bool:
    if not isinstance(mask, nodes.Constant | nodes.Input) or mask.value is None:
        return False
    # An empty array may claim any number of rows, for which a sum would take memory.
    return bool((mask.value.sum(-1) == count).all()) if mask.value.size else count == 0


def _require(declared: Declaration) -> Node:
    x, holds = declared.exactly(2)
    _check_dtypes([holds], "b")
    build.broadcast(holds, x.shape)
    return build.require(x, holds, declared.record.choice("error", opcodes.ERRORS), declared.text("message"))


def _loop(declared: Declaration) -> Node:
    record, (count, *rest) = declared.record, declared.at_least(1)
    carried = record.within("carries", len(rest) + 1)
    end = carried + record.within("sequences", len(rest) - carried + 1)
    carries, sequences, invariants = rest[:carried], rest[carried:end], rest[end:]
    length = None if (bound := record.any("length")) is None else declared.tables.size(bound)
    reverse, stops, checkpoint = (record.get(name, bool) for name in ("reverse", "stops", "checkpoint"))
    body, step = declared.tables.graph(record.any("body")), Type((), INT64)

    check_types([count], [step], "its count")
    has_rows = [x.shape and (length is None or may_agree(x.shape[0], length)) for x in sequences]
    check(all(has_rows), "each sequence must have `length` rows")
    rows = [Type(x.shape[1:], x.dtype) for x in sequences]
    check_types(body.inputs, [step, *carries, *rows, *invariants], "its body's inputs", _takes)
    check_types(body.inputs[1 : 1 + carried], body.outputs[:carried], "its body's carries", _takes)
    if stops:
        check(not reverse, "it cannot both stop early and run in reverse")
        check_types(carries[:1], [Type((), BOOL)], "the carries that stop it")
    if length is None:
        for x in sequences:
            count = build.apply("minimum", count, build.size_of(x.shape[0]))
        if sequences or len(body.outputs) > carried:
            count = build.apply("maximum", count, build.size_of(0))
    else:
        sequences = [build.resize(x, (length, *x.shape[1:])) for x in sequences]
        count = _clamped(count, length)
        for row in body.outputs[carried:]:
            check_shape((length, *row.shape))
    label, operands = record.one_of("label", opcodes.LOOP_LABELS), (count, carries, sequences, invariants)
    label = "loop" if label == "cond" and length != 1 else label  # a branch is compiled as an `if`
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


def _loop_result(declared: Declaration) -> Node:
    [loop] = declared.exactly(1)
    if not isinstance(loop, Loop):
        raise Refused("its operand must be a loop")
    position = declared.record.within("position", len(loop.body.outputs))
    output, rows = loop.body.outputs[position], ANY_LENGTH if loop.length is None else loop.length
    shape = loop.body.inputs[1 + position].shape if position < loop.carries else (rows, *output.shape)
    return Result((loop,), build.opened(shape), output.dtype, position)


def _custom_vjp(declared: Declaration) -> Node:
    rest, groups = declared.operands, []
    for name in ("values", "arguments", "captured"):
        count = declared.record.within(name, len(rest) + 1)
        groups.append(rest[:count])
        rest = rest[count:]
    values, arguments, captured = groups
    backward = None if (given := declared.record.any("backward")) is None else declared.tables.graph(given)
    if backward is not None:
        is_fixed = not any(x.lengths for x in backward.inputs)
        check(is_fixed or declared.tables.pickled, "the arrays of a custom_vjp must not have run-time sizes")
        check_types(backward.inputs, [*values, *values, *arguments, *captured], "its rule's inputs", _takes)
        check_types(backward.outputs, arguments, "its rule's outputs", operator.eq if is_fixed else _takes)
    return build.rule(declared.text("name"), backward, values, arguments, captured, rest)


def _custom_vjp_result(declared: Declaration) -> Node:
    [rule] = declared.exactly(1)
    if not isinstance(rule, Rule):
        raise Refused("its operand must be a custom_vjp")
    position = declared.record.within("position", rule.values)
    return Ruled((rule,), rule.operands[position].shape, rule.operands[position].dtype, position)


MAY_BE_OPEN = (_input, _loop_result)
KINDS: dict[str, Callable[[Declaration], Node]] = {
    "input": _input,
    "data": _data,
    "constant": _constant,
    "iota": _iota,
    "size": _size,
    "length": _length,
    "resize": _resize,
    "nonzero": _nonzero,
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
