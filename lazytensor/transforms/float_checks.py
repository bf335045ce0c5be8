"""`np.errstate(...="raise")`: a check after each operation that could make the first NaN or infinity.

An operation is one call from the user's line, with its derivative. Only what leaves it is checked, since a
formula may make a NaN on the way and then discard it.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from lazytensor.error_state import CheckedOrigin, Errors
from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Loop
from lazytensor.graph.dtypes import is_inexact
from lazytensor.graph.effects import is_effect
from lazytensor.graph.graph import Graph, substitute, topological_order
from lazytensor.graph.nodes import Node
from lazytensor.graph.terms import Term, f

# Where each gives an infinity that NumPy calls a division by zero: an operand, and its magnitude there.
_POLES = {
    **dict.fromkeys(("divide", "floor_divide"), (1, 0)),
    **dict.fromkeys(("log", "log2", "log10", "reciprocal", "pow"), (0, 0)),
    **dict.fromkeys(("log1p", "atanh"), (0, 1)),
}
_HARMLESS = frozenset(("copy", "stop_gradient", "where", "negative", "maximum", "minimum", "real", "imag"))
_WORDS = {"divide": "divide by zero", "over": "overflow", "invalid": "invalid value"}


def is_checked(order: Iterable[Node]) -> bool:
    """Whether any of these nodes was made while errors raised."""
    return any(
        type(node.origin) is CheckedOrigin or (isinstance(node, Loop) and is_checked(node.body.nodes))
        for node in order
    )


def with_float_checks(graph: Graph, ambient: Errors = frozenset()) -> Graph:
    """`ambient` errors raise for the other nodes too, of which each line is then an operation."""
    if not ambient and not is_checked(graph.nodes):
        return graph
    return Graph(checked_outputs(graph.outputs, graph.nodes, ambient), graph.inputs)


def checked_outputs(
    outputs: Sequence[Node], order: Sequence[Node], ambient: Errors = frozenset()
) -> list[Node]:
    """The outputs with checks of the nodes in `order`."""
    operations = _Operations(outputs, order, ambient)
    new: dict[Node, Node] = {}

    def rule(old: Node, node: Node) -> Node:
        if isinstance(node, Loop):
            node = replace(node, body=with_float_checks(node.body, ambient))
        elif old in operations.results:
            node = operations.checked(old, node, new)
        new[old] = node
        return node

    substitute(order, {}, rule)
    return [new.get(node, node) for node in outputs]


class _Operations:
    def __init__(self, outputs: Sequence[Node], order: Sequence[Node], ambient: Errors) -> None:
        self._ambient = ambient
        self._of: dict[Node, Hashable] = {}  # the operation of each node that computes, or is a view of that
        for node in order:
            key = node.origin.operation if type(node.origin) is CheckedOrigin else ambient and node.origin
            if key and (
                _computes(node) or (isinstance(node, nodes.View) and self._of.get(node.operands[0]) == key)
            ):
                self._of[node] = key
        leaving = [x for user in order for x in user.operands if self._of.get(x) != self._of.get(user)]
        self.results = {_viewed(node) for node in (*leaving, *outputs) if node in self._of}
        self._names: dict[Hashable, str] = {}

    def checked(self, old: Node, node: Node, new: dict[Node, Node]) -> Node:
        errors, key = getattr(old.origin, "errors", self._ambient), self._of[old]

        def is_source(x: Node) -> bool:
            return x is not old and (x in self.results or self._of.get(x) != key)

        reached = topological_order([old], stops_at=is_source)
        work = [x for x in reached if not is_source(x)]
        if all(x.op in _HARMLESS or isinstance(x, nodes.View) for x in work):
            return node
        name = self._names.setdefault(key, next(x.op for x in reversed(work) if x.op not in _HARMLESS))
        by_element = all(isinstance(x, nodes.Map | nodes.Broadcast) for x in work)

        def somewhere(flags: Iterable[Term]) -> Term:
            found = [
                x if by_element else x.reduced("logical_or", *range(-len(x.shape), 0)).reshaped(len(x.shape))
                for x in flags
            ]
            return functools.reduce(f.logical_or, found, Term(build.constant(False)))

        def now(x: Node) -> Term:
            return Term(new.get(x, x))

        y, faults = Term(node), {}
        if is_inexact(node.dtype):
            sources = [now(x) for x in reached if is_source(x) and is_inexact(x.dtype)]
            poles = [(now(x.operands[_POLES[x.op][0]]), _POLES[x.op][1]) for x in work if x.op in _POLES]
            at_pole = somewhere([f.equal(abs(x), size) for x, size in poles])
            infinite = f.isinf(y) & ~somewhere([~f.isfinite(x) for x in sources])
            invalid = f.isnan(y) & ~somewhere(map(f.isnan, sources))
            faults = {"divide": infinite & at_pole, "over": infinite & ~at_pole, "invalid": invalid}
        elif old.op in ("floor_divide", "remainder"):
            faults = {"divide": f.equal(now(old.operands[1]), 0)}
        for kind, fault in faults.items():
            if kind in errors:
                y = y.required(~fault, FloatingPointError, f"{_WORDS[kind]} encountered in {name}")
        return y.node


def _computes(node: Node) -> bool:
    kinds = nodes.Map | nodes.Reduce | nodes.Cumulative | nodes.Matmul | Call
    return isinstance(node, kinds) and not is_effect(node)


def _viewed(node: Node) -> Node:
    while isinstance(node, nodes.View):
        node = node.operands[0]
    return node
