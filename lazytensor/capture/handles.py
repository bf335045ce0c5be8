"""The methods and items of an object that a host call gives."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from lazytensor.capture import host
from lazytensor.capture.plain import Handle, with_handles
from lazytensor.capture.session import active
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor import effects

_MAX_ITEMS = 64  # each is a step of its own


def bound_method(handle: Handle, name: str, /, *args: Any, **kwargs: Any) -> Any:
    def bound(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, name)(*args, **kwargs)

    if name == "__enter__" and handle.counted is not None:  # a bar gives itself
        return handle
    label = f"{type(handle.example).__name__}.{name}"
    session, key = active(), (id(handle.example), "entered")
    if name in ("close", "__exit__"):
        session.replay.withdraw(handle.example)
        if name == "close":
            bound(handle.example, *args)
        elif key in session.trials:
            session.trials[key].close()
    found = host.call(bound, (handle, *args), kwargs, label, discards=name in ("close", "__exit__"))
    if name == "__enter__" and key not in session.trials and not session.is_discarded:
        # Its trial is left once, however many attempts there are and however they end.
        session.trials[key] = session.afterwards.enter_context(contextlib.ExitStack())
        session.trials[key].callback(handle.example.__exit__, None, None, None)
    return found


def items_of(handle: Handle) -> list[Any]:
    """Those of a tuple or list that holds objects, as `plt.subplots` gives."""
    count, line = len(handle.example), user_line()
    advice = "Make that call outside the compiled function"
    if count > _MAX_ITEMS:
        raise LazyTensorError(
            f"{line}: this loops over more than {_MAX_ITEMS} objects of a host call. {advice}"
        )

    def check(items: Sequence[Any]) -> None:
        if len(items) != count:
            raise LazyTensorError(
                f"{line}: a host call gave {len(items)} objects, and {count} at first. {advice}"
            )

    effects.host_call(with_handles(check, "value"), (handle,), {}, name="len")
    return [host.call(operator.getitem, (handle, at), {}, f"item {at}") for at in range(count)]


def drained(handle: Handle, items: Iterator[Any]) -> Iterator[Any]:
    """The items of a file or a reader, which one call has taken."""
    handle.is_ahead = isinstance(handle.example, Iterator)
    yield from items
    handle.is_ahead = False


def next_of(iterator: Handle, position: int) -> Any:
    """A tuple with the next item, if there is one."""
    return host.call(_at_most_one, (iterator,), {}, f"step {position} of a generator")


def _at_most_one(iterator: Iterator[Any]) -> tuple[Any, ...]:
    return tuple(itertools.islice(iterator, 1))
