"""A write goes to merged copies too, where their tags say at run time that they are one array or object."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from lazytensor.capture import members
from lazytensor.capture.branches import branch
from lazytensor.capture.journal import Entry, Place
from lazytensor.capture.session import Session
from lazytensor.capture.shadows import Shadow
from lazytensor.graph import build
from lazytensor.graph.nodes import Node
from lazytensor.tensor import versions
from lazytensor.tensor.tensor import Tensor, node_of


def pass_on(session: Session, root: Tensor, write: Callable[[Node], Node]) -> None:
    """`write` has just given `root` its new node, from the old one."""

    def repeat(twin: Tensor) -> None:
        versions.overwrite(twin, write(node_of(twin)))

    for twin in session.merges.twins(session.owner(root)).values():
        twin = twin if isinstance(twin, Tensor) else session.arrays.lift(twin)
        _if_same(session, root, twin, functools.partial(repeat, twin))


def assign_twins(session: Session, place: Place, value: Any, twins: Iterable[Any]) -> None:
    """`place`, an attribute or an item, has just been given `value`."""
    is_item = type(place.real if type(place) is Shadow else place) is Entry
    for twin in twins:
        own = members.entry(twin, place.name) if is_item else members.attribute(twin, place.name)
        write = functools.partial(session.write_alone, own, value, session.merges.twins(twin))
        _if_same(session, place.owner, twin, write)


def _if_same(session: Session, a: Any, b: Any, action: Callable[[], None]) -> None:
    is_same = build.apply("equal", *[session.tags.of(x, 1)[0] for x in (a, b)])
    branch(Tensor(is_same, weak=True), action, lambda: None)
