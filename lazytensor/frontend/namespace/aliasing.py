"""Which Tensors would share memory in NumPy, where an update of one would show in the other."""

import weakref

from lazytensor.frontend.tensor import Tensor

from lazytensor.frontend.namespace.arguments import distinct
from lazytensor.graph.nodes import Node

# By the id of each living view. Holding its base makes that count as having a second name.
_views: dict[int, tuple["weakref.ref[Tensor]", Tensor]] = {}


def view_of(base: Tensor, node: Node) -> Tensor:
    """The result of an operation that gives a view of `base` in NumPy."""
    view = distinct(node, base)
    key, entry, forget = id(view), _views.get(id(base)), _views.pop
    _views[key] = (weakref.ref(view, lambda _: forget(key)), base if entry is None else entry[1])
    return view


def is_view(x: Tensor) -> bool:
    return id(x) in _views
