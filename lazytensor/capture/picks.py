"""`random.choice`, `choices` and `sample` give the very items of a sequence, and a write shows in those."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import items, lists
from lazytensor.capture.session import active
from lazytensor.capture.values import is_frozen, is_number
from lazytensor.tensor.aliasing import read_only
from lazytensor.tensor.tensor import Tensor, node_of

NAMES = ("choice", "choices", "sample")


def picked(population: Any, draw: Callable[[Any], Any]) -> Any:
    """`draw(population)`. Drawing from its range of positions takes the same numbers from the generator."""
    session = active()
    if isinstance(population, np.ndarray | Tensor):
        return _by_position(population, len(population), draw) if population.ndim > 1 else draw(population)
    found = lists.items(population) if isinstance(population, list | tuple | collections.deque) else ()
    if lists.has_blocks(found) or all(is_number(x) or is_frozen(x) for x in found):
        return draw(population)
    are_arrays = all(isinstance(x, np.ndarray | Tensor) for x in found)
    if len(found) <= lists.MAX_CHOICES and (not are_arrays or session.hints[session.site].is_exact):
        return _by_position(population, len(found), draw)
    # The rows of one table are much less work than a branch for each item, and do until one is written.
    result = draw(population)
    for copy in tree.leaves(result):
        if len(found) > lists.MAX_CHOICES:
            read_only(copy, "it is a copy of an item of a long list. Keep the items in one array")
        for item in found if are_arrays else ():
            session.aliases.link(session.owner(copy), session.owner(item), [session.site])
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
