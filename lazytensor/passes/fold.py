"""Constant folding: work that depends on no input is done once, before the program runs."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from lazytensor.graph import nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Loop
from lazytensor.graph.dtypes import Array, is_inexact
from lazytensor.graph.evaluate import evaluate, value_of
from lazytensor.graph.graph import Graph, substitute
from lazytensor.graph.nodes import Constant, Node
from lazytensor.graph.shapes import SymbolicSize, element_count

Runner: TypeAlias = Callable[[Graph], Sequence[Array]]

_SMALL = 512  # elements; a constant of this size is worth keeping whatever it was made from
_GROWTH = 2  # how many times larger than its sources any other may be
_RUN_TIME_ERRORS = (IndexError, ValueError, MemoryError)
# A loop may be long or endless, and a Require's error belongs to the call.
_NEVER_FOLDED = (nodes.Input, nodes.SizeOf, Loop, nodes.Require, nodes.Resize)
_EXACT_WHEN_COMPLEX = frozenset(("astype", "real", "imag", "conj", "negative", "add", "subtract", "where"))


class _Foldable(NamedTuple):
    """What is known of a node that depends on no input."""

    size: int
    source_size: int  # of the constants that it is made from
    by_numpy: bool  # NumPy gives the backend's bits, and stores nothing large on the way

    @property
    def compact(self) -> bool:
        return self.size <= max(_SMALL, _GROWTH * self.source_size)


def fold_constants(graph: Graph, run: Runner | None = None, made_from: Collection[Node] = ()) -> Graph:
    """Replace the largest constant expressions by their values. With none, this is `graph` itself.

    Given `made_from`, only expressions of at least one of those constants count.
    """
    foldable = _find_foldable(graph)
    if made_from:
        reached = set(made_from)
        reached.update(node for node in foldable if not reached.isdisjoint(node.operands))
        foldable = {node: facts for node, facts in foldable.items() if node in reached}
    chosen = _choose(graph, foldable, has_backend=run is not None)
    folded = _computed([node for node in chosen if foldable[node].by_numpy], lambda part: evaluate(part, ()))
    if run is not None:
        folded |= _computed([node for node in chosen if not foldable[node].by_numpy], run)
    return graph.through(substitute(graph.nodes, folded)) if folded else graph


def fold_scalar(node: Node) -> Node | None:
    """The rewrite that folds one exact element on the spot, so that the next rewrite can see its value."""
    for operand in node.operands:
        if not isinstance(operand, Constant):
            return None
    if any(size != 1 for size in node.shape) or not _is_exact(node):
        return None
    try:
        with np.errstate(all="ignore"):
            return _constant(
                node, value_of(node, [x.value for x in node.operands if isinstance(x, Constant)])
            )
    except _RUN_TIME_ERRORS:
        return None


def _is_exact(node: Node) -> bool:
    """Whether every backend gives the same bits: no approximation, and no rounding in an order of its own."""
    match node:
        case nodes.Map() if node.operands[-1].dtype.kind == "c":
            return node.op in _EXACT_WHEN_COMPLEX
        case nodes.Map():
            return node.scalar.exact
        case nodes.Scatter() | nodes.Cumulative() if node.dtype.kind == "c":
            return node.combine is None or node.combine.name in _EXACT_WHEN_COMPLEX
        case nodes.Scatter() | nodes.Cumulative():
            return node.combine is None or node.combine.exact
        case Call():
            return node.function.exact
        case nodes.Reduce():
            return not is_inexact(node.dtype) or node.op in ("max", "min")
        case nodes.Matmul():
            return not is_inexact(node.dtype)
    return True


def _find_foldable(graph: Graph) -> dict[Node, _Foldable]:
    found: dict[Node, _Foldable] = {}
    for node in graph.nodes:
        if not all(map(found.__contains__, node.operands)) or isinstance(node, _NEVER_FOLDED):
            continue
        if any(isinstance(size, SymbolicSize) for size in node.shape):
            continue
        size = element_count(node.shape)
        if isinstance(node, Constant):
            found[node] = _Foldable(size, size, by_numpy=True)
            continue
        operands = [found[operand] for operand in set(node.operands)]
        sources = [operand.source_size for operand in operands]
        source_size = sum(sources) if isinstance(node, nodes.Concat) else max(sources, default=0)
        facts = _Foldable(size, source_size, _is_exact(node) and all(each.by_numpy for each in operands))
        found[node] = facts if facts.compact else facts._replace(by_numpy=False)
    return found


def _choose(graph: Graph, foldable: dict[Node, _Foldable], has_backend: bool) -> list[Node]:
    """The foldable nodes nearest the outputs that are worth their memory."""
    allowance = _GROWTH * sum(facts.size for node, facts in foldable.items() if isinstance(node, Constant))
    needed = set(graph.outputs)
    chosen = []
    for node in reversed(graph.nodes):
        if node not in needed or not node.operands:
            continue
        facts = foldable.get(node)
        if facts and (facts.by_numpy or has_backend) and not isinstance(node, nodes.Broadcast):
            if facts.size <= _SMALL:
                chosen.append(node)
                continue
            if facts.compact and facts.size <= allowance and not isinstance(node, nodes.View):
                allowance -= facts.size
                chosen.append(node)
                continue
        needed.update(node.needs)
    return chosen


def _computed(targets: Sequence[Node], run: Runner) -> dict[Node, Node]:
    if not targets:
        return {}
    try:
        values = run(Graph(targets, ()))
    except _RUN_TIME_ERRORS:
        return {}  # the call will raise it
    return {node: _constant(node, value) for node, value in zip(targets, values, strict=True)}


def _constant(node: Node, value: Array) -> Constant:
    value = np.array(value, order="C")
    value.flags.writeable = False
    return Constant((), node.shape, node.dtype, value, origin=node.origin)
