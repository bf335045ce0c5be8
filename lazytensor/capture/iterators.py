"""Python's own iterators in a trace. One that a library has made reads its sources only when it is asked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lazytensor.capture import native
from lazytensor.capture.callables import is_users
from lazytensor.capture.plain import Plain
from lazytensor.capture.reaching import Reach
from lazytensor.capture.session import Session, active
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor.arrays import HOW_TO_CONVERT
from lazytensor.tensor.scopes import moments
from lazytensor.tensor.tensor import Tensor

_EAGER = ("product", "permutations", "combinations", "combinations_with_replacement")
_MOVING = (
    "zip_longest",
    "tee",
    "chain.from_iterable",
    "islice",
    "cycle",
    "batched",
)  # they look into no item


class Sources(NamedTuple):
    iterator: Any
    name: str
    since: int
    arguments: list[tuple[Any, Any]]  # each, and what the library was given for it
    objects: Sequence[Any]  # whose code it may run
    plain: Plain  # which made the copies


def note(
    found: Any, name: str, args: Sequence[Any], passed: Sequence[Any], objects: Sequence[Any], plain: Plain
) -> None:
    """`found` is the result of a library's function."""
    if isinstance(found, Iterator):
        pairs = zip(args, passed, strict=True) if name not in _EAGER else ()
        watched = [(arg, x) for arg, x in pairs if not isinstance(x, Tensor)]
        objects = () if name in (*_EAGER, *_MOVING) else objects
        active().iterators[id(found)] = Sources(found, name, next(moments), watched, objects, plain)


def advance(iterator: Iterator[Any]) -> Any:
    """`next(iterator)`, on the state as the trace has it."""
    session = active()
    if (sources := session.iterators.get(id(iterator))) is None:
        return session.made(next(iterator))
    for arg, passed in sources.arguments:
        owner = session.outer.listings.tails.get(id(arg), session.owner(arg))
        if session.aliases.was_written(owner, sources.since) and session.present(arg) is not passed:
            raise LazyTensorError(
                f"{user_line()}: {sources.name} has only a copy of what it runs over, which has been written "
                "to since. Loop over positions, or give it a copy"
            )
    if sources.objects and (session.outer_writes or session.outer.inputs):
        item = native.run(Reach(sources.objects, everything=True), iterator.__next__)
    else:
        item = session.made(next(iterator))
    return sources.plain.restored(item)


def is_callers(session: Session, value: Any) -> bool:
    """Whether it is an iterator from before the call, which only a host call can advance."""
    source = session.outer.sources.get(id(value))
    is_builtin = isinstance(value, Iterator) and not is_users(type(value))
    return is_builtin and source is not None and source.name not in session.outer.derived


def check_unshared(session: Session, value: Any) -> None:
    """An iterator's position cannot be guarded, carried or undone."""
    source = session.outer.sources.get(id(value))
    if isinstance(value, Iterator) and source and source.name in session.outer.derived:
        raise LazyTensorError(
            f"{user_line()}: compiled code cannot step through {source.label}. Take the plain numbers first, "
            f"{HOW_TO_CONVERT}"
        )
    if isinstance(value, Iterator) and (session.is_outer(value) or session.journal.is_older(value)):
        where = "before this call" if session.is_outer(value) else "outside this loop or branch"
        raise LazyTensorError(
            f"{user_line()}: this advances an iterator that was made {where}, which compiled code cannot do. "
            "Put its items in an array, and index that"
        )
