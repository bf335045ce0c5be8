"""`random.choice`, `choices` and `sample` give the very items of a sequence, and a write shows in those."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import items, iteration, lists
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
    if lists.has_blocks(found):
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
    copies = tree.leaves(result)
    for copy, item in itertools.product(copies, [*population, *copies[:_MAX_LINKED]] if population else ()):
        session.aliases.link(session.owner(copy), session.owner(item), getattr(item, "sites", [session.site]))
    return result


def shuffle(objects: list[Any], shuffle_array: Callable[[Tensor], Any]) -> None:
    """A list that is `writable`, whose items must stay the same objects."""
    order = Tensor(node_of(np.arange(len(objects))), scalar=False)
    shuffle_array(order)
    objects[:] = [lists.pick(tuple(objects), order[at]) for at in range(len(objects))]


def _by_position(population: Any, count: int, draw: Callable[[Any], Any]) -> Any:
    positions = draw(range(count))
    if is_number(positions):
        return items.get(population, positions)
    return active().made([items.get(population, at) for at in positions])
