"""The numbers that a loop carries which depend on no data, so that tracing can know them."""

from __future__ import annotations

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.control import Loop
from lazytensor.graph.evaluate import evaluate
from lazytensor.graph.graph import Graph, topological_order
from lazytensor.graph.nodes import Constant, Input, Node, Require
from lazytensor.tensor import kept
from lazytensor.tensor.history import UNKNOWN, history_of

_MAX_TRIED_STEPS = 200  # a factorial is then past the largest float too


def _is_known(node: Node) -> bool:
    return not history_of(node).depends_on & UNKNOWN


class Counters:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._count, self._starts, _, invariants = loop.split(loop.operands)
        self._step, self._parameters, _, captured = loop.split(loop.body.inputs)
        self._outer = {
            inner: node for inner, node in zip(captured, invariants, strict=True) if _is_known(node)
        }
        self._chosen = [at for at, start in enumerate(self._starts) if not start.shape and _is_known(start)]
        needs = {at: self._needs(loop.body.outputs[at]) for at in self._chosen}
        while wrong := [at for at in self._chosen if needs[at].difference(self._inputs)]:
            self._chosen = [at for at in self._chosen if at not in wrong]

    def _needs(self, node: Node) -> set[Node]:
        return set(topological_order([node])).intersection(self._loop.body.inputs)

    @property
    def _inputs(self) -> list[Input]:
        return [self._step, *[self._parameters[at] for at in self._chosen], *self._outer]

    def _body(self, *more: Node) -> Graph:
        return Graph([*[self._loop.body.outputs[at] for at in self._chosen], *more], self._inputs)

    def results(self) -> list[Node | None]:
        """For each carry that is one, its result from a loop of their own, which Python can read."""
        loop, chosen = self._loop, self._chosen
        found: list[Node | None] = [None] * loop.carries
        if (
            _is_known(self._count)
            and (0 in chosen or not loop.stops)
            and loop.stops < len(chosen) < loop.carries
        ):
            operands = (self._count, [self._starts[at] for at in chosen], (), list(self._outer.values()))
            alone = build.loop(loop.kind, self._body(), *operands, length=loop.length, stops=loop.stops)
            for at, node in zip(chosen, build.results(alone), strict=True):
                found[at] = node
        return found

    def overflow(self) -> bool:
        """Whether a short loop makes an int of over 64 bits from them, as a series does with `2**k`."""
        if type(steps := self._loop.length) is not int or steps > _MAX_TRIED_STEPS:
            return False
        checks = [x for x in self._loop.body.nodes if _may_grow(x) and self._needs(x).issubset(self._inputs)]
        if not checks:
            return False
        body, carries = self._body(*checks), len(self._chosen)
        given = [
            kept.value_kept(x) for x in (*[self._starts[at] for at in self._chosen], *self._outer.values())
        ]
        try:
            for step in range(steps):
                given[:carries] = evaluate(body, [np.array(step), *given])[:carries]
        except (ArithmeticError, IndexError, ValueError) as error:
            return isinstance(error, OverflowError)
        return False


def _may_grow(node: Node) -> bool:
    """Whether it checks the width of an int, other than one that only counts."""
    if not isinstance(node, Require) or node.error is not OverflowError:
        return False
    value = node.operands[0]
    return value.op not in ("add", "subtract") or Constant not in map(type, value.operands)
