"""A Program as a `.lt` file, which docs/file-format.md specifies. A file once written must load for good."""

import os
from collections.abc import Sequence
from typing import Any

from lazytensor import tree
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph.nodes import Input, Node
from lazytensor.graph.shapes import NamedSize
from lazytensor.serialize import container, nesting
from lazytensor.serialize.blueprint import Blueprint, Parameter
from lazytensor.serialize.kinds import Type, check_types
from lazytensor.serialize.reader import read_tables
from lazytensor.serialize.records import JsonObject, Record, Refused, check, item, parsed, rendered
from lazytensor.serialize.tables import Tables
from lazytensor.serialize.writer import Writer
from lazytensor.statics import Described, Static, description
from lazytensor.tensor.streams import KEY, Share, Stream

_KEYS = 2**64


def save(blueprint: Blueprint, path: str | os.PathLike[Any]) -> None:
    try:
        document, arrays = written(blueprint)
        text = rendered(document)
        read(parsed(text), arrays, trusted=True)  # so that no file is written that would not load
    except Refused as refusal:
        raise LazyTensorError(f"{user_line()}: cannot save this program: {refusal}") from None
    container.write(os.fsdecode(path), text, arrays)


def load(path: str | os.PathLike[Any], trusted: bool) -> Blueprint:
    name = os.fsdecode(path)
    try:
        text, arrays = container.read(name)
        return read(parsed(text), arrays, trusted)
    except Refused as refusal:
        raise LazyTensorError(f"{user_line()}: {name!r} {refusal.verdict}: {refusal}") from None
    except MemoryError:
        raise MemoryError(f"{user_line()}: there is not enough memory to load {name!r}") from None


def written(blueprint: Blueprint) -> tuple[JsonObject, bytes]:
    writer = Writer()
    ends = writer.graph(blueprint.graph)
    inputs, outputs = enumerate(ends["inputs"]), iter(ends["outputs"])
    last_values = dict(zip(reversed(blueprint.written), reversed(ends["outputs"]), strict=False))

    def argument_leaf(leaf: Static | None, name: str) -> JsonObject:
        if leaf is not None:
            return {"kind": "static", "value": _described(leaf.value, name)}
        position, node = next(inputs)
        if position in blueprint.generators:
            return {"kind": "generator", "node": node, "keys": blueprint.generators[position]}
        return {"kind": "array", "node": node, "written": last_values.get(position)}

    def result_leaf(leaf: bool | str) -> JsonObject:
        if isinstance(leaf, str):
            return {"kind": "string", "value": leaf}
        return {"kind": "array", "node": next(outputs), "weak": leaf}

    arguments = []
    for name, structure, leaves in blueprint.parameters:
        rows = map(argument_leaf, leaves, [name + path for path in structure.paths()])
        arguments.append({"name": name, "value": nesting.written(structure._layout, rows)})
    draws: dict[Stream, list[JsonObject]] = {}
    for stream, keys in blueprint.streams:
        check(isinstance(stream.start, int), "it draws from a traced generator. Save it outside the trace")
        draws.setdefault(stream, []).append({"node": next(inputs)[1], "keys": keys})
    tables, arrays = writer.tables()
    return {
        "arguments": arguments,
        "results": nesting.written(blueprint.structure._layout, map(result_leaf, blueprint.results)),
        "generators": [{"start": s.start, "used": s.used % _KEYS, "draws": d} for s, d in draws.items()],
        **tables,
    }, arrays


def _described(value: Any, name: str) -> str:
    text = description(value)
    if text is None:
        raise Refused(
            f"a file cannot tell the static argument {name!r}, a {type(value).__name__}, from another. "
            "Bind it before tracing, as with functools.partial"
        )
    return text


class _Leaf:
    """Holds a leaf's fields, which `tree` would otherwise open."""

    def __init__(self, node: Any, *, keys: int | None = None, last: Node | None = None, weak: bool = False):
        self.node, self.keys, self.last, self.weak = node, keys, last, weak


def read(value: Any, arrays: bytes, trusted: bool) -> Blueprint:
    document = Record(value, "program.json")
    tables = read_tables(document, arrays, trusted=trusted)
    arguments, given = _arguments(document.get("arguments", list), tables)
    draws = _draws(document.get("generators", list), tables)

    def result_leaf(kind: str, record: Record) -> _Leaf | str:
        check(kind in ("array", "string"), "a result must be an array or a string")
        if kind == "string":
            return record.get("value", str)
        return _Leaf(_node(record, tables), weak=record.get("weak", bool))

    results, structure = tree.flatten(nesting.read(document.any("results"), result_leaf))
    document.close()
    last_values = {position: leaf.last for position, leaf in enumerate(given) if leaf.last is not None}
    outputs = [*[leaf.node for leaf in results if isinstance(leaf, _Leaf)], *last_values.values()]
    inputs = [*[leaf.node for leaf in given], *[node for node, _ in draws]]
    check(all(isinstance(x, Input) and x.value is None for x in inputs), "an argument must be an input node")
    free = {size.name for leaf in given for size in leaf.node.shape if isinstance(size, NamedSize)}
    for name in sorted(tables.size_names - free):
        raise Refused(f"no argument has the named size {name!r}")
    held = [node for node in tables.nodes if isinstance(node, Input) and node.value is not None]
    return Blueprint(
        tables.closed([*inputs, *dict.fromkeys(held)], outputs, inner=False),
        arguments,
        structure,
        [leaf if isinstance(leaf, str) else leaf.weak for leaf in results],
        list(last_values),
        {position: leaf.keys for position, leaf in enumerate(given) if leaf.keys is not None},
        [share for _, share in draws],
    )


def _node(record: Record, tables: Tables) -> Node:
    return item(tables.nodes, record.any("node"), "node")


def _key_node(record: Record, tables: Tables) -> Node:
    check_types([node := _node(record, tables)], [Type((), KEY)], "a generator's key")
    return node


def _arguments(rows: Sequence[Any], tables: Tables) -> tuple[list[Parameter], list[_Leaf]]:
    def leaf(kind: str, record: Record) -> _Leaf | Static:
        if kind == "static":
            return Static(Described(record.get("value", str)), None)
        if kind == "generator":
            return _Leaf(_key_node(record, tables), keys=record.within("keys"))
        check(kind == "array", "an argument must be an array, a generator or static")
        node, position = _node(record, tables), record.any("written")
        last = None if position is None else item(tables.nodes, position, "written")
        check_types([last or node], [node], "what is written to an argument")
        return _Leaf(node, last=last)

    arguments, given = [], []
    for row in rows:
        record = Record(row, "an argument")
        leaves, structure = tree.flatten(nesting.read(record.any("value"), leaf))
        statics = [x if isinstance(x, Static) else None for x in leaves]
        arguments.append(Parameter(record.get("name", str), structure, statics))
        given += [x for x in leaves if isinstance(x, _Leaf)]
        record.close()
    return arguments, given


def _draws(rows: Sequence[Any], tables: Tables) -> list[tuple[Node, Share]]:
    found = []
    for row in rows:
        record = Record(row, "a generator")
        stream = Stream(record.within("start", _KEYS), record.within("used", _KEYS))
        for draw in [Record(each, "a draw") for each in record.get("draws", list)]:
            found.append((_key_node(draw, tables), Share(stream, draw.within("keys"))))
            draw.close()
        record.close()
    return found
