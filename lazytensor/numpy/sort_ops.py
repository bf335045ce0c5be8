"""The rows of the array op table that sort and search the last axis of a real array."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Call, Core, InC, registered
from lazytensor.graph.dtypes import INT64, Array
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import element_count, is_static
from lazytensor.graph.size_classes import typical

_MAX_RANKED = 8  # a row this short is sorted by comparing every pair
_SLACK = 256  # keys that the sorting network may touch after the last
_MAX_POSITIONS = 1 << 31  # two positions must fit in one integer
_MAX_BUCKETS = 1 << 18
_MAX_PARTS = 16
_SEARCHES_PER_PART = 4096


def _sort_in_c(function: str, row: Core) -> InC | None:
    length = cast(int, row.shape[0])
    if length <= _MAX_RANKED:
        return InC(f"short_{function}", (length,), 0, length * length)
    if function == "argsort" and length > _MAX_POSITIONS:
        return None
    key = 8 if function == "argsort" else max(row.dtype.itemsize, 4)
    # Each part reads the whole row.
    parts = 1 if length < 1 << 15 or not is_static(row.shape) else 4 if length < 1 << 22 else 8
    nanoseconds = 30 + key * typical(length) * typical(length).bit_length() // 32
    return InC(function, (length,), 2 * key * (length + parts * _SLACK), nanoseconds, parts=parts)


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
    parts, buckets = 1, 0
    if is_static((length, count)):
        parts = min(max(count // max(_SEARCHES_PER_PART, min(length, _MAX_BUCKETS)), 1), _MAX_PARTS)
        # Each part fills a table, which only many searches repay.
        if length <= min(2 * count // parts, _MAX_POSITIONS - 1):
            buckets = min(count // min(parts, 4), _MAX_BUCKETS)
    numbers, nanoseconds = (int(right), length, count, buckets), typical(count) * length.bit_length()
    return InC("searchsorted", numbers, 4 * (buckets + 1) * parts, nanoseconds, parts=parts)


def search(row: Node, values: Node, *, right: bool) -> Node:
    """Where each value belongs in the one sorted `row`."""
    if not is_static(values.shape):
        return build.call(SEARCHSORTED, row, values, right=right)
    flat = build.reshape(values, (element_count(values.shape),))
    return build.reshape(build.call(SEARCHSORTED, row, flat, right=right), values.shape)


def _search_in_lanes(call: Call, operands: Sequence[Node], batched: Sequence[bool]) -> Node | None:
    (rows, values), right = operands, bool(dict(call.options)["right"])
    return search(rows, values, right=right) if len(rows.shape) == 1 else None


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
