"""A graph as a C99 source file and header that need nothing of lazytensor's, nor of this machine's."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from lazytensor.backends import functions, optimized
from lazytensor.backends.c_names import Context, memory_type
from lazytensor.backends.export import dialect
from lazytensor.backends.export.identifiers import check_model_name, identifier, unique
from lazytensor.backends.export.kernels import Kernels
from lazytensor.errors import LazyTensorError
from lazytensor.graph import build
from lazytensor.graph.array_ops import Call, InC
from lazytensor.graph.control import Loop
from lazytensor.graph.dtypes import real_dtype
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import Ranges
from lazytensor.graph.shapes import RunTimeSize, known
from lazytensor.passes.bounds import bounded
from lazytensor.passes.capacities import NO_BOUND, Capacities
from lazytensor.passes.complex_parts import has_complex, split_complex
from lazytensor.passes.dead_nodes import remove_dead_nodes
from lazytensor.runtime import templates
from lazytensor.schedule import Schedule
from lazytensor.schedule.index import dense_strides
from lazytensor.schedule.memory import CACHE_LINE
from lazytensor.schedule.values import Buffer
from lazytensor.version import VERSION

__all__ = ["Argument", "exported"]


class Argument(NamedTuple):
    """An input or result, as the user knows it."""

    label: str
    written: int | None = None  # which of the outputs that follow the results it ends up holding
    key_step: int | None = None  # how far a call moves it on, if it is a random key
    length_of: tuple[int, int] | None = None  # the result and the axis, if it says how much of that is used


def exported(
    graph: Graph, name: str, inputs: Sequence[Argument], results: Sequence[Argument]
) -> tuple[str, str]:
    """The source and header for a graph without named sizes."""
    check_model_name(name)
    graph, results = _with_lengths(graph, results)
    schedule = _schedule(graph, inputs)
    arguments = _arguments(name, [*inputs, *results], [*graph.inputs, *graph.outputs], len(inputs))
    memory, kernels = _Memory(schedule, arguments, name), Kernels(name)
    scratch = f"memory + {schedule.arena.size}"
    calls = [kernels.call(kernel, memory.address, scratch) for wave in schedule.waves for kernel in wave]
    workspace = schedule.arena.size + max((call["scratch_bytes"] for call in calls), default=0)
    definitions = kernels.definitions()
    code = "".join(text for text, _ in definitions)
    errors = [f"{check.error.__name__}: {check.message.replace('{value} ', '')}" for check in kernels.errors]
    shared = {"name": name, "NAME": name.upper(), "version": VERSION, "arguments": arguments}
    helpers = functions.definitions(code, portable=True)
    needs = dialect.words(" ".join([code, helpers, *[call["text"] for call in calls]]))
    prelude = templates.render("c/export/prelude.h.j2", needs=needs, has_custom_ops=kernels.has_custom_ops)
    source = templates.render(
        "c/export/model.c.j2",
        **shared,
        helpers=dialect.standard(f"{prelude}\n{helpers}", name).rstrip(),
        constants=list(memory.constants.values()),
        kernels=[(dialect.comment(about), _function(text, name)) for text, about in definitions],
        calls=[(dialect.comment(call["about"], "    "), _call(call["text"], name)) for call in calls],
        used=memory.used,
        has_workspace=workspace > 0,
    )
    header = templates.render(
        "c/export/model.h.j2",
        **shared,
        workspace=max(workspace, CACHE_LINE),  # C has no empty arrays
        errors=[(dialect.remark(error), dialect.string(error)) for error in errors],
    )
    return source, header


def _with_lengths(graph: Graph, results: Sequence[Argument]) -> tuple[Graph, list[Argument]]:
    """Each result with a run-time size is padded to its bound, and is followed by its lengths."""
    ranges, outputs, described = Ranges(), list[Node](), list[Argument]()
    for node, result in zip(graph.outputs, results, strict=False):
        room = [ranges.size(size).high for size in node.shape]
        if node.lengths and max(room) >= NO_BOUND:
            _refuse_unbounded(node)
        position = len(outputs)
        outputs.append(build.resize(node, tuple([max(size, 0) for size in room])))
        described.append(result)
        for axis, size in enumerate(node.shape):
            if isinstance(size, RunTimeSize):
                outputs.append(size.length)
                label = f"{result.label}_length{axis if len(node.lengths) > 1 else ''}"
                described.append(Argument(label, length_of=(position, axis)))
    return Graph([*outputs, *graph.outputs[len(results) :]], graph.inputs), described


def _check_bounds(graph: Graph) -> None:
    most = Capacities(graph).most
    pending = list(graph.nodes)
    for node in pending:
        pending += node.body.nodes if isinstance(node, Loop) else ()
        if any(most[length] >= NO_BOUND for length in node.lengths):
            _refuse_unbounded(node)


def _refuse_unbounded(node: Node) -> NoReturn:
    raise LazyTensorError(
        node.at_line(
            "exported C has a workspace of fixed size, but nothing bounds the length of this array. Limit "
            "it, as in np.zeros(min(n, 1000)), or limit the steps of its loop, as max_steps does"
        )
    )


def _function(text: str, model: str) -> str:
    head, _, body = dialect.standard(text, model).partition("\n")
    return f"{dialect.wrapped(head)}\n{body}"


def _call(text: str, model: str) -> str:
    return dialect.wrapped(f"    {dialect.standard(text, model)};")


def _schedule(graph: Graph, inputs: Sequence[Argument]) -> Schedule:
    graph = optimized(graph, "numpy")
    if has_complex(graph):
        graph = optimized(split_complex(graph), "numpy")
    output_aliases = {
        each.written: position for position, each in enumerate(inputs) if each.written is not None
    }
    _check_bounds(graph)
    strides = [dense_strides(known(node.shape)) for node in graph.inputs]
    return Schedule(
        bounded(remove_dead_nodes(graph.rewritten(_in_c))),
        strides,
        1,
        [output_aliases[n] for n in range(len(output_aliases))],
        packs=False,
    )


def _in_c(_: Node, node: Node) -> Node:
    """The node with its C at every size, also where NumPy would be faster."""
    if isinstance(node, Loop):
        return dataclasses.replace(node, body=remove_dead_nodes(node.body.rewritten(_in_c)))
    if not isinstance(node, Call) or not ((choose := node.function.in_c) or node.function.as_routine):
        return node

    def in_c(*cores: Any, **options: Any) -> InC | None:
        found = choose(*cores, **options) if choose else None
        return found and found._replace(outrun=False, parts=min(found.parts, 1))

    return dataclasses.replace(node, function=dataclasses.replace(node.function, in_c=in_c, as_routine=None))


def _arguments(model: str, given: Sequence[Argument], nodes: Sequence[Node], inputs: int) -> list[Context]:
    taken, macros, arguments = {"workspace", "memory"}, set[str](), list[Context]()
    for position, (argument, node) in enumerate(zip(given, nodes, strict=False)):
        taken.add(name := identifier(argument.label, model, taken))
        macros.add(macro := unique(name.upper().rstrip("_"), macros))
        shape, is_complex = known(node.shape), node.dtype.kind == "c"
        role = "out" if position >= inputs else "in" if argument.written is None else "in, out"
        arguments.append(
            {
                "name": name,
                "macro": macro,
                "label": dialect.remark(argument.label),
                "role": role,
                "type": ("const " if role == "in" else "") + functions.c_type(real_dtype(node.dtype)),
                "array": f"{node.dtype}{list(shape)}",
                "size": math.prod(shape) * (1 + is_complex),
                "is_complex": is_complex,
                "key_step": argument.key_step,
                "length_of": argument.length_of
                and (arguments[inputs + argument.length_of[0]]["name"], argument.length_of[1]),
            }
        )
    return arguments


class _Memory:
    """Where the entry point finds each buffer. It notes the arguments and constants that are asked for."""

    def __init__(self, schedule: Schedule, arguments: Sequence[Context], model: str) -> None:
        self.used: set[str] = set()
        self.constants: dict[tuple[str, bytes], Context] = {}
        self._schedule, self._model = schedule, model
        self._arguments = dict(zip([*schedule.inputs, *schedule.outputs], arguments, strict=True))
        self._constant_names: dict[Buffer, str] = {}

    def address(self, buffer: Buffer) -> str:
        if argument := self._arguments.get(buffer):
            self.used.add(argument["name"])
            as_bytes = (
                f"({argument['type'].replace('bool', 'uint8_t')} *)" if buffer.dtype.kind == "b" else ""
            )
            return f"{as_bytes}{argument['name']}"
        if buffer not in self._schedule.constants:
            return f"({memory_type(buffer.dtype)} *)(memory + {self._schedule.arena.offsets[buffer]})"
        if buffer not in self._constant_names:
            self._constant_names[buffer] = self._constant(buffer)
        return self._constant_names[buffer]

    def _constant(self, buffer: Buffer) -> str:
        values = self._schedule.constants[buffer]
        assert isinstance(values, np.ndarray)
        key = (values.dtype.name, values.tobytes())
        if key not in self.constants:
            texts = dialect.literals(values)
            per_line = max(1, 104 // (max(map(len, texts)) + 2))
            if values.ndim > 1 and values.shape[-1] <= per_line:
                per_line = values.shape[-1]
            self.constants[key] = {
                "name": f"lt_constant{len(self.constants)}",
                "symbol": f"{self._model}_constant{len(self.constants)}",
                "type": memory_type(values.dtype),
                "array": f"{values.dtype}{list(values.shape)}",
                "size": values.size,
                "lines": [", ".join(texts[at : at + per_line]) for at in range(0, len(texts), per_line)],
            }
        return str(self.constants[key]["name"])
