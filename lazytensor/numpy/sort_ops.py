"""The rows of the array op table that sort and search the last axis of a real array."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Call, Core, InC, registered
from lazytensor.graph.dtypes import INT64, Array
from lazytensor.graph.nodes import Broadcast, Node
from lazytensor.graph.shapes import element_count, is_static
from lazytensor.graph.size_classes import typical

# Threads share calls, not the work within one, so many searches are cut into pieces.
_PIECES, _MIN_SHARED_SEARCHES = 64, 1 << 14
_MAX_RANKED = 8  # a row this short is sorted by comparing every pair
_SLACK = 256  # keys that the sorting network may touch after the last
_MAX_POSITIONS = 1 << 31  # two positions must fit in one integer
_MAX_BUCKETS = 1 << 16


def _sort_in_c(function: str, row: Core) -> InC | None:
    length = cast(int, row.shape[0])
    if length <= _MAX_RANKED:
        return InC(f"short_{function}", (length,), 0, length * length)
    if function == "argsort" and length > _MAX_POSITIONS:
        return None
    key = 8 if function == "argsort" else max(row.dtype.itemsize, 4)
    usual = typical(length)
    return InC(function, (length,), 2 * key * (length + _SLACK), 30 + key * usual * usual.bit_length() // 32)


def _sort_pullback(call: Call, cotangent: Node) -> list[Node]:
    """The inverse of the stable permutation, at ties too."""
    zeros, order = build.full(call.shape, 0, call.dtype), build.call(ARGSORT, call.operands[0])
    return [build.scatter(zeros, cotangent, [order], len(call.shape) - 1, distinct=True)]


SORT = registered(
    ArrayOp(
        "sort",
        (1,),
        lambda x: np.sort(x, kind="stable"),
        lambda row: row,
        lambda row: _sort_in_c("sort", row),
        _sort_pullback,
        any_length=True,
        exact=True,
    )
)
ARGSORT = registered(
    ArrayOp(
        "argsort",
        (1,),
        lambda x: np.argsort(x, kind="stable").astype(INT64, copy=False),
        lambda row: Core(row.shape, INT64),
        lambda row: _sort_in_c("argsort", row),
        any_length=True,
        exact=True,
    )
)


def _search(rows: Array, values: Array, *, right: bool) -> Array:
    places = np.empty(values.shape, INT64)
    for at in np.ndindex(values.shape[:-1]):
        places[at] = np.searchsorted(rows[at], values[at], "right" if right else "left")
    return places


def _search_in_c(row: Core, values: Core, *, right: bool) -> InC:
    length, count = cast(int, row.shape[0]), cast(int, values.shape[0])
    buckets = min(4 * length, count, _MAX_BUCKETS) if length <= min(count, _MAX_POSITIONS - 1) else 0
    buckets = buckets if is_static((length, count)) else 0
    numbers = (int(right), length, count, buckets)
    return InC("searchsorted", numbers, 4 * (buckets + 1), typical(count) * length.bit_length())


def search(row: Node, values: Node, *, right: bool) -> Node:
    """Where each value belongs in the one sorted `row`."""
    if not is_static(values.shape):
        return build.call(SEARCHSORTED, row, values, right=right)
    count = element_count(values.shape)
    pieces = _PIECES if count >= _MIN_SHARED_SEARCHES else 1
    padded = build.pad(build.reshape(values, (count,)), 0, 0, -count % pieces)
    in_pieces = build.reshape(padded, (pieces, -(-count // pieces))) if pieces > 1 else padded
    places = build.reshape(build.call(SEARCHSORTED, row, in_pieces, right=right), padded.shape)
    return build.reshape(build.slice_axis(places, 0, slice(count)), values.shape)


def _search_in_lanes(call: Call, operands: Sequence[Node], batched: Sequence[bool]) -> Node | None:
    (rows, values), right = operands, bool(dict(call.options)["right"])
    if len(rows.shape) == 1:
        return search(rows, values, right=right)
    row = call.operands[0]
    in_pieces = call.batch == (_PIECES,) and isinstance(row, Broadcast) and len(row.operands[0].shape) == 1
    if not (in_pieces and batched[0]):
        return None
    # Threads share the lanes instead, because a row for each piece of each lane would be a copy.
    lanes, places = rows.shape[0], (rows.shape[0], *call.shape)
    rows = build.reshape(build.slice_axis(rows, 1, slice(1)), (lanes, rows.shape[-1]))
    values = build.reshape(build.broadcast(values, places), (lanes, element_count(call.shape)))
    return build.reshape(build.call(SEARCHSORTED, rows, values, right=right), places)


SEARCHSORTED = registered(
    ArrayOp(
        "searchsorted",
        (1, 1),
        _search,
        lambda row, values, right: Core(values.shape, INT64),
        _search_in_c,
        in_lanes=_search_in_lanes,
        any_length=True,
        exact=True,
    )
)
