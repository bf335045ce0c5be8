"""Reverse mode through a Loop: one loop that stacks states, and one that undoes the steps from the last."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from lazytensor.errors import LazyTensorError
from lazytensor.graph import build, nodes
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.graph import Graph, topological_order
from lazytensor.graph.nodes import Node
from lazytensor.transforms.activity import active_in_body, active_nodes, active_results
from lazytensor.transforms.loop_hoisting import hoist
from lazytensor.transforms.loop_parts import LoopParts, stand_in
from lazytensor.transforms.loop_products import Deferred, split_off_products
from lazytensor.transforms.loop_segments import segmented, wants_segments
from lazytensor.transforms.placement import added
from lazytensor.transforms.squares import Squares

# From outputs with their cotangents, the variables, and the leaves to stop at: the variables' cotangents.
Pull: TypeAlias = Callable[[Sequence[tuple[Node, Node]], Collection[Node], Sequence[Node]], dict[Node, Node]]

_COSTLY = 8  # additions; reading a value back is cheaper than this


def loop_cotangents(
    loop: Loop, seeds: Mapping[int, Node], wanted: Collection[Node], pull: Pull
) -> dict[Node, Node]:
    """The cotangents of the `wanted` operands, given those of the results at some positions."""
    varying = active_results(loop, wanted)
    seeds = {position: seed for position, seed in seeds.items() if position in varying}
    if not seeds:
        return {}
    if loop.length is None:
        message = (
            f"a gradient through this {loop.kind} must keep a state for each step, and there is no "
            "bound on the steps. Give the loop a static trip count, or use while_loop with max_steps. "
            "Forward mode (lt.jvp) needs neither"
        )
        raise LazyTensorError(loop.at_line(message))
    if wants_segments(loop):
        results = segmented(loop)
        return pull([(results[position], seed) for position, seed in seeds.items()], wanted, loop.operands)

    parts = LoopParts.of(loop)
    # A step that does not run must give exact zeros, which the derivative of hoisted work might not.
    hoist(parts, loop, speculate=False, pinned=Squares(loop.body.nodes, ()).roots)
    lean = parts.assembled(loop)
    active = active_nodes(topological_order(lean.operands, loop.operands), wanted)
    return pull(_undone(lean, loop, seeds, active_in_body(lean, active), pull), wanted, loop.operands)


def _undone(
    loop: Loop, original: Loop, seeds: Mapping[int, Node], active: Collection[Node], pull: Pull
) -> list[tuple[Node, Node]]:
    """Operands of `loop` with their cotangents. `original` has the same carries, and is what ran."""
    forward = LoopParts.of(loop)
    output_of = dict(zip(forward.carries, forward.outputs, strict=False))
    seeded = [*forward.carries, *forward.outputs[loop.carries :]]
    useful = _reaching([seeded[position] for position in seeds], output_of, active)
    carries, sequences, invariants = (
        [node for node in group if node in useful]
        for group in (forward.carries, forward.sequences, forward.invariants)
    )

    # An invariant's running total is a cotangent like the others, so a gather scatters straight onto it.
    incoming = {node: stand_in(node) for node in (*carries, *invariants)}
    rows = {position: stand_in(seeded[position]) for position in seeds if position >= loop.carries}
    given = [(node, incoming[node]) for node in invariants]
    given += [(output_of[node], incoming[node]) for node in carries]
    given += [(seeded[position], row) for position, row in rows.items()]
    found = pull(given, {node for node in loop.body.inputs if node in active}, ())
    deferred: list[tuple[Node, Deferred]] = []
    for node in invariants:
        terms, products = split_off_products(found[node], loop.length)
        found[node] = added(terms)
        deferred += [(node, product) for product in products]

    last = {seeded[position]: seed for position, seed in seeds.items() if position < loop.carries}
    backward = LoopParts(
        original if loop.stops else forward.count,
        forward.step,
        {inner: last.get(node) or _zeros(node) for node, inner in incoming.items()},
        forward.sequences | {row: seeds[position] for position, row in rows.items()},
        dict(forward.invariants),
        [found.get(node) or _zeros(node) for node in (*incoming, *sequences)],
    )
    backward.outputs += [factor for _, product in deferred for factor in (product.left, product.right)]
    _supply_states(backward, forward, original)
    reversed_loop = backward.assembled(loop, reverse=not loop.reverse, stops=False)
    results = build.results(reversed_loop)
    results[len(incoming) : reversed_loop.carries] = []
    operand_of = forward.carries | forward.sequences | forward.invariants
    remaining = iter(results)
    parts = [(operand_of[node], next(remaining)) for node in (*incoming, *sequences)]
    return parts + [
        (operand_of[node], product.summed(next(remaining), next(remaining))) for node, product in deferred
    ]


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


def _supply_states(backward: LoopParts, forward: LoopParts, original: Loop) -> None:
    """Give the backward body the values of the carries that it reads, from a twin of the original loop."""
    states = list(forward.carries)
    costly = _costly(forward)
    # These were computed once already, so the backward body need not reach behind them.
    kept = {node: place for place, node in enumerate(forward.outputs[: len(states)]) if node in costly}
    read = set(replace(backward, invariants=backward.invariants | {x: x for x in kept}).body_nodes())

    stacked: dict[Node, Node] = {}  # a value in the backward body, and the same in the original's
    for place, state in enumerate(states):
        if forward.outputs[place] is state:
            backward.invariants[state] = forward.carries[state]
        elif state in read:
            stacked[state] = original.body.inputs[1 + place]
    carried = {node: place for node, place in kept.items() if node in read and states[place] in stacked}
    stacked |= {x: original.body.outputs[kept[x]] for x in kept if x in read and x not in carried}

    body = Graph([*original.body.outputs[: len(states)], *stacked.values()], original.body.inputs)
    results = build.results(replace(original, body=body))
    backward.sequences.update(zip(stacked, results[len(states) :], strict=True))
    # A step's output is the next step's state, which has just been read: one stack serves for both.
    for node, place in carried.items():
        backward.outputs.insert(len(backward.carries), states[place])
        backward.carries[node] = results[place]


def _costly(parts: LoopParts) -> set[Node]:
    """The body's values that take more than a little arithmetic to compute."""
    costly: set[Node] = set()
    for node in parts.body_nodes():
        is_slow = isinstance(node, nodes.Map) and node.scalar.cost >= _COSTLY
        has_loop = isinstance(node, nodes.Matmul | nodes.Reduce | nodes.Cumulative | Loop)
        if is_slow or has_loop or not costly.isdisjoint(node.operands):
            costly.add(node)
    return costly


def _zeros(like: Node) -> Node:
    return build.full(like.shape, 0, like.dtype)
