"""A function that remembers its last point has no derivative where it finds its value remembered."""

from __future__ import annotations

from collections.abc import Sequence

from lazytensor import tree
from lazytensor.capture.session import Session
from lazytensor.capture.values import Choice
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph.control import Result
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Node
from lazytensor.tensor import versions
from lazytensor.tensor.tensor import Tensor, node_of

_COMPARISONS = ("equal", "not_equal", "subtract")


class RememberedError(LazyTensorError):
    """Taking the state as constants would only hide it."""


def check(session: Session, variables: Sequence[Node], results: Sequence[Node]) -> None:
    """Refuse a branch that compares the variables with what it stores, and else reuses another store."""
    if not (session.outer_writes and session.conditions):
        return
    stores = _stores(session)
    tested = topological_order(session.conditions)
    varying = set(variables)
    for node in topological_order([*tested, *[new for new, _ in stores.values()]]):
        if not varying.isdisjoint(node.operands):
            varying.add(node)
    stores = {old: row for old, row in stores.items() if row[0] in varying}
    pairs = [x.operands for x in tested if x.op in _COMPARISONS]
    keys = {_source(a) for pair in pairs for a, b in (pair, pair[::-1]) if b in varying} & stores.keys()
    is_remembered = {old for old, (new, _) in stores.items() if keys and _may_be(new, old)}
    for node in topological_order(results) if is_remembered else ():
        if node in is_remembered and node not in keys:
            raise RememberedError(
                f"{user_line()}: the function reuses {stores[node][1]} when {stores[next(iter(keys))][1]} "
                "has not changed, and what was stored has no derivative. Compute it again at each call: "
                "lt.value_and_grad gives the value and the gradient together"
            )


def _source(node: Node) -> Node:
    while node.op in ("astype", "copy", "reshape", "broadcast"):
        node = node.operands[0]
    return node


def _may_be(new: Node, old: Node) -> bool:
    """Whether some path through the branches leaves it as it was."""
    pending, seen = [new], set[Node]()
    while pending and old not in seen:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            if isinstance(node, Result):
                pending += node.operands[0].operands[1 + node.position :][:1]
            elif node.op in ("where", "copy", "reshape"):
                pending += node.operands[node.op == "where" :]
    return old in seen


def _stores(session: Session) -> dict[Node, tuple[Node, str]]:
    """By the input for each float of outer state that is written, its new value and its label."""
    outer = session.outer
    rows = [
        (old, option, x.label)
        for x in outer.shadows.writes()
        for old, new in zip(*[tree.leaves(y, session.is_outer) for y in (x.first, x.get())], strict=False)
        for option in (new.options if type(new) is Choice else [new])
    ]
    rows += [(x.tensor, x.tensor, x.source.label) for x in outer.inputs if versions.stamp(x.tensor)]
    inputs = {id(x.tensor): x.node for x in outer.inputs if x.node.dtype.kind in "fc"}
    return {
        inputs[id(old)]: (node_of(new), label)
        for old, new, label in rows
        if id(old) in inputs and isinstance(new, Tensor)
    }
