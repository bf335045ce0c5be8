"""What a kernel's C calls its buffers and numbers, and which numbers it gets at run time.

Large extents, strides and most constants stay out of the text, so that other sizes, other layers and
other steps of an unrolled loop share the compiled kernel.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from typing import Any

from lazytensor.backends import functions
from lazytensor.graph.dtypes import INT64, DType
from lazytensor.graph.nodes import Input
from lazytensor.graph.size_classes import EXACT
from lazytensor.runtime import target
from lazytensor.schedule.index import Atom, Division, Index, Lookup, Var
from lazytensor.schedule.kernels import Kernel
from lazytensor.schedule.statements import For
from lazytensor.schedule.values import Buffer, Literal, Value

Context = dict[str, Any]

_LONG_LOOP = 2048  # a shorter one does not repay the time to compile gathers
_SHUFFLED_STRIDES = (2, 3, 4)
_COUNTERS = {"loop": "i", "start": "start", "share": "share"}
_RESERVED = re.compile(
    r"[a-z]+\d+(_[a-z]+)?|_.*|lt_.*|LT_.*|u?int\d+_t|launch|task|scratch|first|last|end|strip|half|lane|poll_countdown"
    r"|spare|unusual|auto|bool|break|case|char|const|continue|default|do|double|else|enum|extern|false|float"
    r"|for|goto|if|inline|int|long|register|restrict|return|short|signed|sizeof|static|struct|switch|true"
    r"|typedef|union|unsigned|void|volatile|while|asm|typeof|linux|unix"
)


def memory_type(dtype: DType) -> str:
    """Compilers vectorise bytes more readily than bools, and any byte but 0 is true to NumPy."""
    return "uint8_t" if dtype.kind == "b" else functions.c_type(dtype)


class Names:
    """With `for_reading`, buffers take the user's names, and run-time numbers show their values."""

    has_integer_lanes = True

    def __init__(self, kernel: Kernel, scratch_offsets: Mapping[Buffer, int], for_reading: bool) -> None:
        self.for_reading = for_reading
        self.numbers: list[int | float] = []
        self.number_declarations: list[Context] = []
        self.values: dict[Value, str] = {}
        self.vectorised: For | None = None  # the vector loop that is being written
        self._number_names: dict[Hashable, str] = {}
        self._buffer_names: dict[Buffer, str] = {}
        self._is_in_series = any(stage.alone for stage in kernel.stages)  # its like have other offsets
        self._origins = _origins(kernel, self._is_in_series)
        self.arguments = [buffer for buffer in kernel.buffers if buffer not in kernel.scratch]
        self.buffer_declarations = [
            self._declare(kernel, buffer, scratch_offsets) for buffer in kernel.buffers
        ]

    @property
    def vector_bytes(self) -> int:
        return target.host().vector_bytes

    def off_the_stack(self, buffer: Buffer) -> str | None:
        """The address for one of a loop's small arrays, unless it is to be a local variable."""
        return None

    def _declare(self, kernel: Kernel, buffer: Buffer, scratch_offsets: Mapping[Buffer, int]) -> Context:
        is_scratch, is_written = buffer in kernel.scratch, buffer in kernel.written
        name = self.name(buffer, "tile" if is_scratch else "out" if is_written else "in")
        offset = scratch_offsets[buffer] if is_scratch else self._origins.get(buffer)
        return {
            "name": name,
            "type": ("" if is_written else "const ") + memory_type(buffer.dtype),
            "slot": None if is_scratch else self.arguments.index(buffer),
            "offset": None if offset is None else self.number("offset", buffer, offset),
        }

    def name(self, buffer: Buffer, role: str = "") -> str:
        """The buffer's name. The first to ask says what role it has."""
        if buffer not in self._buffer_names:
            plain = f"{role}{len(self._buffer_names)}"
            self._buffer_names[buffer] = self._readable(buffer, role) if self.for_reading else plain
        return self._buffer_names[buffer]

    def _readable(self, buffer: Buffer, role: str) -> str:
        node = buffer.node
        name = re.sub(r"\W+", "_", (isinstance(node, Input) and node.name) or node.op, flags=re.ASCII).strip(
            "_"
        )
        name = name[:40] + ("" if role == "in" and isinstance(node, Input) else f"_{role}")
        if not name[:1].isalpha():
            name = f"array_{name}"
        name += "_in" if _RESERVED.fullmatch(name) else ""
        taken = self._buffer_names.values()
        return name if name not in taken else f"{name}_{len(taken)}"

    def number(self, stem: str, key: Hashable, value: int | float, dtype: DType = INT64) -> str:
        """The name of a number given at run time."""
        name = self._number_names.get((stem, key))
        if name is None:
            name = self._number_names[stem, key] = f"{stem}{len(self.numbers)}"
            self.numbers.append(value)
            self.number_declarations.append(
                {
                    "name": name,
                    "type": functions.c_type(dtype),
                    "member": "real" if dtype.kind == "f" else "integer",
                    "note": str(dtype.type(value) if dtype.kind == "f" else value)
                    if self.for_reading
                    else "",
                }
            )
        return name

    def integer(self, stem: str, owner: Hashable, value: int) -> str:
        """A small integer as it is, and a large one by name."""
        return str(value) if abs(value) <= EXACT else self.number(stem, (owner, value), value)

    def value(self, value: Value) -> str:
        if not isinstance(value, Literal):
            return self.values[value]
        number = value.number.item()
        if _is_plain(number):
            return functions.literal(number, value.dtype)
        if value.dtype.kind == "u" and number >= 2**63:
            number -= 2**64
        return self.number("c", (value.dtype, value.number.tobytes()), number, value.dtype)

    def place(self, buffer: Buffer, index: Index) -> str:
        return f"{self._buffer_names[buffer]}[{self.index(index - self._origins.get(buffer, 0), buffer)}]"

    def index(self, index: Index, owner: Hashable = None) -> str:
        terms: list[tuple[int, str, Atom]] = []
        for atom, coefficient in sorted(index.terms.items(), key=_term_order):
            text = self._atom(atom, owner)
            if isinstance(atom, Var) and atom.role == "start" and terms and terms[-1][0] == -coefficient:
                coefficient, counter, atom = terms.pop()
                text = f"({counter} - {text})"
            terms.append((coefficient, text, atom))
        text = ""
        for coefficient, term, atom in terms:
            scaled = (
                term if abs(coefficient) == 1 else f"{term} * {self._stride(atom, owner, abs(coefficient))}"
            )
            text += f" {'-' if coefficient < 0 else '+'} {scaled}"
        if index.constant or not text:
            text += f" {'-' if index.constant < 0 else '+'} {self._shift(owner, abs(index.constant))}"
        if len(terms) == 1 and text == f" + {terms[0][1]}" and len(index.terms) == 2:
            return terms[0][1][1:-1]  # a lone difference needs no brackets
        return text[3:] if text[1] == "+" else f"-{text[3:]}"

    def _stride(self, atom: Atom, owner: Hashable, value: int) -> str:
        """gcc gives up on a loop whose known stride it has no shuffles for, but gathers by an unknown one."""
        loop = self.vectorised
        if loop and atom == loop.var and loop.range.nominal >= _LONG_LOOP and value not in _SHUFFLED_STRIDES:
            return self.number("stride", (owner, value), value)
        return self.integer("stride", owner, value)

    def _shift(self, owner: Hashable, value: int) -> str:
        if value and self._is_in_series:
            return self.number("shift", (owner, value), value)
        return self.integer("shift", owner, value)

    def counter(self, var: Var) -> str:
        return f"{_COUNTERS[var.role]}{var.number}"

    def _atom(self, atom: Atom, owner: Hashable) -> str:
        if isinstance(atom, Lookup):
            return self.values[atom.value]
        if isinstance(atom, Division):
            divisor = self.integer("divisor", None, atom.divisor)
            return f"(({self.index(atom.dividend, owner)}) {'%' if atom.remainder else '/'} {divisor})"
        return self.counter(atom)


def _term_order(term: tuple[Atom, int]) -> tuple[int, bool]:
    """Long strides first, and a tile's start just after the counter that it is taken from."""
    return -abs(term[1]), term[1] < 0


def _is_plain(number: bool | int | float) -> bool:
    """Whether a constant is written out: the compiler can make use of these, and they are rarely sizes."""
    return abs(number) in (0, 0.25, 0.5, 1, 2, 3, 4, 8, 16, float("inf")) or number != number


def _origins(kernel: Kernel, all_of_them: bool) -> dict[Buffer, int]:
    """For the arrays that the kernel enters part-way, the element to count from."""
    least: dict[Buffer, int] = {}
    for buffer, index, _ in kernel.accesses:
        if buffer not in kernel.scratch:
            start = max(index.constant, 0)
            least[buffer] = min(start, least.get(buffer, start))
    pieces = {stage.target for stage in kernel.stages if stage.partial}
    return {buffer: start for buffer, start in least.items() if start or all_of_them or buffer in pieces}
