"""Lists whose items are traced, or outer, or stand in Blocks for as many as a loop has appended."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from lazytensor.capture import blocks, forms, ragged, unread
from lazytensor.capture.branches import branch, unless
from lazytensor.capture.catching import attempt
from lazytensor.capture.flattening import Flat
from lazytensor.capture.journal import Contents
from lazytensor.capture.listings import held
from lazytensor.capture.session import active
from lazytensor.capture.values import Block, Choice, Restart, integer_node, is_number, weak
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Input, Node
from lazytensor.tensor import unknown
from lazytensor.tensor.tensor import Tensor, is_known, node_of

MAX_CHOICES = 64
_MAX_SHIFTED = 64  # items of a queue, which are quicker to move than to keep count of


def items(value: Sequence[Any]) -> Sequence[Any]:
    """The items of a list or a tuple, not to be changed. Some may be Blocks."""
    session = active()
    if isinstance(value, list | collections.deque) and session.is_outer(value):
        return session.outer.listings.items(value)
    return held(value)


def writable(value: Any, appends: bool = False) -> Any:
    """The container that a change to `value` is to be made to."""
    session = active()
    if session.is_outer(value):
        if not appends and type(value) is not list:
            raise LazyTensorError(
                f"{user_line()}: compiled code cannot make this change to a {type(value).__name__}. Keep the "
                "items in a plain list or deque, as an attribute"
            )
        if not appends:
            session.lessons.copied.add(session.outer.sources[id(value)].path)
            raise Restart
        session.aliases.note_write(value)
        value = session.outer.listings.tails.setdefault(id(value), [])
    if id(value) in session.outer.copies or not session.journal.knows(value):
        session.outer.lines[id(value)] = user_line()
    session.changing(Contents(value))
    return value


def length(value: Sequence[Any]) -> Any:
    session = active()
    if session.is_outer(value):
        return session.outer.listings.length(value) + length(session.outer.listings.tails.get(id(value), []))  # type: ignore[arg-type]
    sizes = [item.length for item in value if type(item) is Block] if blocks.has_blocks(value) else []
    return sum(sizes, len(value) - len(sizes))


def _out_of_range() -> Any:
    raise IndexError("list index out of range")


def get(value: Sequence[Any], key: Any) -> Any:
    """`value[key]`."""
    session = active()
    if type(key) is int and session.is_outer(value):
        tail = session.outer.listings.tails.get(id(value), [])
        if (not tail or key >= 0) and -len(value) <= key < len(value):
            return session.outer.listings.item(value, session.outer.sources[id(value)], key)
        if tail and key < 0 and not blocks.has_blocks(tail) and -key <= len(tail):
            return tail[key]
        if key == -1 and value:
            return _from_end(
                [session.outer.listings.item(value, session.outer.sources[id(value)], -1), *tail], -1
            )
    found = items(value)
    if isinstance(key, Tensor) and is_known(key):
        key = operator.index(key)
    if isinstance(key, slice):
        return session.made(_sliced(found, key))
    if blocks.has_blocks(found):
        return branch(
            key < 0 if isinstance(key, Tensor) else bool(key < 0),
            lambda: _from_end(found, key),
            lambda: _at(found, key),
        )
    return pick(found, key) if isinstance(key, Tensor) else found[key]


def _pieces(found: Sequence[Any]) -> list[Any]:
    groups = itertools.groupby(found, lambda item: type(item) is Block)
    return [piece for is_block, group in groups for piece in (group if is_block else [list(group)])]


def _within(piece: Any, position: Any) -> Any:
    if type(piece) is Block:
        return blocks.row(piece, position)
    return (
        piece[0]
        if len(piece) == 1
        else pick(piece, position)
        if isinstance(position, Tensor)
        else piece[position]
    )


def _at(found: Sequence[Any], position: Any) -> Any:
    if not found:
        return _out_of_range()
    piece = _pieces(found)[0]
    size, rest = (piece.length, found[1:]) if type(piece) is Block else (len(piece), found[len(piece) :])
    return branch(position < size, lambda: _within(piece, position), lambda: _at(rest, position - size))


def _from_end(found: Sequence[Any], position: Any) -> Any:
    if not found:
        return _out_of_range()
    piece = _pieces(found)[-1]
    size, rest = (piece.length, found[:-1]) if type(piece) is Block else (len(piece), found[: -len(piece)])
    if type(position) is int and position == -1:
        return branch(size > 0, lambda: _within(piece, size - 1), lambda: _from_end(rest, -1))
    return branch(
        position + size >= 0,
        lambda: _within(piece, position + size),
        lambda: _from_end(rest, position + size),
    )


def _sliced(found: Sequence[Any], key: slice) -> Any:
    is_traced = any(isinstance(x, Tensor) and not is_known(x) for x in (key.start, key.stop, key.step))
    if key == slice(None) if not is_traced else False:
        return found[:]
    if not blocks.has_blocks(found) and not (
        is_traced and isinstance(found, list) and all(map(is_number, found))
    ):
        return found[key]
    pieces = _pieces(found) if key.step is None else [found]
    parts = [blocks.as_block([x] if type(x) is Block else x) for x in pieces]
    if not all(part and part.stored for part in parts):
        parts = [blocks.as_block(found)]
    if not (parts[0] and parts[0].stored):
        return blocks.expanded(found)[key]
    if len(parts) == 1:
        return blocks.sliced(parts[0], key)
    # Each by itself, since joining them would copy a long list to give its last few items.
    size, result = length(found), list[Any]()
    bounds = [x if x is None else x + size * (x < 0) for x in (key.start, key.stop)]
    for part in filter(None, parts):
        result += blocks.sliced(part, slice(*[x if x is None else x * (x > 0) for x in bounds]))
        bounds = [x if x is None else x - part.length for x in bounds]
    return result


def is_run_time_span(value: list[Any], key: Any) -> bool:
    """Whether it is a part of the list, with no step, whose bounds no unrolling would tell."""
    if not isinstance(key, slice) or key.step is not None or key.start is key.stop is None:
        return False
    lengths = [item.length for item in value if type(item) is Block]
    return not active().unrollable.issuperset(_unknowns(key.start, key.stop, *lengths))


def _unknowns(*values: Any) -> list[Node]:
    nodes = topological_order([node_of(x) for x in values if isinstance(x, Tensor)])
    return [x for x in nodes if isinstance(x, Input) and x.value is None]


def _may_copy(block: Block, position: Any) -> bool:
    """Whether copies of the items are worth a try, since neither unrolling nor a fixed place will do."""
    leaves = _unknowns(position, block.length)
    return not active().unrollable.issuperset(leaves) and not active().hints[active().site].is_exact


def pick(found: Sequence[Any], position: Tensor, request: str = "a list index") -> Any:
    """The item at a traced position: from a table, by unrolling a loop, or else as a Choice."""
    if position.shape or position.dtype.kind not in "iub":
        raise TypeError("list indices must be integers or slices")
    position = position.astype(np.int64) if position.dtype.kind == "b" else position
    if not found:
        return _out_of_range()
    block = blocks.as_block(found) if all(is_number(x) or isinstance(x, tuple) for x in found) else None
    if block is not None and blocks.is_data(block.element) and block.columns:
        return attempt(lambda: unread.watched(lambda: blocks.row(block, position)))
    is_uniform = len(found) == 1 or (block is not None and blocks.is_data(block.element))
    row_at = None if is_uniform else ragged.table(found)
    if not (is_uniform or row_at) and (
        len(found) > MAX_CHOICES or active().unrollable.issuperset(_unknowns(position))
    ):
        unknown.refuse(node_of(position), request)
    positions = Tensor(build.iota(len(found)))
    index = attempt(lambda: unread.watched(lambda: positions[position]))  # which wraps and checks it
    return found[0] if is_uniform else row_at(index) if row_at else _choice(index, found)


def _choice(index: Tensor, found: Sequence[Any]) -> Choice:
    """Items that are Choices themselves give their options, or each sort would multiply the branches."""
    rows = [x.options if type(x) is Choice else (x,) for x in found]
    options = {id(x): x for row in rows for x in row}
    if Choice not in map(type, found) or len(options) > MAX_CHOICES:
        return Choice(Tensor(node_of(index), weak=True), tuple(found))
    places = [np.array([list(options).index(id(x)) for x in row]) for row in rows]
    chosen = [
        Tensor(node_of(own))[x.index] if type(x) is Choice else own[0]
        for x, own in zip(found, places, strict=True)
    ]
    return Choice(Tensor(node_of(np.stack(chosen)[index]), weak=True), tuple(options.values()))


def letter(text: str, position: Tensor) -> Any:
    """The character at a traced position: by unrolling a loop, or else as a Choice of those that differ."""
    letters = sorted(set(text))
    if is_known(position) or active().unrollable.issuperset(_unknowns(position)):
        return text[position]
    return pick(letters, pick([letters.index(each) for each in text], position))


def put(value: list[Any], key: Any, item: Any) -> None:
    """`value[key] = item`, in a list that is `writable`."""
    if isinstance(key, Tensor) and is_known(key):
        key = operator.index(key)
    if not isinstance(key, Tensor) and not blocks.has_blocks(value):
        value[key] = item
        return
    if not value and not isinstance(key, slice):
        _out_of_range()
    both = None if isinstance(key, slice) else blocks.as_block([*value, item])
    if both is None or not (blocks.is_data(both.element) or _may_copy(both, key)):
        value[:] = blocks.expanded(value)
        value[key] = item
        return
    size = length(value)
    branch((key >= size) | (key < -size), _out_of_range, lambda: None)
    _replace(value, lambda: _with_item(value, both, key, item))


def _replace(value: list[Any], make: Callable[[], Block]) -> None:
    """Make a Block all that the list holds, where the check before it has not raised."""
    unless(active().unwinding, lambda: writable(value).__setitem__(slice(None), [make()]))


def _with_item(value: list[Any], both: Block, key: Any, item: Any) -> Block:
    size, flattener = length(value), blocks.flattener()
    capacity, is_queue = None if both.capacity is None else both.capacity - 1, both.head is not None
    flattener.rows(forms.Rows(both.element, capacity, None, is_queue, both.grows), value, flat := Flat())
    flattener.flatten(both.element, item, own := Flat())
    head, key = weak(cast(Node, flat.nodes[-2])) if is_queue else None, key + size * (key < 0)
    place = integer_node(key + head if is_queue else key)
    columns = [
        build.scatter(column, node, [place]) if node else column  # which only items of another type use
        for column, node in zip(flat.nodes, own.nodes, strict=False)
        if column
    ]
    return forms.new_block(both.element, columns, capacity, size, both, head=head)


def _one_block(found: Sequence[Any]) -> Block:
    if (block := blocks.as_block(found)) is None:
        raise LazyTensorError(
            f"{user_line()}: where a list's length or order changes at run time, its items must be alike. "
            "Give them one type and shape, or use an array and a count"
        )
    active().merges.check_fresh(block)
    return block


def rearranged(
    found: Sequence[Any], source: Callable[[Any], Any], count: Any, limit: int | None = None
) -> list[Any]:
    """`count` of the items, and never more than `limit`. `source` maps new positions to old ones."""
    block = _one_block(found)
    capacity = min([x for x in (block.capacity, limit) if x is not None], default=None)
    grows = capacity is None or (block.grows and capacity > _MAX_SHIFTED)
    rows = build.run_time_size(integer_node(count)) if grows else cast(int, capacity)
    positions = np.clip(source(Tensor(build.iota(rows))), 0, np.maximum(block.length - 1, 0))
    columns = [node_of(Tensor(column)[positions]) for column in block.columns]
    return [forms.new_block(block.element, columns, capacity, count, block)]


def without_first(found: Sequence[Any], count: Any, limit: int | None = None) -> list[Any]:
    """The items after so many, which are at most `limit`. Many stay where they are, until most have gone."""
    block = _one_block(found)
    size = block.length - count
    if not block.stored or any(x is not None and x <= _MAX_SHIFTED for x in (block.capacity, limit)):
        return rearranged([block], lambda to: to + count, size, limit)
    head = count if block.head is None else block.head + count
    rest = forms.new_block(block.element, block.stored, None, size, block, head=head)
    is_sparse = head > size + _MAX_SHIFTED
    return list(
        branch(
            is_sparse,
            lambda: [forms.new_block(rest.element, rest.columns, None, size, rest, head=0)],
            lambda: [rest],
        )
    )


def shuffle(value: list[Any], shuffle_array: Callable[[Tensor], Any]) -> None:
    """A list that is `writable`. Generators put a list and an array of one length in the same order."""
    order = Tensor(build.apply("copy", build.iota(count := blocks.count_of(_one_block(value)))), scalar=False)
    shuffle_array(order)
    value[:] = rearranged(value, lambda _: order, count, count) if count else []


def insert(value: list[Any], position: Any, item: Any) -> None:
    """Into a list that is `writable`."""
    is_static = not isinstance(position, Tensor) or is_known(position)
    if is_static and (not blocks.has_blocks(value) or operator.index(position) == 0):
        return value.insert(position, item)
    size = length(value)
    at = np.clip(position + size * (position < 0), 0, size)
    value[:] = rearranged([*value, item], lambda to: np.where(to == at, size, to - (to > at)), size + 1)
    return None


def pop(value: list[Any], position: Any = -1) -> Any:
    """From a list that is `writable`."""
    if isinstance(position, Tensor) and is_known(position):
        position = operator.index(position)
    if not isinstance(position, Tensor) and (
        not blocks.has_blocks(value) or (position in (0, -1) and type(value[position]) is not Block)
    ):
        return value.pop(position)
    if not value:
        return _out_of_range()
    block = _one_block(value)
    found, size = get([block], position), block.length
    if type(position) is int and position == -1:
        _replace(
            value,
            lambda: forms.new_block(
                block.element, block.stored, block.capacity, size - 1, block, head=block.head
            ),
        )
    elif type(position) is int and position == 0:
        _replace(value, lambda: without_first([block], 1)[0])
    else:
        at = position + size * (position < 0)
        _replace(value, lambda: rearranged([block], lambda to: to + (to >= at), size - 1)[0])
    return found
