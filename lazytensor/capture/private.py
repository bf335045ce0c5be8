"""A derivative or `vmap` has copies of its arguments, which are not the objects that Python would compare."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import copied
from lazytensor.capture.aliases import Shared
from lazytensor.capture.session import Session
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor.arrays import shares_memory
from lazytensor.tensor.scopes import current, moments
from lazytensor.tensor.tensor import Tensor


def parts(value: Any, is_leaf: Callable[[Any], bool] = lambda _: False) -> list[Any]:
    """Its containers and leaves, in an order that its copy has too."""
    found: list[Any] = []
    tree.flatten(value, lambda part: found.append(part) or is_leaf(part))  # type: ignore[func-returns-value]
    return found


def note(session: Session, copies: Any, originals: Any) -> None:
    for copy, original in zip(parts(copies), parts(originals), strict=False):
        is_container = type(copy) is type(original) and copied.can_change(copy)
        is_container &= not isinstance(copy, np.generic) and not callable(copy)
        if (
            copy is not original
            and (isinstance(copy, Tensor) or is_container)
            and id(copy) not in session.outer.copies
        ):
            session.private[id(copy)] = copy, original


@contextlib.contextmanager
def standing_for(copies: Any, originals: Any) -> Iterator[None]:
    """Around a transform's call with these copies, a write to which must not be missed by another name."""
    if (session := current.scope.session) is None:
        yield
        return
    site = Shared(
        f"{user_line()}: a transform such as grad or vmap has a copy of its argument, and cannot pass {{}} "
        "to another name for that. Use one name, or pass a copy"
    )
    pairs = [
        (copy, behind(session, original))
        for copy, original in zip(parts(copies), parts(originals), strict=False)
        if copy is not original and not isinstance(copy, tuple) and getattr(copy, "ndim", True)
    ]
    owners, start = [(copy, session.owner(original)) for copy, original in pairs], next(moments)
    for copy, original in owners:
        session.aliases.link(copy, original, [site])
    try:
        yield
    finally:
        for each in itertools.chain(*owners):
            session.aliases.unlink(each, site)
        session.rewritten.update(id(x) for copy, x in pairs if session.aliases.was_written(copy, start))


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
    changed = session.rewritten | {id(copy) for copy, _ in rows if session.aliases.was_written(copy, 0)}
    written = [real for copy, real in rows if not isinstance(copy, Tensor) and id(copy) in changed]
    names = collections.Counter([copied.identity(real) for _, real in rows])
    names.update({copied.identity(value) for value, _, _ in outer.objects.values()})
    for copy, real in rows:
        if any(real is x for x in written) and names[copied.identity(real)] > 1:
            _refuse(session.unseen[id(copy)])
        if isinstance(copy, Tensor) and type(real) is np.ndarray and real.ndim and id(copy) in changed:
            others = [session.original(x) for x, _ in rows if x is not copy and isinstance(x, Tensor)]
            _guard_apart(session, copy, real, session.unseen[id(copy)], [*filter(None, others)])
    for key in session.rewritten & session.arguments.keys():  # by a transform within a compiled function
        if own := session.original(session.arguments[key]):
            _guard_apart(session, session.arguments[key], own[1], own[0].label, [])
    return written


def _guard_apart(session: Session, seen: Tensor, real: Any, parameter: str, others: list[Any]) -> None:
    outer, guards = session.outer, session.outer.guards
    met = [(x.source, x.value, x.tensor) for x in outer.inputs]
    met += [(x.source, x.original, x.copy) for x in outer.copies.values()]
    pairs = others + [row[:2] for row in met if id(row[2]) in session.looked_at]  # unlike the rest of a tuple
    if not _is_apart(real, [array for _, array in pairs]):
        _refuse(parameter)
    if (own := session.original(seen)) and pairs:
        listed = "".join(f"{source.name}, " for source, _ in pairs)
        guards.require(f"{guards.constant(_is_apart)}({own[0].name}, ({listed}))")


def _is_apart(array: Any, others: Sequence[Any]) -> bool:
    arrays = [x for x in others if isinstance(x, np.ndarray)] if isinstance(array, np.ndarray) else []
    return not any(np.may_share_memory(array, x) and shares_memory(array, x) for x in arrays)


def _refuse(parameter: str) -> None:
    raise LazyTensorError(
        f"{user_line()}: the function writes to its argument {parameter!r}, and also reaches that by another "
        "name. A transform such as grad or vmap writes to a copy, which the other name would miss. Use one "
        "name, or pass a copy"
    )
