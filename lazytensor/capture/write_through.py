"""A write to an array goes to its merged copies too, where their tags say at run time that they are one."""

from __future__ import annotations

import functools
from collections.abc import Callable

from lazytensor.capture.branches import branch
from lazytensor.capture.session import Session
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
        is_same = build.apply("equal", *[session.tags.of(x, 1)[0] for x in (root, twin)])
        branch(Tensor(is_same, weak=True), functools.partial(repeat, twin), lambda: None)
