"""A long list of lists or of small arrays, such as a graph's neighbours, as one table with offsets.

A row that is read from it is a copy. Tracing starts again without the table wherever that could show.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from lazytensor.capture import blocks, forms
from lazytensor.capture.aliases import REPEATED
from lazytensor.capture.outer import MAX_CONSTANT_BYTES
from lazytensor.capture.session import active
from lazytensor.capture.values import Restart
from lazytensor.graph.dtypes import SUPPORTED
from lazytensor.graph.shapes import is_static
from lazytensor.tensor.tensor import Tensor, node_of

_MIN_LISTS, _MIN_ARRAYS = 9, 65  # fewer arrays, such as a network's layers, are better unrolled


def table(found: Sequence[Any]) -> Callable[[Tensor], Any] | None:
    """What gives the row at a position within the list, if the rows allow."""
    session = active()
    hint = session.hints[session.site]
    if len(found) < _MIN_LISTS or hint.keeps_rows or session.lessons.tags:
        return None
    rows = list(map(session.present, found))
    is_lists = all(type(x) is list for x in rows)
    if (row_at := _of_lists(rows) if is_lists else _of_arrays(rows)) is None:
        return None

    def give_up() -> NoReturn:
        hint.keeps_rows = True
        raise Restart

    def read(position: Tensor) -> Any:
        copy = forms.merged(session.made(row_at(position)))
        owners = list(map(session.owner, rows))
        session.aliases.merge(session.site, [copy], [[REPEATED, *owners]])
        session.aliases.forbid_writes([copy, *owners], give_up)
        return copy

    return read


def _span(rows: Sequence[Any], position: Tensor) -> slice:
    offsets = Tensor(node_of(np.cumsum([0, *map(len, rows)])))
    return slice(offsets[position], offsets[position + 1])


def _of_lists(rows: list[Any]) -> Callable[[Tensor], Any] | None:
    session, count = active(), sum(map(len, rows))
    rows = [session.outer.listings.items(x, count) if session.is_outer(x) else x for x in rows]
    flat = list(itertools.chain.from_iterable(rows))
    block = None if not flat or blocks.has_blocks(flat) else blocks.as_block(flat)
    if block is None or not block.columns or not blocks.is_data(block.element):
        return None
    return lambda position: blocks.sliced(block, _span(rows, position))


def _of_arrays(rows: list[Any]) -> Callable[[Tensor], Any] | None:
    if len(rows) < _MIN_ARRAYS or not all(type(x) in (np.ndarray, Tensor) and x.ndim for x in rows):
        return None
    is_alike = len({(x.dtype, x.shape[1:]) for x in rows}) == 1 and all(is_static(x.shape) for x in rows)
    if (
        not is_alike
        or rows[0].dtype not in SUPPORTED
        or np.mean([x.nbytes for x in rows]) > MAX_CONSTANT_BYTES
    ):
        return None
    whole = Tensor(node_of(np.concatenate(rows)))
    if len(set(map(len, rows))) == 1:
        return lambda position: whole.reshape(len(rows), *rows[0].shape)[position].copy()
    return lambda position: whole[_span(rows, position)].copy()
