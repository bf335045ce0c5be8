"""What this thread is doing with new operations: tracing them, or recording a Graph."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lazytensor.graph.nodes import Node
    from lazytensor.tensor.captures import Trace
    from lazytensor.tensor.handlers import Attempts
    from lazytensor.tensor.tensor import Tensor


class _Context(threading.local):
    trace: Trace | None = None
    pinned = False  # no chain evaluates itself, however long
    nested = False  # a body is being traced on blanks, perhaps with no trace around it
    floats_are_data = False  # that body belongs to a lazy graph, in which a new float compiles nothing
    runs = 0  # how many times lazy arrays have been computed
    scope = 0  # the Tensors born before this moment are not the running function's to write
    # The step of each loop body and the lane of each vmap being traced, outermost first, as int64 scalars.
    positions: tuple[Node, ...] = ()
    attempts: Attempts | None = None
    recorders: tuple[Callable[[Tensor], None], ...] = ()

    @property
    def keeps_history(self) -> bool:
        return self.trace is not None or self.pinned or bool(self.recorders)


current = _Context()
moments = itertools.count(1)


@contextmanager
def changed(**fields: Any) -> Iterator[None]:
    """Set fields of `current` for the length of a block."""
    previous = {name: getattr(current, name) for name in fields}
    vars(current).update(fields)
    try:
        yield
    finally:
        vars(current).update(previous)


def own_scope() -> AbstractContextManager[None]:
    """A block that may write only to the Tensors that it makes."""
    return changed(scope=next(moments))
