"""What this thread is doing with new operations: tracing, differentiating, or recording a Graph."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lazytensor.frontend.captures import Trace
    from lazytensor.frontend.tensor import Tensor


class _Context(threading.local):
    trace: Trace | None = None
    differentiating = False
    recorders: tuple[Callable[[Tensor], None], ...] = ()

    @property
    def transforming(self) -> bool:
        """Whether any value may depend on a transform's variables, so that results must stay Tensors."""
        return self.trace is not None or self.differentiating

    @property
    def keeps_history(self) -> bool:
        return self.transforming or bool(self.recorders)


current = _Context()


@contextmanager
def changed(**fields: Any) -> Iterator[None]:
    """Set fields of `current` for the length of a block."""
    previous = {name: getattr(current, name) for name in fields}
    vars(current).update(fields)
    try:
        yield
    finally:
        vars(current).update(previous)
