"""Which Tensors would share memory in NumPy, where an update of one would show in the other."""

import sys
import weakref

from lazytensor.frontend.context import current
from lazytensor.frontend.history import SHARED, history_of
from lazytensor.frontend.namespace.arguments import distinct
from lazytensor.frontend.tensor import Tensor
from lazytensor.graph.nodes import Input, Node

# By the id of each living view. Holding its base makes that count as having a second name.
_views: dict[int, tuple["weakref.ref[Tensor]", Tensor]] = {}


def view_of(base: Tensor, node: Node) -> Tensor:
    """The result of an operation that gives a view of `base` in NumPy."""
    view = distinct(node, base)
    key, entry, forget = id(view), _views.get(id(base)), _views.pop
    _views[key] = (weakref.ref(view, lambda _: forget(key)), base if entry is None else entry[1])
    return view


def is_writable(x: Tensor) -> bool:
    """Whether `x` is a carry of the body being traced, and no view of it could miss an update."""
    return any(x is carry for carry in current.writable) and not any(x is base for _, base in _views.values())


def is_shared(x: Tensor) -> bool:
    """Whether the memory that `x` stands for belongs to another array, or to a traced function's caller."""
    node, history = x.node, history_of(x.node)
    if id(x) in _views or history.trace is not current.trace:
        return True
    if not isinstance(node, Input):
        return False
    # Beyond the node's and this call's, a reference to the data is a view that NumPy or DLPack was given.
    return node.value is None or bool(history.depends_on & SHARED) or sys.getrefcount(node.value) > 2
