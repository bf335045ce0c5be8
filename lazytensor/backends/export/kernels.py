"""Kernels -> static functions, of which like ones are one, and the calls to them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lazytensor.backends import reports
from lazytensor.backends.c_kernel import scratch_for
from lazytensor.backends.c_names import Context
from lazytensor.backends.export import dialect
from lazytensor.backends.export.statements import ExportedNames, ExportedStatements
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph.array_ops import Call
from lazytensor.graph.nodes import Input
from lazytensor.graph.size_classes import round_up
from lazytensor.runtime import templates
from lazytensor.runtime.plan import Check, HostCall
from lazytensor.schedule.calls import CallStage
from lazytensor.schedule.kernels import Kernel
from lazytensor.schedule.loops import LoopKernel
from lazytensor.schedule.memory import CACHE_LINE
from lazytensor.schedule.values import Buffer


class Function(NamedTuple):
    """`plain` is its C with no name of the user's, which is how it is written if it has several callers."""

    symbol: str
    plain: str
    kernels: list[Kernel]


class Kernels:
    """The functions so far, callees first, and the errors that they return, numbered from 1."""

    def __init__(self, model: str) -> None:
        self.errors: dict[Check, int] = {}
        self.has_custom_ops = False
        self._model = model
        self._functions: dict[str, Function] = {}
        self._defined: dict[Kernel, tuple[Function, Context]] = {}

    def call(self, kernel: Kernel, address: Callable[[Buffer], str], scratch: str) -> Context:
        """The statement that runs a kernel, with whether it `fails` and the `scratch_bytes` that it needs."""
        if kernel not in self._defined:
            _refuse_host_steps(kernel)
            context = self._context(kernel, for_reading=False)
            plain = _rendered(context)
            function = self._functions.setdefault(
                plain, Function(f"lt_kernel{len(self._functions)}", plain, [])
            )
            function.kernels.append(kernel)
            self._defined[kernel] = function, context
        function, context = self._defined[kernel]
        arguments = [
            address(buffer) + ("" if offset in (None, "0") else f" + {offset}")
            for buffer, offset in context["arguments"]
        ]
        text = f"{function.symbol}({', '.join(arguments + [scratch] * bool(context['scratch_bytes']))})"
        return {
            "kind": "do",
            "text": f"LT_TRY({text})" if context["fails"] else text,
            "fails": context["fails"],
            "scratch_bytes": context["scratch_bytes"],
            "about": _about(kernel),
        }

    def definitions(self) -> list[tuple[str, str]]:
        """Each function's C, and what it does."""
        found = []
        for function in self._functions.values():
            first, *others = function.kernels
            text = function.plain if others else _rendered(self._context(first, for_reading=True))
            about = _about(first) + (f", and {len(others)} more of the same form" if others else "")
            found.append((text.replace("lt_kernel(", f"{function.symbol}(", 1), about))
        return found

    def _context(self, kernel: Kernel, for_reading: bool) -> Context:
        names = ExportedNames(kernel, scratch_for(kernel, 0), for_reading, self._model)
        statements = ExportedStatements(
            names,
            lambda check: self.errors.setdefault(check, len(self.errors) + 1),
            lambda inner: self.call(inner, names.name, "rest"),
        )
        body = statements.whole(kernel)
        self.has_custom_ops |= statements.needs_libm
        own_bytes = round_up(names.scratch_bytes, CACHE_LINE)
        parameters = [each for each in names.buffer_declarations if each["slot"] is not None]
        return {
            "parameters": parameters,
            "arguments": [(b, each["offset"]) for b, each in zip(names.arguments, parameters, strict=True)],
            "tiles": [each for each in names.buffer_declarations if each["slot"] is None],
            "body": body,
            "fails": statements.fails,
            "own_bytes": own_bytes,
            "scratch_bytes": own_bytes + statements.rest_bytes,
        }


def _rendered(context: Context) -> str:
    body = dialect.without_unused(templates.render("c/export/kernel_body.c.j2", **context))
    scratch = [{"type": "char", "name": "scratch"}] * bool(context["scratch_bytes"])
    return templates.render(
        "c/export/kernel.c.j2",
        parameters=context["parameters"] + scratch,
        fails=context["fails"],
        body=body,
        mentioned=dialect.words(body),
    )


def _about(kernel: Kernel) -> str:
    nodes = list(dict.fromkeys(node for stage in kernel.stages for node in stage.covers or [stage.node]))
    nodes = [node for node in nodes if not isinstance(node, Input)]
    lines = ", ".join(reports.source_lines(nodes))
    return reports.operations(nodes) + (f" ({lines})" if lines else "")


def _refuse_host_steps(kernel: Kernel) -> None:
    for inner in kernel.inner if isinstance(kernel, LoopKernel) else ():
        _refuse_host_steps(inner)
    for stage in kernel.stages:
        if isinstance(stage, CallStage) and isinstance(stage.function, HostCall):
            node = stage.node
            assert isinstance(node, Call)
            options = ", ".join(f"{name}={value!r}" for name, value in node.options)
            raise LazyTensorError(
                f"{node.origin or user_line()}: export_c cannot carry {node.op}{options and f'({options})'}, "
                "which has no portable C for these operands. Do it outside the exported function, and pass "
                "in its result"
            )
