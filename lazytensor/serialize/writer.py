"""Graphs as the file's tables: of arrays, of nodes and of custom ops."""

import hashlib
import ntpath
from collections.abc import Iterable
from typing import Any

import numpy as np

from lazytensor.custom_ops.definition import CustomScalarOp, Definition
from lazytensor.graph import nodes
from lazytensor.graph.array_ops import ARRAY_OPS, Call
from lazytensor.graph.control import Loop, Result, Rule, Ruled
from lazytensor.graph.dtypes import Array, DType
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import ANY_LENGTH, NamedSize, RunTimeSize, Size
from lazytensor.serialize import formulas, opcodes
from lazytensor.serialize.blueprint import nodes_within
from lazytensor.serialize.records import JsonObject, Refused

_ERROR_NAMES = {error: name for name, error in opcodes.ERRORS.items()}
_MAX_ORDER = 8  # partials may define new ops without end


class Writer:
    """Numbers the nodes of the graphs that it is given, with all that they need.

    Tables that will be `pickled` hold a few Python objects, where a file must make do with less.
    """

    def __init__(self, pickled: bool = False) -> None:
        self._pickled = pickled
        self.number: dict[Node, int] = {}
        self._nodes: list[JsonObject] = []
        self._arrays: dict[tuple[Any, ...], tuple[int, Array]] = {}
        self._custom: dict[tuple[Definition, DType], int] = {}

    def graph(self, graph: Graph) -> JsonObject:
        for node in nodes_within(graph):
            self._add(node)
        return self._ends(graph)

    def _add(self, node: Node) -> None:
        if node not in self.number:
            for earlier in node.needs:  # the size of a body's input may come from a later one
                self._add(earlier)
            self._nodes.append(self._row(node))
            self.number[node] = len(self.number)

    def _size(self, size: Size) -> Any:
        if isinstance(size, RunTimeSize):
            return None if size is ANY_LENGTH else {"length": self.number[size.length]}
        return size.name if isinstance(size, NamedSize) else int(size)

    def _claims(self, **claims: Any) -> JsonObject:
        """What a reader could not check, and so only a pickle holds."""
        return claims if self._pickled else {}

    def tables(self) -> tuple[JsonObject, bytes]:
        """The tables, and the bytes of the arrays."""
        custom: list[JsonObject] = []
        for order in range(1, _MAX_ORDER + 1):
            custom += [self._custom_row(*key, order < _MAX_ORDER) for key in [*self._custom][len(custom) :]]
        arrays = [array for _, array in self._arrays.values()]
        parts = [part for x in arrays for part in (x.data, bytes(-x.nbytes % opcodes.ALIGNMENT))]
        rows = [{"dtype": dtype, "shape": list(shape)} for dtype, shape, _ in self._arrays]
        return {"arrays": rows, "custom_ops": custom, "nodes": self._nodes}, b"".join(parts)

    def _numbers(self, some: Iterable[Node]) -> list[int]:
        return [self.number[node] for node in some]

    def _ends(self, graph: Graph) -> JsonObject:
        return {"inputs": self._numbers(graph.inputs), "outputs": self._numbers(graph.outputs)}

    def _array(self, value: Array, dtype: DType) -> int:
        # To NumPy, any byte but 0 is true.
        plain = value.view(np.uint8) != 0 if dtype.kind == "b" else value
        flat = np.ascontiguousarray(plain, dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
        key = (opcodes.DTYPE_NAMES[dtype], value.shape, hashlib.sha256(flat.data).digest())
        return self._arrays.setdefault(key, (len(self._arrays), flat))[0]

    def _custom_row(self, op: Definition, dtype: DType, with_slopes: bool) -> JsonObject:
        meaning = formulas.meaning_of(op, dtype)
        slopes = formulas.slopes_of(op, dtype) if with_slopes else None
        # Formulas go first, because plain pickle cannot carry a lambda.
        if self._pickled and with_slopes and formulas.lose_something(op, dtype, meaning, slopes):
            return {"definition": op, "dtype": opcodes.DTYPE_NAMES[dtype]}
        return {
            "name": op.name,
            "operands": op.operands,
            "dtype": opcodes.DTYPE_NAMES[dtype],
            "c": op.c,
            "meaning": meaning and self.graph(meaning),
            "slopes": slopes and self.graph(slopes[0]),
            "slopes_by": slopes[1] if slopes else [],
        }

    def _row(self, node: Node) -> JsonObject:
        kind, fields = self._fields(node)
        line: Any = node.origin
        if line and not self._pickled:  # of a path in the style of either system, only the file's name
            line = [_printable(ntpath.basename(line.file)), line.line or 0]
        return {
            "kind": kind,
            "operands": self._numbers(node.operands),
            "dtype": opcodes.DTYPE_NAMES[node.dtype],
            "shape": [*map(self._size, node.open_shape)],
            **fields,
            "line": line,
        }

    def _fields(self, node: Node) -> tuple[str, JsonObject]:
        match node:
            case nodes.Input(value=np.ndarray() as value):
                return "data", {"name": node.name, "array": self._array(value, node.dtype)}
            case nodes.Input():
                return "input", {"name": node.name}
            case nodes.Constant():
                return "constant", {"array": self._array(node.value, node.dtype)}
            case nodes.Iota():
                return "iota", {}
            case nodes.SizeOf():
                return "size", {"name": node.size.name}
            case nodes.Map(scalar=CustomScalarOp(definition=Definition() as op)):
                return "custom", {"op": self._custom.setdefault((op, node.dtype), len(self._custom))}
            case nodes.Map():
                return ("cast", {}) if node.op == "astype" else ("elementwise", {"op": node.op})
            case nodes.Reshape():
                return "reshape", {}
            case nodes.Broadcast():
                return "broadcast", {}
            case nodes.Permute():
                return "permute", {"axes": [*map(int, node.axes)]}
            case nodes.Slice() | nodes.Update():
                kind = "slice" if isinstance(node, nodes.Slice) else "update"
                return kind, {"starts": [*map(int, node.starts)], "steps": [*map(int, node.steps)]}
            case nodes.Length():
                return "length", {"axis": int(node.axis)}
            case nodes.Resize():
                return "resize", self._claims(zeroed=node.zeroed)
            case nodes.Nonzero():
                return "nonzero", {}
            case nodes.Concat():
                return "concat", {"axis": int(node.axis)}
            case nodes.Gather():
                return "gather", {"axis": int(node.axis), **self._claims(checked=node.checked)}
            case nodes.Scatter():
                claim = self._claims(distinct=bool(node.distinct), checked=node.checked)
                return "scatter", {"axis": int(node.axis), "op": node.combine and node.combine.name, **claim}
            case nodes.Reduce():
                return "reduce", {"op": node.combine.name, "axes": [*map(int, node.axes)]}
            case nodes.ArgReduce() | nodes.Cumulative():
                kind = "arg_reduce" if isinstance(node, nodes.ArgReduce) else "cumulative"
                return kind, {"op": node.combine.name, "axis": int(node.axis)}
            case nodes.Matmul():
                return "matmul", {"absorbing": True} if node.absorbing else {}
            case Call() if node.op in ARRAY_OPS:
                return "call", {"function": node.function.name, "options": dict(node.options)}
            case nodes.Require() if node.error in _ERROR_NAMES:
                return "require", {"error": _ERROR_NAMES[node.error], "message": _printable(node.message)}
            case Loop():
                return "loop", self._loop(node)
            case Result():
                return "loop_result", {"position": node.position}
            case Rule():
                counts = {"values": node.values, "arguments": node.arguments, "captured": node.captured}
                backward = node.backward and self._ends(node.backward)
                return "custom_vjp", {"name": _printable(node.name), **counts, "backward": backward}
            case Ruled():
                return "custom_vjp_result", {"position": node.position}
        if node.op.startswith("attempted_"):
            raise Refused(
                f"a file cannot hold the `try` around {node.origin}: catch the error around the call"
            )
        raise Refused(f"the format has no place for the {node.op} at {node.origin}")

    def _loop(self, loop: Loop) -> JsonObject:
        return {
            "label": loop.kind if loop.kind in opcodes.LOOP_LABELS else "loop",
            "body": self._ends(loop.body),
            "carries": loop.carries,
            "sequences": loop.sequences,
            "length": None if loop.length is None else self._size(loop.length),
            "reverse": loop.reverse,
            "stops": loop.stops,
            "checkpoint": loop.checkpoint,
        }


def packed(graph: Graph) -> tuple[JsonObject, bytes]:
    """The graph as tables for pickle, which would recurse along its operands."""
    writer = Writer(pickled=True)
    ends = writer.graph(graph)
    tables, arrays = writer.tables()
    return {**tables, "graph": ends}, arrays


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join([c if c.isprintable() else " " for c in text])
