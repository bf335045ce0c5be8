"""Reverse mode through a Loop: a twin that keeps tapes, and a loop that undoes the steps from the last."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from lazytensor.graph import build
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import Ranges
from lazytensor.transforms.activity import active_in_body, active_results
from lazytensor.transforms.loop_parts import LoopParts, is_full, stand_in
from lazytensor.transforms.loop_products import Deferred, split_off_products
from lazytensor.transforms.loop_segments import segmented, span_for, wants_segments
from lazytensor.transforms.placement import added
from lazytensor.transforms.product_tables import with_product_tables
from lazytensor.transforms.sparse_arrays import Arrays
from lazytensor.transforms.tapes import Tapes

Pairs: TypeAlias = list[tuple[Node, Node]]  # values with their cotangents
# As `reverse._pull`: from outputs with their cotangents to the variables', and equals of some other values.
Pull: TypeAlias = Callable[
    [Pairs, Collection[Node], Sequence[Node], Arrays | None, Sequence[Node]],
    tuple[dict[Node, Node], list[Node]],
]


_FEW_ROWS = 64


class Twin(NamedTuple):
    """Equals of a loop and of its results."""

    steps: Node
    results: Sequence[Node]


def loop_cotangents(
    loop: Loop,
    seeds: Mapping[int, Node],
    wanted: Collection[Node],
    so_far: Callable[[Node], Node],
    pull: Pull,
    around: Arrays | None,
) -> tuple[Pairs, Twin | None]:
    """The cotangents of the `wanted` operands, given those of the results at some positions.

    `so_far` hands over what an operand has received already, for an inner loop to add to in place.
    """
    varying = active_results(loop, wanted)
    seeds = {position: seed for position, seed in seeds.items() if position in varying}
    if not seeds:
        return [], None
    span = None
    tabled = loop if around is not None else with_product_tables(loop, Ranges().inside(loop))
    if tabled is loop and not wants_segments(loop):
        backward = _Backward(loop, seeds, active_in_body(loop, wanted), pull, around)
        if around is not None or (span := span_for(loop, backward.tapes.step_bytes)) is None:
            return backward.cotangents(so_far if around else _zeros), Twin(
                backward.tapes.twin, backward.tapes.results
            )
    results = segmented(loop, span) if tabled is loop else build.results(tabled)
    given = [(results[position], seed) for position, seed in seeds.items()]
    found, results = pull(given, wanted, loop.operands, around, results)
    return list(found.items()), Twin(loop, results)


class _Backward:
    def __init__(
        self,
        loop: Loop,
        seeds: Mapping[int, Node],
        active: Collection[Node],
        pull: Pull,
        around: Arrays | None,
    ) -> None:
        self._loop, self._seeds, forward = loop, seeds, LoopParts.of(loop)
        output_of = dict(zip(forward.carries, forward.outputs, strict=False))
        seeded = [*forward.carries, *forward.outputs[loop.carries :]]
        useful = _reaching([seeded[position] for position in seeds], output_of, active)
        self._carries, self._sequences, self._invariants = (
            [node for node in group if node in useful]
            for group in (forward.carries, forward.sequences, forward.invariants)
        )

        # An invariant's running total is a cotangent like the others, so a gather scatters straight onto it.
        self._incoming = incoming = {node: stand_in(node) for node in (*self._carries, *self._invariants)}
        rows = {
            n: build.placeholder(build.opened(seeded[n].shape), seeded[n].dtype)
            for n in seeds
            if n >= loop.carries
        }
        given: Pairs = [(node, incoming[node]) for node in self._invariants]
        given += [(output_of[node], incoming[node]) for node in self._carries]
        given += [(seeded[position], row) for position, row in rows.items()]
        given = [(node, build.resize(cotangent, node.shape)) for node, cotangent in given]
        variables = {node for node in loop.body.inputs if node in active}
        found, outputs = pull(given, variables, loop.body.inputs, Arrays(loop, around), forward.outputs)
        self._deferred: list[tuple[Node, Deferred]] = []
        for node in self._invariants:
            terms, products = split_off_products(found[node], loop.length if _may_stack(loop) else None)
            found[node] = added(terms)
            self._deferred += [(node, product) for product in products]

        self._parts = LoopParts(
            forward.count,
            forward.step,
            {inner: inner for inner in incoming.values()},
            forward.sequences | {row: seeds[position] for position, row in rows.items()},
            dict(forward.invariants),
            [found.get(node) or _zeros(node) for node in (*incoming, *self._sequences)],
        )
        self._parts.outputs += [x for _, product in self._deferred for x in (product.left, product.right)]
        taping = replace(loop, body=Graph(outputs, loop.body.inputs))
        self.tapes = Tapes(Arrays(taping, around, loop), self._parts, [*incoming.values(), *rows.values()])

    def cotangents(self, so_far: Callable[[Node], Node]) -> Pairs:
        loop, backward = self._loop, self._parts
        operand_of = dict[Node, Node](zip(loop.body.inputs, loop.operands, strict=True))
        for node in self._carries:
            position = loop.body.inputs.index(node) - 1
            last = self._seeds.get(position) or _zeros(self.tapes.results[position])
            backward.carries[self._incoming[node]] = last
        for node in self._invariants:
            backward.carries[self._incoming[node]] = so_far(operand_of[node])
        if loop.stops:
            backward.count = self.tapes.twin
        reversed_loop = backward.assembled(loop, reverse=not loop.reverse, stops=False)
        results = build.results(reversed_loop)
        results[len(self._incoming) : reversed_loop.carries] = []
        remaining = iter(results)
        parts = [(operand_of[node], next(remaining)) for node in (*self._incoming, *self._sequences)]
        for node, product in self._deferred:
            parts.append((operand_of[node], product.summed(next(remaining), next(remaining))))
        return parts


def _may_stack(loop: Loop) -> bool:
    """Whether rows for all the steps that it might take cost about what its real steps do."""
    return is_full(loop) or (isinstance(loop.length, int) and 1 < loop.length <= _FEW_ROWS)


def _reaching(seeded: Sequence[Node], output_of: Mapping[Node, Node], active: Collection[Node]) -> set[Node]:
    """The active values that a cotangent can reach, in this step or an earlier one."""
    reached: set[Node] = set()
    pending = list(seeded)
    while pending:
        node = pending.pop()
        if node not in reached and node in active:
            reached.add(node)
            pending += node.operands[0].operands if isinstance(node, Result) else node.operands
            pending += [output_of[node]] if node in output_of else []
    return reached


def _zeros(like: Node) -> Node:
    return build.full(like.shape, 0, like.dtype)
