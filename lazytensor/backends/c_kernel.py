"""Kernel -> C source and the step that launches it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Sequence

from lazytensor.backends import functions, routines
from lazytensor.backends.c_names import Context, Names
from lazytensor.backends.c_poison import scratch_poison
from lazytensor.backends.c_statements import Statements
from lazytensor.runtime import templates
from lazytensor.runtime.plan import Location, Source, Step
from lazytensor.schedule.kernels import Kernel
from lazytensor.schedule.loops import LoopKernel
from lazytensor.schedule.values import Buffer


def step(kernel: Kernel, locate: Callable[[Buffer], Location] | None, beside_previous: bool = False) -> Step:
    """Without `locate`, the step is inside a loop, which gives it its buffers."""
    offsets, scratch_bytes = _scratch(kernel)
    statements = Statements(Names(kernel, offsets, for_reading=False))
    context = _context(kernel, statements)
    # The context and the templates decide the text, so a warm start need not render it.
    digest = hashlib.sha256(repr((context, templates.fingerprint())).encode()).hexdigest()
    symbol = f"kernel_{digest[:16]}"
    return Step(
        source=Source(digest, symbol, lambda: _rendered([context | {"symbol": symbol, "comment": ()}])),
        buffers=tuple(map(locate, statements.names.arguments)) if locate else (),
        numbers=tuple(statements.names.numbers),
        routines=tuple(statements.routines.values()),
        checks=tuple(statements.checks),
        tasks=kernel.tasks,
        scratch_bytes=scratch_bytes,
        nanoseconds=min(kernel.nanoseconds, 2**62),
        beside_previous=beside_previous,
        is_loop=isinstance(kernel, LoopKernel),
        inner=tuple(step(inner, None) for inner in statements.launched),
        threads=statements.threads,
        poison=scratch_poison(offsets, scratch_bytes),
    )


def readable_source(kernels: Iterable[tuple[Kernel, str, Sequence[str]]]) -> str:
    """The C of these kernels as compiled, but with the user's names, and with each its symbol and comment."""
    return _rendered(
        [
            _context(kernel, Statements(Names(kernel, _scratch(kernel)[0], for_reading=True)))
            | {"symbol": symbol, "comment": [as_comment(line) for line in comment]}
            for kernel, symbol, comment in kernels
        ]
    )


def as_comment(text: str) -> str:
    printable = "".join(c if c.isprintable() and c != "\\" else " " for c in text)
    return printable.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ? ")


def _context(kernel: Kernel, statements: Statements) -> Context:
    names = statements.names
    tiles = [statements.tile(axis) for axis in kernel.tiles]
    for tile, axis in zip(tiles[1:], kernel.tiles[1:], strict=True):
        tile["shares"] = names.number("shares", axis, axis.shares)
    return {
        "tiles": tiles,
        "looped": next((tile for tile in tiles if tile["span"]), None),
        "before": statements.block(kernel.before),
        "body": statements.block(kernel.body),
        "after": statements.block(kernel.after),
        "buffers": names.buffer_declarations,
        "numbers": names.number_declarations,
        "repeats": isinstance(kernel, LoopKernel),
        "needs_libm": statements.needs_libm,
    }


def _rendered(contexts: Sequence[Context]) -> str:
    text = "\n".join(templates.render("c/kernel.c.j2", **context) for context in contexts)
    needs_libm = any(context["needs_libm"] for context in contexts)
    prelude = templates.render("c/kernel_prelude.h.j2", needs_libm=needs_libm)
    return "\n".join(filter(None, [prelude, functions.definitions(text), text]))


def _scratch(kernel: Kernel) -> tuple[dict[Buffer, int], int]:
    return scratch_for(kernel, max(map(routines.matmul_scratch_bytes, kernel.product_dtypes), default=0))


def scratch_for(kernel: Kernel, packing: int) -> tuple[dict[Buffer, int], int]:
    """Offsets in a task's scratch memory, and its size. A product's `packing` room comes first."""
    room = kernel.scratch_room
    return {buffer: packing + offset for buffer, offset in room.offsets.items()}, packing + room.size
