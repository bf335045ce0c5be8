"""What the trace has made and given to a host call, which cannot follow its later changes."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from lazytensor.capture import contents, sharing
from lazytensor.capture.callables import Kind, kind_of
from lazytensor.capture.exposure import is_users_own, own_places
from lazytensor.capture.plain import Handle, Walked
from lazytensor.capture.session import Session
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor import versions
from lazytensor.tensor.scopes import moments
from lazytensor.tensor.tensor import Tensor

_HOLDERS = (functools.partial, bytearray)


def note(session: Session, objects: Iterable[Any], name: str) -> None:
    """Call this after the trial, whose changes each run makes too."""
    for value in [x for x in objects if _is_made(session, x)]:
        message = (
            f"{user_line()}: {name} is a host call, and would not see this {type(value).__name__} as it "
            "is here, since the function changes it or its arrays. Make a new one from copies instead"
        )
        arrays = [x for x in sharing.reached(value) if type(x) is np.ndarray]
        arrays = [x for x in arrays if session.journal.knows(session.owner(x))]
        if any(isinstance(now := session.present(x), Tensor) and versions.stamp(now) for x in arrays):
            raise LazyTensorError(message)
        session.loans[id(value)] = value, arrays, _state(value, arrays), message


def _is_made(session: Session, value: Any) -> bool:
    is_bound = type(getattr(value, "__self__", None)) is np.ndarray
    is_own = session.journal.knows(value) and (contents.is_librarys(value) or type(value) in _HOLDERS)
    return not session.is_outer(value) and (is_own or is_bound)


def check(session: Session, objects: Iterable[Any] | None = None) -> None:
    """That these, or else all, are as their last host calls had them."""
    for key in session.loans.keys() if objects is None else session.loans.keys() & map(id, objects):
        value, arrays, before, message = session.loans[key]
        now = _state(value, arrays)
        if any(now.get(name) != part for name, part in before.items()):
            raise LazyTensorError(message)


def note_callbacks(session: Session, handle: Handle, roots: Sequence[Any], given: Sequence[Any]) -> None:
    """A result that keeps the user's function, as a solver does, has a copy of the variables behind that."""
    kept = (x for x in sharing.reached(handle.example) if is_users_own(x) or _is_users_function(x))
    if next(kept, None) is not None:
        handle.calls_back = True
        places = own_places(session, [x.__wrapped__ if type(x) is Walked else x for x in roots])
        handle.copied = [(place, place.get(), next(moments)) for place in places]
        handle.copied += [row for x in given if type(x) is Handle for row in x.copied]


def _is_users_function(value: Any) -> bool:
    return type(value) is FunctionType and kind_of(value) is Kind.WALKED


def check_callbacks(session: Session, handle: Handle) -> None:
    for place, value, moment in handle.copied:
        if place.get() is not value or session.aliases.was_written(session.owner(value), moment):
            raise LazyTensorError(
                f"{user_line()}: the function in this {type(handle.example).__name__} would miss the change "
                f"to {place.label}. Make a new one, or pass that value as a parameter"
            )


def _state(value: Any, arrays: list[Any]) -> dict[Any, Any]:
    """Without what a library fills in or sorts as it reads."""
    if type(value) is bytearray:
        return {None: bytes(value)}
    if hasattr(type(value), "tocsr"):
        (rows := value.tocsr(copy=True)).sum_duplicates()
        return {
            None: (rows.shape, hash(rows.indptr.tobytes() + rows.indices.tobytes() + rows.data.tobytes()))
        }
    public = {name: x for name, x in contents.snapshots(value).items() if name[0] != "_" and type(x) is str}
    return {None: [hash(x.tobytes()) for x in arrays]} | {
        name: x for name, x in public.items() if x != "None"
    }
