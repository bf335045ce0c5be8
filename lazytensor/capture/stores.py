"""A merge copies arrays and widens numbers. Where outer state would show that, tracing starts again."""

from __future__ import annotations

from typing import Any

from lazytensor.capture import widening
from lazytensor.capture.outer import Shadow
from lazytensor.capture.recipes import Recipes
from lazytensor.capture.session import Session
from lazytensor.capture.values import Block, Restart, python_type


def keep_exact(session: Session) -> None:
    outer = session.outer
    for shadow in outer.writes():
        _check(session, shadow.get(), shadow.first)
        _keep_unassigned(session, shadow)
    for tail in outer.tails.values():
        _check(session, tail)
    for copied in outer.copies.values():
        if id(copied.copy) in outer.lines:
            _check(session, list(copied.copy))


def _check(session: Session, value: Any, replaced: Any = None) -> None:
    outer = session.outer
    older = outer.input_tensors | outer.copies.keys() | outer.sources.keys() | session.arguments.keys()
    for part in Recipes(session).parts(value):
        if type(part) is list:
            widening.reveal(*[x for x in part if type(x) is Block], by_kind=True)
        elif widening.sites_of(part):
            widening.reveal(part, by_kind=True)
        for key, (_, sites) in session.aliases.identities([session.owner(part)]).items():
            is_other = key in older and key != id(replaced)
            if is_other and not all(session.hints[site].is_exact for site in sites):
                session.refuse_merge(sites, "")


def _keep_unassigned(session: Session, shadow: Shadow) -> None:
    """A Python float stays one on a path that assigns nothing, which costs less than a Choice."""
    path, value = (shadow.source.path, shadow.name), shadow.get()
    is_widened = widening.sites_of(value) and type(shadow.real.get()) is not python_type(value)
    if is_widened and shadow.assigned is None and path not in session.lessons.conditional:
        session.lessons.conditional.add(path)
        raise Restart
