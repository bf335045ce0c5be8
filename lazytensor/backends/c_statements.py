"""A kernel's statements as the plain data that `statements.c.j2` renders. All decisions are made here."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from lazytensor.backends import functions, routines
from lazytensor.backends.c_folds import fold_context
from lazytensor.backends.c_names import Context, Names
from lazytensor.backends.c_repeat import repeat_context
from lazytensor.graph.dtypes import FLOAT32, FLOAT64, INT64, DType
from lazytensor.graph.scalar_ops import OPS
from lazytensor.graph.shapes import BoundedSize
from lazytensor.graph.size_classes import EXACT
from lazytensor.runtime.plan import Check, HostCall, Source
from lazytensor.schedule.calls import Shared
from lazytensor.schedule.index import Var
from lazytensor.schedule.inline import INDEX_OPS
from lazytensor.schedule.kernels import Kernel
from lazytensor.schedule.memory import CACHE_LINE
from lazytensor.schedule.statements import (
    Every,
    For,
    Invoke,
    Launch,
    Range,
    Repeat,
    RoutineCall,
    Settle,
    SkipUnlessOwned,
    Statement,
    Store,
    Within,
)
from lazytensor.schedule.tiling import TiledAxis
from lazytensor.schedule.values import Apply, Checked, Extent, Literal, Load, Position, Value, place_of

# By the kinds from and to: where gcc would get a plain cast wrong, or not vectorise it.
_CASTS = {
    ("f", "i"): "({T})lt_whole_{t}({0})",
    ("f", "u"): "({T})lt_whole_{t}({0})",
    ("b", "f"): "lt_select_{r}({0}, 1, 0)",
}
_VECTOR_CASTS: dict[tuple[DType, DType], str] = {
    (INT64, FLOAT64): "lt_to_double_{t}({0})",
    (FLOAT32, INT64): "lt_to_long_{t}({0})",
    (FLOAT64, INT64): "lt_to_long_{t}({0})",
}
_MOST_HALVES = 64  # as in whole_pow.c.j2
_BY_CONSTANT = {"floor_divide", "remainder", "pow", "bitwise_left_shift", "bitwise_right_shift"}


class Statements:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.checks: list[Check] = []
        self.routines: dict[Hashable, Source | HostCall] = {}
        self.launched: list[Kernel] = []
        self.needs_libm = False
        self.threads = 1
        self._weight_sizes: set[int] = set()
        self._lengths: dict[int, str] = {}

    def block(self, statements: Sequence[Statement], fast_path: bool = False) -> list[Context]:
        """`fast_path` code leaves out the functions' slow cases, and only flags arguments that need one."""
        return [context for statement in statements for context in self._statement(statement, fast_path)]

    def tile(self, axis: TiledAxis) -> Context:
        def number(stem: str, value: int) -> str:
            return self.names.number(stem, axis, value)

        return {
            **self._ends(axis),
            "share": self.names.counter(axis.share),
            "extent": self._extent(axis),
            "size": "1" if axis.unit else number("size", axis.size),
            "span": self._span(axis) if axis.looped else None,
        }

    def _extent(self, axis: TiledAxis) -> str:
        if isinstance(axis.extent, BoundedSize):
            return self.names.place(*place_of(axis.extent))
        return self.names.number("extent", axis, axis.extent)

    def _span(self, axis: TiledAxis) -> str:
        if not isinstance(axis.extent, BoundedSize):
            return self.names.number("span", axis, axis.span)
        size, round_ = (self.names.number("size", (axis, n), n) for n in (axis.size, axis.size * axis.shares))
        return f"(({self._extent(axis)} + {round_} - 1) / {round_} * {size})"

    def _ends(self, axis: TiledAxis) -> Context:
        return {"start": self.names.counter(axis.start), "stop": f"stop{axis.number}"}

    def _statement(self, statement: Statement, fast_path: bool) -> list[Context]:
        names = self.names
        match statement:
            case Store(buffer, index, value):
                return [{"kind": "store", "place": names.place(buffer, index), "value": names.value(value)}]
            case Settle(settled, running, index):
                places = {"settled": names.place(settled, index), "running": names.place(running, index)}
                return [{"kind": "settle", "tag": functions.tag(settled.dtype), **places}]
            case For():
                names.vectorised = statement if statement.vector else None
                context = self._fold(statement) if statement.folds else self._for(statement)
                names.vectorised = None
                return [context]
            case Within(Range(tile, low, high), body) if tile:
                bounds = {"low": names.integer("n", None, low), "high": names.integer("n", None, high)}
                return [{"kind": "within", **self._ends(tile), **bounds, "body": self.block(body)}]
            case Every(counter, period, body, group):
                step = names.counter(counter)
                last = names.number("last", (counter, group), counter.high + 1 - group)
                condition = f"{step} % {period} >= {period - group} || {step} == {last}"
                return [{"kind": "every", "condition": condition, "body": self.block(body)}]
            case SkipUnlessOwned(tile, row):
                return [{"kind": "skip", "row": names.index(row), **self._ends(tile)}]
            case Launch(kernel):
                return [self._launch(kernel)]
            case Repeat():
                return [self._repeat(statement)]
            case RoutineCall():
                return [self._call(statement)]
            case Invoke():
                return [self._invoke(statement)]
            case Checked():
                return [self._check(statement)]
            case Apply():
                return self._apply(statement, fast_path)
            case Load():
                place = names.place(statement.buffer, statement.index)
                if isinstance(statement, Extent):
                    self._lengths[statement.size] = self._name(statement, "length")
                return [self._let(statement, f"{place} != 0" if statement.dtype.kind == "b" else place)]
            case Position():
                text = names.index(statement.index)
                if statement.dtype.kind == "f" and statement.index.high < 2**31:
                    text = f"(int32_t)({text})"  # AVX2 converts no wider integer
                return [self._let(statement, text)]
        raise AssertionError(f"no C for {statement}")

    def _launch(self, kernel: Kernel) -> Context:
        self.launched.append(kernel)
        buffers = [f"(void *){self.names.name(b)}" for b in kernel.buffers if b not in kernel.scratch]
        return {"kind": "launch", "number": len(self.launched) - 1, "buffers": buffers}

    def _repeat(self, repeat: Repeat) -> Context:
        self._weight_sizes |= repeat.stage.weight_sizes
        return repeat_context(repeat, self.names) | {"body": self.block(repeat.body)}

    def _cast(self, source: DType, result: DType) -> str | None:
        if self.names.vectorised and (source, result) in _VECTOR_CASTS:
            return _VECTOR_CASTS[source, result]
        return _CASTS.get((source.kind, result.kind))

    def _name(self, value: Value, stem: str = "v") -> str:
        return self.names.values.setdefault(value, f"{stem}{len(self.names.values)}")

    def _let(self, value: Value, text: str) -> Context:
        return {
            "kind": "let",
            "type": functions.c_type(value.dtype),
            "name": self._name(value),
            "value": text,
        }

    def _expression(self, value: Apply) -> str:
        """The table's C for the operation, unless there is a form that suits this place better."""
        name, last = value.op.name, value.operands[-1]
        general = value.op.expression(last.dtype.kind)
        if name == "astype":
            return self._cast(last.dtype, value.dtype) or general
        if name == "pow" and isinstance(last, Literal) and last.dtype.kind == "f":
            halves = 2 * float(last.number)
            if halves.is_integer() and abs(halves) < _MOST_HALVES:
                return f"lt_short_pow_{{t}}({{0}}, {int(halves)})"
        if self.names.vectorised:
            return "lt_select_{t}({0}, {1}, {2})" if name == "where" and last.dtype.kind in "iu" else general
        if name in ("maximum", "minimum", "absorb") and last.dtype.kind == "f":
            return f"lt_scalar_{name}_{{t}}({{0}}, {{1}})"
        return general.replace("lt_select_", "lt_branch_")

    def _apply(self, value: Apply, fast_path: bool) -> list[Context]:
        op, last = value.op, value.operands[-1]
        self.needs_libm |= OPS.get(op.name) is not op and op not in INDEX_OPS
        if isinstance(last, Literal) and last.dtype.kind != "f" and op.name in _BY_CONSTANT:
            operands = [self.names.value(value.operands[0]), functions.literal(last.number, last.dtype)]
        else:
            operands = [self.names.value(operand) for operand in value.operands]

        def filled(template: str) -> str:
            return functions.expression(template, operands, last.dtype, value.dtype)

        fast = filled(self._expression(value))
        if not (op.escape and value.escapes):
            return [self._let(value, fast)]
        unusual, slow = map(filled, op.escape)
        if fast_path:
            return [{"kind": "flag", "condition": unusual}, self._let(value, fast)]
        return [self._let(value, f"{unusual} ? {slow} : {fast}")]

    def _check(self, value: Checked) -> Context:
        checked, holds = map(self.names.value, value.operands)
        self.names.values[value] = checked
        self.checks.append(value.check)
        reported = checked if "{value}" in value.check.message else "0"
        return {"kind": "check", "holds": holds, "value": reported, "check": len(self.checks) - 1}

    def _bounds(self, var: Var, own: Range, is_innermost: bool = False) -> Context:
        names, tile = self.names, own.tile
        if tile is None and own.limit:
            begin, end = "0", self._lengths[own.limit]
            if own.skipped:
                end = f"({end} - {names.integer('n', None, own.skipped)})"
            if own.skipped + own.high < own.limit:
                end = f"lt_min({end}, {names.integer('n', None, own.high)})"
            if own.scale > 1:
                end = f"{end} * {names.integer('n', None, own.scale)}"
        elif tile is None:
            length = own.high * own.scale  # named for each loop, in case two are equal only by chance
            is_literal = own.nominal <= (EXACT if is_innermost else 4)
            is_literal |= is_innermost and length in self._weight_sizes
            begin, end = "0", str(length) if is_literal else names.number("n", object(), length)
        else:
            begin, end = self._ends(tile).values()
            if own.low > 0:
                begin = f"lt_max({begin}, {names.integer('n', None, own.low)})"
            if own.high < tile.extent:
                end = f"lt_min({end}, {names.integer('n', None, own.high)})"
            if own.scale > 1:
                scale = names.integer("n", None, own.scale)
                begin, end = f"{begin} * {scale}", f"{end} * {scale}"
        return {"var": names.counter(var), "begin": begin, "end": end}

    def _steps(self, loop: For, is_innermost: bool) -> Context:
        bounds = self._bounds(loop.var, loop.range, is_innermost)
        begin, end = bounds["begin"], bounds["end"]
        if loop.left_by > 1:
            length = end if begin == "0" else f"({end} - {begin})"
            return bounds | {"begin": f"{end} - {length} % {loop.left_by}"}
        return bounds | {"end": f"{end} - {loop.group - 1}", "step": loop.group} if loop.group > 1 else bounds

    def _for(self, loop: For) -> Context:
        escapes = any(isinstance(s, Apply) and s.escapes for s in loop.body)
        fast_path = escapes and loop.vector and loop.repeatable
        return {
            "kind": "for",
            **self._steps(loop, loop.vector),
            "vector": loop.vector,
            "body": self.block(loop.body, fast_path),
            "prefetches": [self.names.place(buffer, index) for buffer, index in loop.prefetches],
            "line": CACHE_LINE // max([buffer.dtype.itemsize for buffer, _ in loop.prefetches], default=1),
            "careful": self.block(loop.body) if fast_path else None,
        }

    def _fold(self, loop: For) -> Context:
        body = self.block(loop.body)
        return {"kind": "fold", **self._bounds(loop.var, loop.range, True), "body": body} | fold_context(
            loop, [self._name(fold, fold.op.reduction or "fold") for fold in loop.folds], self.names
        )

    def _call(self, call: RoutineCall) -> Context:
        dtype = call.operands[-1][0].dtype
        if call.routine == "matmul":
            source = routines.matmul(dtype, bool(call.tables[0]), bool(call.tables[1]), call.is_packed)
        else:
            source = routines.transpose(dtype.itemsize)
        self.routines.setdefault(source.digest, source)
        operands = self._operands(call)
        return {
            "kind": "call",
            "routine": call.routine,
            "tag": functions.tag(dtype),
            "slot": list(self.routines).index(source.digest),
            "loops": [self._bounds(var, own) for var, own in call.loops],
            "operands": operands,
            "accumulates": call.accumulates,
            "absorbs": call.absorbs,
            "may_be_empty": any(own.limit for _, own in call.loops),
            "tables": [self.names.place(*place) for tables in call.tables for place in tables],
        }

    def _operands(self, call: RoutineCall) -> list[Context]:
        return [
            {
                "place": self.names.place(buffer, index),
                "strides": [self._stride(buffer, index.coefficient(var)) for var, _ in call.loops],
            }
            for buffer, index in call.operands
        ]

    def _invoke(self, invoke: Invoke) -> Context:
        function, names = invoke.function, self.names
        if invoke.check:
            self.checks.append(invoke.check)
        context: Context = {
            "kind": "invoke",
            "arrays": [f"&{names.place(*place)}" for place in (*invoke.operands, *invoke.written)],
            "check": len(self.checks) - 1 if invoke.check else None,
        }
        if isinstance(function, HostCall):
            self.routines[len(self.routines)] = function
            return context | {"slot": len(self.routines) - 1}
        if isinstance(function, Shared):
            source = routines.of_arrays(function.routine)
            self.routines.setdefault(source.digest, source)
            self.threads = max(self.threads, function.threads)
            arrays = ", ".join(f"(void *){array}" for array in context["arrays"])
            called = f"((lt_array_routine *)launch->routines[{list(self.routines).index(source.digest)}])"
            return context | {
                "slot": None,
                "function": called,
                "numbers": ["launch"],
                "arrays": [f"(void *[]){{ {arrays} }}"],
            }
        if function.status is not None:
            result, start = invoke.written[0]
            context["status"] = names.place(result, start + function.status)
        return context | {
            "slot": None,
            "function": f"lt_{function.function}_{functions.tag(invoke.operands[0][0].dtype)}",
            "numbers": [
                *([names.index(invoke.part), str(function.parts)] if function.parts else []),
                *[self._lengths.get(n) or names.integer("n", object(), n) for n in function.numbers],
            ],
        }

    def _stride(self, owner: object, stride: int) -> str:
        return ("-" if stride < 0 else "") + self.names.integer("stride", owner, abs(stride))
