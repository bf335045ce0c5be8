"""Code that is not walked may catch one of our refusals, and go on. That must not go unnoticed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from lazytensor.errors import Refusal, is_ours, refusals
from lazytensor.tensor.scopes import Scope


@contextlib.contextmanager
def watched(scope: Scope) -> Iterator[None]:
    """Push a scope that runs the user's code. A refusal that was caught in it is raised again."""
    outer = refusals.made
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
