"""The user's exception handlers, which run only while a function is traced and so cannot be compiled.

A handler must not swallow one of our refusals, and work under one must still raise when it runs.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from lazytensor import tree
from lazytensor.errors import Refusal, is_ours, refusals
from lazytensor.graph import build
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.arrays import is_array_like
from lazytensor.tensor.attempts import Attempts
from lazytensor.tensor.scopes import Scope, current
from lazytensor.tensor.tensor import Tensor, tensor_like


@contextlib.contextmanager
def watched(scope: Scope) -> Iterator[None]:
    """Push a scope that runs the user's code. A refusal that was caught in it is raised again."""
    outer, scope.attempts = refusals.made, Attempts(scope.attempts)
    made = refusals.made = [] if outer is None else outer
    start = len(made)
    try:
        with scope:
            yield
    except Exception as error:
        # NumPy puts its own error in the place of ours, and a handler's fallback may fail too.
        if isinstance(error, Refusal) or not (swallowed := _swallowed(made[start:])):
            raise
        raise swallowed from None
    else:
        if swallowed := _swallowed(made[start:]):
            raise swallowed
    finally:
        refusals.made = outer


def _swallowed(errors: list[Refusal]) -> Refusal | None:
    """The first that we did not recover from ourselves. A traceback starts where its error was caught."""
    for error in errors:
        if (caught := error.__traceback__) is None:
            continue
        frame, name = caught.tb_frame, caught.tb_frame.f_code.co_name
        if not is_ours(frame):
            note = "A handler caught this, but NumPy would not have raised it, so the fallback is refused"
            if note not in getattr(error, "__notes__", ()):
                error.add_note(note)
            return error
        if name.startswith("__") and name != "__getattr__":  # compiled code asked, and was not `hasattr`
            return error
    return None


def checked(results: Any) -> Any:
    """A traced function's results, which raise if work under a handler does, even work that they ignore."""
    if current.scope.attempts is None or (ran := current.scope.attempts.ran()) is None:
        return results

    def after(leaf: Any) -> Any:
        if not isinstance(leaf, int | float | complex) and not is_array_like(leaf):
            return leaf
        x = tensor(leaf)
        node = build.require(x._node, ran, ValueError, "work in a try block failed")
        return Tensor(node, weak=True) if type(leaf) in (int, float, complex) else tensor_like(x, node)

    return tree.map(after, results)
