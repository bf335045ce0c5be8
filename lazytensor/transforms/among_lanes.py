"""A mark for the nodes with which `vmap` steers a loop: does any lane go on, and which one is active.

They read across lanes, yet no lane's result depends on which others run beside it. So whoever splits the
lanes may run these on each part alone. The mark is a kind of origin, because every rewrite keeps that.
"""

from contextlib import AbstractContextManager

from lazytensor.errors import Origin
from lazytensor.graph.nodes import Node, attributed_to


class _AmongLanes(Origin):
    __slots__ = ()


def among_lanes(beside: Node) -> AbstractContextManager[None]:
    """Mark the nodes made in the block, and give them the line of `beside`."""
    return attributed_to(_AmongLanes(*beside.origin or ("lazytensor", 0)))


def is_among_lanes(node: Node) -> bool:
    return isinstance(node.origin, _AmongLanes)
