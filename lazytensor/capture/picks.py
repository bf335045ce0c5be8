"""`random.choice`, `choices` and `sample` give the very items of a sequence, and a write shows in those."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import blocks, items, iteration, lists
from lazytensor.capture.session import active
from lazytensor.capture.values import Block, is_frozen, is_number
from lazytensor.tensor.aliasing import read_only
from lazytensor.tensor.tensor import Tensor, node_of

NAMES = ("choice", "choices", "sample")
_MAX_LINKED = 64  # picks that may be one item: with more, a write to any is seen through these


def picked(population: Any, draw: Callable[[Any], Any]) -> Any:
    """`draw(population)`. Drawing from its range of positions takes the same numbers from the generator."""
    session = active()
    if isinstance(population, np.ndarray | Tensor):
        return _by_position(population, len(population), draw) if population.ndim > 1 else draw(population)
    found = lists.items(population) if isinstance(population, list | tuple | collections.deque) else ()
    if all(is_number(x) or is_frozen(x) or (type(x) is Block and not x.element.copies) for x in found):
        return draw(population)
    if blocks.has_blocks(found):
        count = iteration.settled(lists.length(found))
        return (
            _by_position(population, count, draw) if type(count) is int else _linked(draw(population), found)
        )
    are_arrays = all(isinstance(x, np.ndarray | Tensor) for x in found)
    is_exact = session.hints[session.site].is_exact or session.lessons.tags
    if len(found) <= lists.MAX_CHOICES and (not are_arrays or is_exact):
        return _by_position(population, len(found), draw)
    # The rows of one table are much less work than a branch for each item, and do until one is written.
    result = draw(population)
    for copy in tree.leaves(result) if len(found) > lists.MAX_CHOICES else ():
        read_only(copy, "it is a copy of an item of a long list. Keep the items in one array")
    return _linked(result, found if are_arrays else ())


def _linked(result: Any, population: Sequence[Any]) -> Any:
    session = active()
    copies = list(map(session.owner, tree.leaves(result))) if population else []
    others = session.aliases.identities([*map(session.owner, population), *copies[:_MAX_LINKED]])
    session.tags.blind.add(session.site)
    for copy, (other, sites) in itertools.product(copies, others.values()):  # earlier picks among them
        session.aliases.link(copy, other, {*sites, *getattr(other, "sites", ()), session.site})
    return result


def shuffle(value: list[Any], shuffle_array: Callable[[Tensor], Any]) -> None:
    """Data moves as the rows of one table, unless a write shows that items must stay the same objects."""
    session, found = active(), tuple(lists.items(value))
    is_few = len(found) <= lists.MAX_CHOICES and not (blocks.has_blocks(found) or all(map(is_number, found)))
    if is_few and (session.hints[session.site].is_exact or not (_is_data(found) and blocks.as_block(found))):
        shuffle_array(order := Tensor(node_of(np.arange(len(found))), scalar=False))
        lists.writable(value)[:] = [lists.pick(found, order[at]) for at in range(len(found))]
    elif found:
        lists.shuffle(lists.writable(value), shuffle_array)


def _is_data(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_data, value))
    return is_number(value) or isinstance(value, Tensor | np.ndarray)


def _by_position(population: Any, count: int, draw: Callable[[Any], Any]) -> Any:
    positions = draw(range(count))
    if is_number(positions):
        return items.get(population, positions)
    return active().made([items.get(population, at) for at in positions])
