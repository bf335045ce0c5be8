"""Where an exported kernel differs from a compiled one: it has no executor, and its numbers are literals."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence

from lazytensor.backends import functions
from lazytensor.backends.c_names import Context, Names
from lazytensor.backends.c_statements import Statements
from lazytensor.backends.export.identifiers import identifier
from lazytensor.graph.dtypes import INT64, DType
from lazytensor.graph.size_classes import round_up
from lazytensor.runtime.plan import Check
from lazytensor.schedule.kernels import Kernel
from lazytensor.schedule.memory import CACHE_LINE
from lazytensor.schedule.statements import For, Invoke, Repeat, RoutineCall, Statement, accesses, walk
from lazytensor.schedule.tiling import TiledAxis
from lazytensor.schedule.values import Buffer, Checked, Literal, Value

STACK_BYTES = 384  # for a kernel's small arrays, and as much again for carries' next values
PANEL_DEPTH, PANEL_COLUMNS = 128, 8  # as in export/functions/matmul.c.j2


class ExportedNames(Names):
    """Its scratch memory holds the tiles, and then the small arrays that the stack has no room for."""

    # At -O3, gcc 12 loses terms when it vectorises an array of integer totals. It may reorder one by itself.
    has_integer_lanes = False

    def __init__(
        self, kernel: Kernel, scratch: tuple[Mapping[Buffer, int], int], for_reading: bool, model: str
    ) -> None:
        self._model, self._stack_bytes, self.scratch_bytes = model, 0, scratch[1]
        super().__init__(kernel, scratch[0], for_reading)

    @property
    def vector_bytes(self) -> int:
        return 16

    def _readable(self, buffer: Buffer, role: str) -> str:
        return identifier(
            super()._readable(buffer, role), self._model, {*self._buffer_names.values(), "rest"}
        )

    def number(self, stem: str, key: Hashable, value: int | float, dtype: DType = INT64) -> str:
        return functions.literal(value, dtype)

    def value(self, value: Value) -> str:
        if isinstance(value, Literal):
            return functions.literal(value.number, value.dtype)
        return super().value(value)

    def off_the_stack(self, buffer: Buffer) -> str | None:
        self._stack_bytes += buffer.bytes * (buffer.size > 1)
        if buffer.size == 1 or self._stack_bytes <= STACK_BYTES:
            return None
        offset = self.scratch_bytes
        self.scratch_bytes += round_up(buffer.bytes, 8)
        return f"scratch + {offset}"


class ExportedStatements(Statements):
    """`code_for` numbers the errors, and `launch` gives the statement that calls an inner kernel."""

    def __init__(
        self, names: Names, code_for: Callable[[Check], int], launch: Callable[[Kernel], Context]
    ) -> None:
        super().__init__(names)
        self.fails = False
        self.rest_bytes = 0  # what products and inner kernels need, one at a time, beyond its own scratch
        self._code_for, self._launching = code_for, launch
        self._retyped: set[Buffer] = set()

    def whole(self, kernel: Kernel) -> list[Context]:
        """All of the kernel's tasks, one after another."""
        self._note_pool(kernel.scratch, kernel.statements)
        before, body, after = map(self.block, (kernel.before, kernel.body, kernel.after))
        for axis in sorted(kernel.tiles, key=lambda axis: (not axis.looped, -axis.number)):
            if axis.is_reduced:  # each share leaves a partial result
                share = self.names.counter(axis.share)
                first = f"{share} * {self._span(axis)}"
                body = self._tiles(
                    axis, first, f"lt_min({first} + {self._span(axis)}, {self._extent(axis)})", body
                )
                body = [*before, *body, *after] if axis.looped else body
                body = [_loop(share, "0", str(axis.shares), body)]
            else:
                body = self._tiles(axis, "0", self._extent(axis), body)
        return body

    def _tiles(self, axis: TiledAxis, first: str, last: str, body: list[Context]) -> list[Context]:
        start, stop = self._ends(axis).values()
        if type(axis.extent) is int and axis.size >= (axis.span if axis.is_reduced else axis.extent):
            return [_counter(start, first), _counter(stop, last), *body]
        body = [_counter(stop, f"lt_min({start} + {axis.size}, {self._extent(axis)})"), *body]
        return [_loop(start, first, last, body, step=axis.size)]

    def _note_pool(self, buffers: Collection[Buffer], statements: Sequence[Statement]) -> None:
        """These take turns in one block of memory. A RoutineCall's or a loop's room holds several types."""
        has_rooms = any(isinstance(statement, Invoke | Repeat) for statement in walk(statements))
        if len(buffers) > 1 and (has_rooms or len({buffer.dtype for buffer in buffers}) > 1):
            self._retyped.update(buffers)

    def _statement(self, statement: Statement, fast_path: bool) -> list[Context]:
        fence = []
        if self._retyped and (fresh := self._retyped & {buffer for buffer, _, _ in accesses([statement])}):
            self._retyped -= fresh
            fence = [_do("LT_NEW_TYPE")]
        return fence + super()._statement(statement, fast_path)

    def _repeat(self, repeat: Repeat) -> Context:
        self._note_pool(repeat.offsets, repeat.body)
        context = super()._repeat(repeat)
        read = {buffer for buffer, _, is_write in accesses(repeat.body) if not is_write}
        read.update(carry.following for carry in repeat.stage.carries)
        unread = [_do(f"(void){self.names.name(b)}") for b in repeat.local if b not in read]
        return context | {"nanoseconds": None, "body": context["body"] + unread}

    def _for(self, loop: For) -> Context:
        return _loop(**self._steps(loop, False), body=self.block(loop.body))

    def _fold(self, loop: For) -> Context:
        return super()._fold(loop) | {"prefetches": []}

    def _cast(self, source: DType, result: DType) -> str | None:
        if source.kind != "f" or result.kind not in "iu":
            return None
        through = {"uint64": "uint64", "int64": "int64", "uint32": "int64"}.get(result.name, "int32")
        return f"{'' if through == result.name else '({T})'}lt_to_{through}_{{t}}({{0}})"

    def _launch(self, kernel: Kernel) -> Context:
        call = self._launching(kernel)
        self.fails |= call["fails"]
        self.rest_bytes = max(self.rest_bytes, call["scratch_bytes"])
        return call

    def _check(self, value: Checked) -> Context:
        return self._failure(f"!{super()._check(value)['holds']}", value.check)

    def _invoke(self, invoke: Invoke) -> Context:
        parts = super()._invoke(invoke)
        call = f"{parts['function']}({', '.join(parts['numbers'] + parts['arrays'])})"
        return self._failure(call, invoke.check) if invoke.check else _do(call)

    def _failure(self, condition: str, check: Check) -> Context:
        self.fails = True
        return {"kind": "fail", "condition": condition, "code": f"LT_ERROR_{self._code_for(check)}"}

    def _call(self, call: RoutineCall) -> Context:
        loops, operands = [self._bounds(var, own) for var, own in call.loops], self._operands(call)
        if call.routine == "transpose":
            copy = {"kind": "store", "place": operands[1]["place"], "value": operands[0]["place"]}
            for loop in reversed(loops):
                copy = _loop(**loop, body=[copy])
            return copy
        dtype, depth = call.operands[-1][0].dtype, call.loops[-1][1]
        panel = min(depth.high * depth.scale, PANEL_DEPTH) * PANEL_COLUMNS * dtype.itemsize
        self.rest_bytes = max(self.rest_bytes, round_up(panel, CACHE_LINE))
        tables = [
            [f"&{self.names.place(*place)}" for place in own] or ["NULL"] * 2 for own in call.tables[:2]
        ]
        return {
            "kind": "product",
            "function": f"lt_{'window_' if any(call.tables) else ''}matmul_{functions.tag(dtype)}",
            "loops": loops,
            "operands": operands,
            "accumulates": call.accumulates,
            "absorbs": call.absorbs,
            "may_be_empty": any(own.limit for _, own in call.loops),
            "tables": tables[0] + tables[1] if any(call.tables) else [],
        }


def _do(text: str) -> Context:
    return {"kind": "do", "text": text}


def _counter(name: str, value: str) -> Context:
    return {"kind": "let", "type": "int64_t", "name": name, "value": value}


def _loop(var: str, begin: str, end: str, body: list[Context], **step: int) -> Context:
    bounds = {"var": var, "begin": begin, "end": end, **step}
    return {"kind": "for", **bounds, "body": body, "vector": False, "prefetches": [], "careful": None}
