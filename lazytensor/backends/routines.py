"""Shared C functions that kernels call. Each is compiled once per dtype.

The matrix product and the transpose work on one tile: the kernel does the threading, batching and epilogue.
"""

import hashlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from lazytensor.graph.array_ops import Routine
from lazytensor.runtime import target, templates
from lazytensor.runtime.plan import Source
from lazytensor.schedule.products import SMALL_FACTOR_BYTES, TILE_ROWS, panel_columns

LINE_BYTES = 64
SHUFFLE_LANE_BYTES = 16  # shuffles are cheapest when no element leaves its part of the vector this wide


class Blocking(NamedTuple):
    """How the matrix product cuts up its work. Sizes count elements unless they say bytes."""

    tile_rows: int = TILE_ROWS
    short_tile_rows: int = 4  # two of these take the last 8 rows, so an even count wastes nothing
    depth: int = 256  # this much of a tile's rows of A stays in L1
    packed_depth: int = 384  # with nothing to pack, fewer trips to C are worth more
    b_block_bytes: int = 256 << 10  # this much of packed B stays in L2
    packed_block_bytes: int = 96 << 10  # or this much of a constant, and as much again on its way there
    a_block_rows: int = 48  # a transposed A is packed this many rows at a time: whole tiles, whole lines
    a_in_place_bytes: int = 16 << 10  # a transposed A that spans less is not packed
    b_in_place_rows: int = 8  # no more rows of A than this do not repay packing B
    b_in_place_bytes: int = SMALL_FACTOR_BYTES
    b_in_place_depth: int = 16  # rows of an unpacked B walked at once: few enough for the CPU to prefetch
    dot_rows: int = 2  # the tile of the path that vectorises along the depth
    dot_columns: int = 4
    dot_least_depth: int = 64  # below this, adding up each vector's lanes costs too much
    dot_depth: int = 1024
    prefetch_rows: int = 8  # how far ahead packing fetches
    unroll: int = 4  # of the whole tile's loop


BLOCKING = Blocking()


class Shuffle(NamedTuple):
    """Picks lanes from two vectors of the previous round, numbered as if joined end to end."""

    first: int
    second: int
    lanes: tuple[int, ...]


def matmul(
    dtype: DTypeLike, a_windows: bool = False, b_windows: bool = False, b_packed: bool = False
) -> Source:
    """C = A B, or C += A B, for float32 or float64.

    `void f(int64_t m, int64_t n, int64_t k, const T *a, int64_t a_row, int64_t a_col, const T *b,
    int64_t b_row, int64_t b_col, T *c, int64_t c_row, int64_t mode, char *scratch)`

    `mode` is 1 to add to C, plus 2 if a zero absorbs an infinity or NaN.

    Strides count elements and may have any sign, or be zero in A and B; m, n and k are at least 1.
    The order of summation depends on the sizes and strides, so a kernel must cut its tiles in the same
    way at every thread count.

    With windows there is a last argument, `const int64_t *const *offsets`: for each such factor, a table of
    where its rows start and one of where its columns are in them. A packed B starts at a panel, of
    `b_row` columns and `b_col` rows.
    """
    forms = {"a_windows": a_windows, "b_windows": b_windows, "b_packed": b_packed}
    context = _matmul_context(np.dtype(dtype).itemsize) | forms
    return _source("matmul", context, "".join(f"_{name}" for name, chosen in forms.items() if chosen))


def matmul_scratch_bytes(dtype: DTypeLike) -> int:
    """How much 64-byte aligned scratch memory `matmul` needs, whatever the sizes."""
    itemsize = np.dtype(dtype).itemsize
    return int(_matmul_context(itemsize)["scratch_elements"]) * itemsize


def transpose(itemsize: int) -> Source:
    """target[j * target_row + i] = source[i * source_row + j], for elements of 4 or 8 bytes.

    `void f(int64_t rows, int64_t columns, const void *source, int64_t source_row, void *target,
    int64_t target_row)`
    """
    return _source("transpose", _vector_context(itemsize))


def of_arrays(routine: Routine) -> Source:
    """The function that does a whole Call."""
    context = _vector_context(routine.dtype.itemsize) | {"registers": target.host().vector_registers}
    return _source(routine.name, context | dict(routine.form), "".join(f"_{x}" for _, x in routine.form))


def _source(name: str, context: dict[str, Any], form: str = "") -> Source:
    suffix = context["t"] + form  # several forms may share a file
    symbol = f"lt_{name}_{suffix}"
    identity = repr((symbol, templates.fingerprint(), context))

    def render() -> str:
        rounds = _transposing_rounds(context["lanes"], SHUFFLE_LANE_BYTES // context["itemsize"])
        return templates.render(f"c/routines/{name}.c.j2", symbol=symbol, s=suffix, rounds=rounds, **context)

    return Source(hashlib.sha256(identity.encode()).hexdigest(), symbol, render)


def _vector_context(itemsize: int) -> dict[str, Any]:
    return {
        "real": {4: "float", 8: "double"}[itemsize],
        "t": f"f{8 * itemsize}",
        "itemsize": itemsize,
        "lanes": target.host().vector_bytes // itemsize,
        "line": LINE_BYTES // itemsize,
    }


def _matmul_context(itemsize: int) -> dict[str, Any]:
    context, blocking = _vector_context(itemsize), BLOCKING
    line = context["line"]
    tile_columns = panel_columns(np.dtype(f"f{itemsize}"))
    tile_vectors = tile_columns // context["lanes"]
    panels = max(1, blocking.b_block_bytes // (blocking.depth * tile_columns * itemsize))
    # A spare line after each panel and group keeps neighbours out of each other's cache sets.
    panel_elements = blocking.depth * tile_columns + line
    group_elements = blocking.depth * blocking.tile_rows + line
    groups = blocking.a_block_rows // blocking.tile_rows + 1
    return context | {
        "blocking": blocking,
        "tile_vectors": tile_vectors,
        "tile_columns": tile_columns,
        "a_lines_per_tile": -(-blocking.depth // (line * panels)),
        "group_elements": group_elements,
        "edge_offset": panels * panel_elements,
        "a_offset": (panels + 1) * panel_elements,
        "scratch_elements": -(-((panels + 1) * panel_elements + groups * group_elements) // line) * line,
    }


def _transposing_rounds(lanes: int, narrow: int) -> list[list[Shuffle]]:
    """Rounds of shuffles that transpose `lanes` vectors, each shuffle one instruction on x86 and Arm.

    Interleaving transposes every square of side `narrow`. Swapping ever larger squares across the
    diagonal does the rest.
    """

    def interleave(row: int) -> Shuffle:
        first = row - row % narrow + row % narrow // 2
        half = row % 2 * narrow // 2
        picks = (i - i % narrow + half + i % narrow // 2 + i % 2 * lanes for i in range(lanes))
        return Shuffle(first, first + narrow // 2, tuple(picks))

    def swap(row: int, side: int) -> Shuffle:
        picks = ((i & ~side) + (row & side) + (lanes if i & side else 0) for i in range(lanes))
        return Shuffle(row & ~side, row | side, tuple(picks))

    return [
        [interleave(row) if side < narrow else swap(row, side) for row in range(lanes)]
        for side in (1 << power for power in range(lanes.bit_length() - 1))
    ]
