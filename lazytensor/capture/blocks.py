"""Blocks: any number of like items of a list, as one array for each of their parts."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lazytensor.capture import forms, joining, records
from lazytensor.capture.flattening import Flat, Flattener
from lazytensor.capture.session import active
from lazytensor.capture.values import NUMBERS, Block, integer_node, is_number
from lazytensor.graph import build
from lazytensor.graph.dtypes import SUPPORTED
from lazytensor.graph.nodes import Node
from lazytensor.tensor.evaluation import read_value
from lazytensor.tensor.history import next_serial
from lazytensor.tensor.scopes import moments
from lazytensor.tensor.tensor import Tensor, is_known, node_of


def has_blocks(found: Sequence[Any]) -> bool:
    return active().has_blocks and Block in map(type, found)


def flattener() -> Flattener:
    return Flattener(active(), next(moments), next_serial(), False, False)


def as_block(found: Sequence[Any]) -> Block | None:
    """One Block for all these items, if they have a form in common."""
    if len(found) == 1 and type(found[0]) is Block:
        return found[0]
    own = flattener()
    element = _uniform(found)
    form = (
        forms.Rows(element, len(found), len(found)) if element else joining.gathered(list(map(own.of, found)))
    )
    if not isinstance(form, forms.Rows):
        return None
    form = replace(form, element=_loosened(form.element))
    own.rows(form, found, flat := Flat())
    block: Block = form.build(iter([node for node in flat.nodes if node]), [])
    block.sites = frozenset().union(*[x.sites for x in found if type(x) is Block])
    active().aliases.merge(active().site, [block], flat.sources)
    return block


def _uniform(found: Sequence[Any]) -> forms.Form | None:
    """The form of concrete numbers of one type, or of tuples of those, which may be too many to look into."""
    if len(kinds := set(map(type, found))) != 1:
        return None
    if (kind := kinds.pop()) is tuple and len(set(map(len, found))) == 1:
        children = tuple(filter(None, map(_uniform, zip(*found, strict=True))))
        layout = records.Layout(tuple, tuple(range(len(children))))
        return forms.Record(layout, children) if len(children) == len(found[0]) else None
    is_plain = kind in NUMBERS or (issubclass(kind, np.number) and np.dtype(kind) in SUPPORTED)
    fits = is_plain and (kind is not int or max(map(abs, found)) < 2**63)
    return forms.Number(np.dtype(kind), kind in NUMBERS) if fits else None


def _loosened(form: forms.Form) -> forms.Form:
    """With a column even where all the items are the same array or number."""
    if isinstance(form, forms.Same | forms.Window) and form.loose:
        return _loosened(form.loose)
    if isinstance(form, forms.Options):
        return functools.reduce(joining.join, map(_loosened, form.forms))
    if isinstance(form, forms.Record | forms.Listed):
        return replace(form, children=tuple(map(_loosened, form.children)))
    return form


def row(block: Block, position: Any) -> Any:
    """The item at a position that is known to be within it."""
    active().merges.check_fresh(block)
    position = position if block.head is None else block.head + position
    nodes = [node_of(Tensor(column)[position]) for column in block.stored]
    made: list[Any] = []
    found = block.element.build(iter(nodes), made)
    for copy in made:
        active().aliases.link(copy, block, block.sites)
    if id(found) in active().tags.merged:
        active().tags.merged[id(found)] = found, block.sites
    return found


def count_of(block: Block) -> int:
    request = "the length of this list, which unlike np.array of it is taken item by item,"
    return int(read_value(block.length, request) if isinstance(block.length, Tensor) else block.length)


def expanded(found: Sequence[Any]) -> Sequence[Any]:
    """The items one by one, for Python's own code."""
    if not has_blocks(found):
        return found
    rows = [[row(x, at) for at in range(count_of(x))] if type(x) is Block else [x] for x in found]
    return list(itertools.chain.from_iterable(rows))


def with_columns(block: Block) -> Block:
    """The same items with all their values in its columns, even those that are rows of an older array."""
    active().merges.check_fresh(block)
    if (element := _loosened(block.element)) == block.element:
        return block
    flattener().rows(forms.Rows(element, block.capacity, None, grows=block.grows), [block], flat := Flat())
    return Block(element, [node for node in flat.nodes[:-1] if node], block.capacity, block.length, None)


def stacked(found: Sequence[Any]) -> Tensor | None:
    """`np.array` of the items, if they are numbers or arrays of one shape, or sequences of those."""
    if (block := as_block(found)) is None:
        return None
    block = with_columns(block)
    length = int(block.length) if not isinstance(block.length, Tensor) or is_known(block.length) else None
    size = build.run_time_size(integer_node(block.length)) if length is None else length
    columns = iter([_first_rows(column, size) for column in block.columns])

    def array(form: forms.Form) -> Any:
        for _ in range(form.tags):
            next(columns)
        if isinstance(form, forms.Number | forms.Array):
            return Tensor(next(columns))
        if isinstance(form, forms.Same) and (
            is_number(form.value) or isinstance(form.value, np.ndarray | Tensor)
        ):
            node = node_of(active().present(form.value))
            return Tensor(build.broadcast(node, (size, *node.shape)))
        if isinstance(form, forms.Listed) or (
            isinstance(form, forms.Record) and issubclass(form.layout.kind, tuple)
        ):
            parts = [_inner(child) for child in form.children]
            return None if not parts or any(x is None for x in parts) else np.concatenate(parts, 1)
        return None

    def _inner(form: forms.Form) -> Any:
        """With a second axis along the items that it stands for."""
        if not isinstance(form, forms.Rows):
            return None if (found := array(form)) is None else found[:, None]
        own = [next(columns) for _ in form.slots]
        is_plain = (
            isinstance(form.element, forms.Number | forms.Array)
            and form.length is not None
            and not form.is_queue
        )
        return Tensor(own[-2])[:, : form.length] if is_plain else None

    result: Tensor | None = array(block.element)
    return result


def _first_rows(column: Node, size: Any) -> Node:
    if isinstance(size, int) and isinstance(column.shape[0], int):
        return build.slice_axis(column, 0, slice(size))
    return build.resize(column, (size, *column.shape[1:]))


def sliced(block: Block, key: slice) -> list[Any]:
    """A list with those of its items."""
    positions = Tensor(build.iota(build.run_time_size(integer_node(block.length))))[key]
    at = node_of(positions if block.head is None else positions + block.head)
    columns = [build.gather(column, [at], checked=False) for column in block.stored]
    rows = columns[0].shape[0]
    count = rows if isinstance(rows, int) else Tensor(build.size_of(rows), weak=True)
    return (
        [forms.new_block(block.element, columns, rows if isinstance(rows, int) else None, count, block)]
        if rows != 0
        else []
    )


def is_data(form: forms.Form) -> bool:
    """Whether a copy is as good as the item itself."""
    is_tuple = isinstance(form, forms.Record) and not form.layout.is_mutable
    return isinstance(form, forms.Number) or (is_tuple and all(map(is_data, form.parts())))
