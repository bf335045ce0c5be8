"""A derivative or `vmap` has copies of its arguments, which are not the objects that Python would compare."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import copied
from lazytensor.capture.session import Session
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor import versions
from lazytensor.tensor.arrays import shares_memory
from lazytensor.tensor.tensor import Tensor


def parts(value: Any) -> list[Any]:
    """Its containers and leaves, in an order that its copy has too."""
    found: list[Any] = []
    tree.flatten(value, lambda part: bool(found.append(part)))  # type: ignore[func-returns-value]
    return found


def note(session: Session, copies: Any, originals: Any) -> None:
    for copy, original in zip(parts(copies), parts(originals), strict=False):
        is_container = (
            type(copy) is type(original) and not isinstance(copy, tuple | np.generic) and not callable(copy)
        )
        if (
            copy is not original
            and (isinstance(copy, Tensor) or is_container)
            and id(copy) not in session.outer.copies
        ):
            session.private[id(copy)] = copy, original


def behind(session: Session, value: Any) -> Any:
    """What the caller has passed, if that is traced too."""
    while id(value) in session.private and id(value) not in session.unseen:
        value = session.private[id(value)][1]
    return value


def refuse_identity(session: Session, value: Any) -> None:
    """No guard can tell which container was passed."""
    if (parameter := session.unseen.get(id(value))) is not None and not isinstance(value, Tensor):
        raise LazyTensorError(
            f"{user_line()}: a transform such as grad or vmap has only a copy of {parameter!r}, so it cannot "
            "tell which object this is. Compare positions or names, or close over the object"
        )


def check_writes(session: Session) -> list[Any]:
    """A write to a copy must not be due to show under another name. This gives the containers written."""
    outer, rows = session.outer, [session.private[key] for key in session.unseen]
    written = [
        real for copy, real in rows if not isinstance(copy, Tensor) and session.aliases.was_written(copy, 0)
    ]
    names = collections.Counter([copied.identity(real) for _, real in rows])
    names.update({copied.identity(value) for value, _, _ in outer.objects.values()})
    for copy, real in rows:
        if any(real is x for x in written) and names[copied.identity(real)] > 1:
            _refuse(session.unseen[id(copy)])
        if isinstance(copy, Tensor) and type(real) is np.ndarray and real.ndim and versions.stamp(copy):
            others = [session.original(x) for x, _ in rows if x is not copy and isinstance(x, Tensor)]
            pairs = [*filter(None, others), *[row[:2] for row in outer.arrays()]]
            if not _is_apart(real, [array for _, array in pairs]):
                _refuse(session.unseen[id(copy)])
            own = session.original(copy)
            listed = "".join(f"{source.name}, " for source, _ in pairs)
            if own and pairs:
                outer.guards.require(f"{outer.guards.constant(_is_apart)}({own[0].name}, ({listed}))")
    return written


def _is_apart(array: Any, others: Sequence[Any]) -> bool:
    arrays = [x for x in others if isinstance(x, np.ndarray)] if isinstance(array, np.ndarray) else []
    return not any(np.may_share_memory(array, x) and shares_memory(array, x) for x in arrays)


def _refuse(parameter: str) -> None:
    raise LazyTensorError(
        f"{user_line()}: the function writes to its argument {parameter!r}, and also reaches that by another "
        "name. A transform such as grad or vmap writes to a copy, which the other name would miss. Use one "
        "name, or pass a copy"
    )
