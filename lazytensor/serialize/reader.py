"""The file's tables as graphs. Each node is built anew, after `kinds` has checked all that it rests on."""

from typing import Any

from lazytensor.custom_ops.definition import Definition
from lazytensor.errors import LazyTensorError, Origin, user_line
from lazytensor.graph.control import Ruled
from lazytensor.graph.dtypes import DType
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import attributed_to
from lazytensor.graph.shapes import ANY_LENGTH, may_agree
from lazytensor.serialize import formulas, opcodes
from lazytensor.serialize.kinds import KINDS, MAY_BE_OPEN, Declaration, Type, check_types
from lazytensor.serialize.records import JsonObject, Record, Refused, check, typed, within
from lazytensor.serialize.tables import Tables, check_values


def read_tables(document: Record, contents: bytes, *, trusted: bool, pickled: bool = False) -> Tables:
    tables = Tables(document.get("arrays", list), contents, pickled)
    rows, awaiting = document.get("nodes", list), []
    for row in document.get("custom_ops", list):
        record = Record(row, "a custom op")
        if pickled and "definition" in record:
            op, dtype = record.any("definition"), record.choice("dtype", opcodes.DTYPES)
        else:
            op, dtype, found = _custom_op(record, trusted)
            awaiting.append((record, op, dtype, found))
        tables.custom_ops.append((op, dtype))
    for number, row in enumerate(rows):
        try:
            _add_node(tables, Record(row, "it"))
        except (Refused, ValueError, TypeError, LazyTensorError) as error:  # as `build` raises them
            reason = str(error).removeprefix(f"{user_line()}: ")
            raise Refused(f"node {number}{_opcodes_in(row)}: {reason}") from None
    for custom in awaiting:
        _add_formulas(tables, *custom)
    return tables


def unpacked(tables: JsonObject, arrays: bytes) -> Graph:
    document = Record(tables, "the graph")
    return read_tables(document, arrays, trusted=True, pickled=True).graph(document.any("graph"), inner=False)


def _add_node(tables: Tables, record: Record) -> None:
    make = record.choice("kind", KINDS)
    operands = tables.operands(record)
    dtype = record.choice("dtype", opcodes.DTYPES)
    declared = Declaration(tables, record, operands, dtype, tables.shape(record))
    is_open = any(size is ANY_LENGTH for size in declared.shape)
    check(not is_open or make in MAY_BE_OPEN, "only an input or a loop's result may have a size of its own")
    with attributed_to(record.any("line") if tables.pickled else _origin(record.optional("line", list))):
        node = make(declared)
        record.close()
        check_types([node], [declared], "its result", may_agree)
        if not isinstance(node, Ruled):
            check_values(operands)
        tables.add(node, declared.shape)


def _add_formulas(
    tables: Tables, record: Record, op: Definition, dtype: DType, found: formulas.Formulas
) -> None:
    def formula(name: str, outputs: int) -> Graph | None:
        if (value := record.any(name)) is None:
            return None
        graph, what = tables.graph(value), f"the {name} of custom op {op.name!r}"
        check(formulas.is_formula(graph, built_in=name == "meaning"), f"{what} must be elementwise")
        check_types(graph.inputs, [Type((), dtype)] * len(op.operands), f"the inputs of {what}")
        check_types(graph.outputs, [Type((), dtype)] * outputs, f"the outputs of {what}")
        return graph

    positions = record.items("slopes_by", range(len(op.operands)))
    found.meaning, slopes = formula("meaning", 1), formula("slopes", len(positions))
    found.slopes = (slopes, positions) if slopes else None
    record.close()


def _custom_op(record: Record, trusted: bool) -> tuple[Definition, DType, formulas.Formulas]:
    name, c = record.get("name", str), record.get("c", str)
    if not trusted:
        reason = (
            f"custom_op {name!r} would be compiled and run. If you trust the file's author, load it with "
            "lt.load(path, trusted=True)"
        )
        raise Refused(reason, "holds C code")
    operands = [typed(operand, str, "an operand's name") for operand in record.get("operands", list)]
    dtype, found = record.choice("dtype", opcodes.DTYPES), formulas.Formulas(name)
    check(operands and dtype.kind != "c", f"custom op {name!r} must have real operands")
    try:
        op = Definition(name, c, operands, found.numpy, found.partials)
        op.expression.check(floats=dtype.kind == "f")
    except (LazyTensorError, RecursionError) as error:
        raise Refused(str(error)) from None
    return op, dtype, found


def _origin(pair: list[Any] | None) -> Origin | None:
    if pair is None:
        return None
    check(len(pair) == 2 and typed(pair[0], str, "a file").isprintable(), "line must be a file and a number")
    return Origin(pair[0], within(pair[1], "a line"))


def _opcodes_in(row: Any) -> str:
    """The node's kind and operation, if they are identifiers."""
    names = [row.get(field) for field in ("kind", "op", "function")] if isinstance(row, dict) else []
    return "".join([f", {name[:40]}" for name in names if isinstance(name, str) and name.isidentifier()])
