"""`vmap` of a function with effects, which runs its lanes one after another, as a loop over them would."""

from collections.abc import Mapping, Sequence

from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.effects import completed, effects_in
from lazytensor.graph.graph import substituted, topological_order
from lazytensor.graph.nodes import Input, Node
from lazytensor.graph.shapes import Size
from lazytensor.tensor import ordering
from lazytensor.tensor.subtrace import enclosed
from lazytensor.transforms.batch import in_all_lanes
from lazytensor.transforms.batch_rules import Lanes


class OrderedLanes:
    """Made before the function is traced."""

    def __init__(self) -> None:
        self._before = ordering.latest()

    def of(self, outputs: Sequence[Node], given: Mapping[Node, Node], size: Size) -> list[Lanes]:
        """The outputs in every lane. `given` has each parameter's lanes, the lane's number first."""
        if ordering.latest() is self._before:
            return in_all_lanes(outputs, given, size)
        order = ordering.current()
        before, after = self._before or order.first, order.last
        if not any(effects_in(topological_order([after], [before])[1:])):  # only checks, which may go at once
            token, *lanes = in_all_lanes([after, *outputs], given, size)
            order.advance(build.require(before, completed(token.node), ValueError, "a check failed"))
            return lanes
        step, *rows = [node for node in given if isinstance(node, Input)]
        carry = build.placeholder((), INT64, "token")
        body, outer = enclosed(substituted([after, *outputs], {before: carry}), [step, carry, *rows])
        sequences = [given[row] for row in rows]
        loop = build.loop("vmap", body, build.size_of(size), [before], sequences, outer, length=size)
        last, *stacks = build.results(loop)
        order.advance(last)
        varying = {before, *given}
        varying.update(x for x in topological_order(outputs, varying) if not varying.isdisjoint(x.operands))
        return [
            Lanes(stack, True) if x in varying else Lanes(x, False)
            for x, stack in zip(outputs, stacks, strict=True)
        ]
