"""A merge copies objects and widens numbers. Where outer state would show that, tracing starts again."""

from __future__ import annotations

from typing import Any

from lazytensor.capture import tags, widening
from lazytensor.capture.aliases import REPEATED
from lazytensor.capture.recipes import Recipes
from lazytensor.capture.session import Session
from lazytensor.capture.shadows import Shadow
from lazytensor.capture.values import Block, Restart, python_type
from lazytensor.tensor.aliasing import alias_of
from lazytensor.tensor.tensor import Tensor, memory_of


def keep_exact(session: Session, result: Any = None) -> None:
    outer = session.outer
    values = [*[shadow.get() for shadow in outer.shadows.writes()], *outer.listings.tails.values()]
    values += [list(x.copy) for x in outer.copies.values() if id(x.copy) in outer.lines]
    parts = _parts(session, values)
    for part in parts:
        session.take_by_reference(part)
        _keep_reshape(session, part)
        if type(part) is Block or widening.sites_of(part):
            widening.reveal(part, by_kind=True)
    for shadow in outer.shadows.writes():
        _keep_unassigned(session, shadow)
    _keep_identities(session, [*parts, *_parts(session, [result])])


def _parts(session: Session, values: list[Any]) -> list[Any]:
    parts = Recipes(session).parts(values)
    return parts + [x for part in parts if type(part) is list for x in part if type(x) is Block]


def _keep_reshape(session: Session, part: Any) -> None:
    """That of an argument is a view if the argument is dense."""
    others = memory_of(alias_of(part).root).may_alias if isinstance(part, Tensor) else None
    is_open = others and id(alias_of(part).root) not in session.arguments
    if is_open and not session.lessons.needs_layout and not session.arguments.keys().isdisjoint(others or ()):
        session.lessons.needs_layout = True
        raise Restart


def _keep_identities(session: Session, parts: list[Any]) -> None:
    """A stored copy may be an older object or another stored one, or a view of either. Tags tell which."""
    stored = {id(session.owner(part)) for part in parts}
    seen, level = (
        stored | session.callers_objects() | {id(REPEATED)},
        tags.VIEWS if session.tags.has_views else tags.OBJECTS,
    )
    links = [x for part in parts for x in session.aliases.origins(session.owner(part)).items()]
    if any(sites and key in seen for key, (_, sites) in links):
        session.merges.need_tags(level)


def _keep_unassigned(session: Session, shadow: Shadow) -> None:
    """A Python float stays one on a path that assigns nothing, which costs less than a Choice."""
    path, value = (shadow.source.path, shadow.name), shadow.get()
    is_widened = widening.sites_of(value) and type(shadow.real.get()) is not python_type(value)
    if is_widened and shadow.assigned is None and path not in session.lessons.conditional:
        session.lessons.conditional.add(path)
        raise Restart
