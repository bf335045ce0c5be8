"""What the Python front end calls to record an effect."""

from __future__ import annotations

from typing import Any, NoReturn

from lazytensor import tree
from lazytensor.errors import user_line
from lazytensor.graph import build, effects
from lazytensor.tensor import ordering
from lazytensor.tensor.catching import failures_of
from lazytensor.tensor.deferred import Text, exception_like, formatted, holds_tensors, joined, text
from lazytensor.tensor.draws import draw, is_draw, is_generator
from lazytensor.tensor.host_calls import Failure, host_call
from lazytensor.tensor.ordering import token
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = [
    "Failure",
    "Text",
    "draw",
    "failures_of",
    "formatted",
    "holds_tensors",
    "host_call",
    "is_draw",
    "is_generator",
    "joined",
    "performed",
    "raise_error",
    "text",
    "token",
]


def performed(values: Any) -> None:
    """Compute these Tensors before any later effect, even if nothing reads them, since that may raise."""
    order = ordering.current()
    for leaf in tree.leaves(values):
        if isinstance(leaf, Tensor):
            holds = effects.completed(node_of(leaf))
            order.advance(build.require(order.last, holds, ValueError, "a check failed"))


def raise_error(error: BaseException | type[BaseException], cause: BaseException | None = None) -> None:
    """Raise a new exception like `error` when the program gets here. It may hold Tensors and Text."""
    error, line = error() if isinstance(error, type) else error, user_line()
    kind = type(error)

    def throw(args: tuple[Any, ...], state: dict[str, Any], cause: BaseException | None) -> NoReturn:
        made = exception_like(kind, args, state)
        made.add_note(f"Raised by compiled code, at {line}")
        raise made from cause

    host_call(throw, (error.args, dict(vars(error)), cause), name=f"raise {kind.__name__}")
