"""The successive values of a Tensor that is written, so that a trace can undo writes and carry them."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from lazytensor.graph.nodes import Node
from lazytensor.tensor.aliasing import alias_of
from lazytensor.tensor.tensor import Tensor


class Version(NamedTuple):
    node: Node
    identity: Any
    cell: Any
    stamp: int


def version_of(root: Tensor) -> Version:
    return Version(root._held, root._identity, root._cell, root._writes)


def revert(root: Tensor, version: Version) -> None:
    """Go back, or forward, to a version. Views notice by its stamp."""
    root._held, root._identity, root._cell, root._writes = version


def overwrite(root: Tensor, node: Node) -> None:
    """Give it the value that a carry or a merge has for it."""
    root._write(node)


def stamp(x: Tensor) -> int:
    """The moment of the last write to its memory, by another library too, or 0."""
    root = alias_of(x).root
    root._refresh()
    return root._writes


def unwritten_check(x: Tensor) -> Callable[[], bool]:
    """What tells whether there has been no write since now. It keeps nothing alive."""
    fetch, then = weakref.ref(alias_of(x).root), stamp(x)
    return lambda: (root := fetch()) is None or stamp(root) == then


def birth(x: Tensor) -> int:
    return x._born


def backdate(x: Tensor, moment: int) -> None:
    """Make it as old as the array that it stands for."""
    x._born = moment
