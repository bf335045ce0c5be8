"""Cutting a graph along the rows: what each node becomes in the program for one chunk.

The rows are followed from node to node, so the length of an axis never decides whether it holds them.
A value that does not depend on them is *whole*. Where it meets them, it is cut too, from its users back.
"""

from __future__ import annotations

import dataclasses
import enum
import linecache
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from lazytensor.dask import idioms
from lazytensor.dask.axes import Rows, Tie, reshaped, ties
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build, nodes
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node, attributed_to
from lazytensor.transforms.among_lanes import is_among_lanes


class Small(enum.Enum):
    """Values without rows that are still made in each chunk."""

    LOCAL = enum.auto()  # it steers a loop, or is the same in every chunk
    TERM = enum.auto()  # within a loop: the true value is the sum of these over the chunks


Kind: TypeAlias = Rows | Small | None  # None is whole


class Shard(NamedTuple):
    node: Node
    kind: Kind


_NAMES = {
    "slice": "slicing or indexing (slice)",
    "gather": "indexing (gather, take)",
    "update": "assignment (update)",
    "scatter": "assignment (scatter)",
    "concat": "concatenate (roll, pad)",
    "cumulative_sum": "cumsum (cumulative_sum)",
    "cumulative_prod": "cumprod (cumulative_prod)",
    "fourier": "fft",
    "true_positions": "nonzero",
}
_MIXES = (
    "works across the rows of a Dask array, which lie in separate chunks. Rows may only be mapped over or "
    "reduced: do this step with dask.array outside the function, or along another axis"
)
_IN_LOOP = (
    "needs a reduction over the rows of a Dask array within a loop or cond, and each one takes a pass over "
    "the data. Write the loop in Python, or use lt.where for a cond"
)


def refusal(node: Node, why: str = _MIXES, name: str | None = None) -> LazyTensorError:
    origin = node.origin or user_line()
    source = linecache.getline(*origin).strip() if origin else ""
    message = f"{origin}: {name or _NAMES.get(node.op, node.op)} {why}"
    return LazyTensorError(f"{message}\n    {source}" if source else message)


class Cutter:
    """Cuts a loop's body, given its inputs' shards. `start` is the first row of the chunk, of `total` rows.

    It notes `refusals` and goes on, because the kinds of a loop's carries are found by trial.
    """

    def __init__(self, graph: Graph, inputs: Sequence[Shard], total: int) -> None:
        self.total, self.start = total, build.placeholder((), INT64, "start")
        self.refusals: list[LazyTensorError] = []
        self.looked_up: dict[Node, tuple[Node, Rows]] = {}  # cuts that need the whole value, with that
        self._cuts: dict[tuple[Node, Rows], Node] = {}
        self._results: dict[Node, list[Shard]] = {}
        shards: dict[Node, Shard] = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            if node not in shards:
                with attributed_to(node.origin):
                    shards[node] = self._shard(node, [shards[x] for x in node.operands])
        self.outputs = [shards[node] for node in graph.outputs]

    def _shard(self, node: Node, operands: Sequence[Shard]) -> Shard:
        if isinstance(node, Result) and node.operands[0] in self._results:
            result = self._results[node.operands[0]][node.position]
            return self._summed(result.node) if result.kind is Small.TERM else result
        given, kinds = [x.node for x in operands], [x.kind for x in operands]
        if all(kind is None for kind in kinds):
            return Shard(node.replaced(given), None)
        if isinstance(node, Loop):
            return self._loop(node, operands)
        rows = [(at, kind) for at, kind in enumerate(kinds) if isinstance(kind, Rows)]
        if Small.TERM in kinds and not _is_linear(node, operands):
            self.refusals.append(refusal(node, _IN_LOOP))
            return Shard(node, Small.TERM)
        if not rows:
            return Shard(node.replaced(given), Small.TERM if Small.TERM in kinds else Small.LOCAL)
        return self._with_rows(node, operands, *rows[0]) or self._refused(node, operands)

    def _refused(self, node: Node, operands: Sequence[Shard]) -> Shard:
        self.refusals.append(refusal(node))
        return Shard(node, Small.LOCAL)

    def _with_rows(self, node: Node, operands: Sequence[Shard], at: int, rows: Rows) -> Shard | None:
        """The shard of a node whose operand `at` has `rows`, or None if it mixes them."""
        given = [x.node for x in operands]
        if isinstance(node, nodes.Reshape):
            new = reshaped(rows, self.total, node.operands[0].shape, node.shape)
            return new and Shard(node.replaced(given, new.in_chunk(node.shape)), new)
        tie = next((tie for tie in ties(node) if tie.operands[at] == rows.axis), None)
        if tie is None:
            picks_lane = isinstance(node, nodes.Gather) and is_among_lanes(node)
            is_local = picks_lane and operands[1].kind is Small.LOCAL
            return Shard(node.replaced(given), Small.LOCAL) if is_local else None
        for position, (operand, wanted) in enumerate(zip(operands, _spread(rows, tie), strict=True)):
            if wanted and not isinstance(operand.kind, Rows):
                given[position] = self.cut(operand.node, wanted)
            elif isinstance(operand.kind, Rows) and operand.kind != wanted:
                return None
        if tie.result is not None:
            new = rows.at(tie.result)
            return Shard(node.replaced(given, new.in_chunk(node.shape)), new)
        if isinstance(node, nodes.Reduce) and is_among_lanes(node):
            return Shard(node.replaced(given), Small.LOCAL)
        if isinstance(node, nodes.Scatter) and not (node.combine and node.combine.reduction):
            return None
        return self._folded(node.replaced(given), rows, operands[0].kind)

    def _folded(self, partial: Node, rows: Rows, base: Kind) -> Shard:
        """What stands for a reduction over all rows, given the chunk's, and its first operand's kind."""
        if isinstance(partial, nodes.Scatter):
            adds = partial.combine is not None and partial.combine.name == "add"
            adds = adds and (base is Small.TERM or is_zero(partial.operands[0]))
        else:
            adds = partial.op in ("sum", "matmul")
        if not adds:
            self.refusals.append(refusal(partial, _IN_LOOP))
        return Shard(partial, Small.TERM)

    def _summed(self, term: Node) -> Shard:
        """What stands for the sum of `term` over the chunks."""
        return Shard(term, Small.TERM)

    def cut(self, whole: Node, rows: Rows) -> Node:
        """A chunk's rows of a value that has none yet. Where it can, this computes only those."""
        pending = [(whole, rows)]
        while pending:
            node, wanted = key = pending[-1]
            if key in self._cuts:
                pending.pop()
                continue
            sources = self._sources(node, wanted)
            pairs = list(zip(node.operands, sources or (), strict=False))
            if missing := [(x, own) for x, own in pairs if own and (x, own) not in self._cuts]:
                pending += missing
            elif sources is None:
                with attributed_to(node.origin):
                    self._cuts[key] = self._cut_leaf(node, wanted)
            else:
                operands = [self._cuts[x, own] if own else x for x, own in pairs]
                self._cuts[key] = node.replaced(operands, wanted.in_chunk(node.shape))
        return self._cuts[whole, rows]

    def _sources(self, node: Node, rows: Rows) -> list[Rows | None] | None:
        """Where each operand must be cut to give these rows of `node`, or None if no cuts would."""
        if isinstance(node, nodes.Reshape):
            own = reshaped(rows, self.total, node.shape, node.operands[0].shape)
            return own and [own]
        return next((_spread(rows, tie) for tie in ties(node) if tie.result == rows.axis), None)

    def _cut_leaf(self, node: Node, rows: Rows) -> Node:
        shape = rows.in_chunk(node.shape)
        if isinstance(node, nodes.Iota) and is_among_lanes(node):
            return node.replaced((), shape)
        positions = self.position(build.iota(rows.size), rows)
        if idioms.counts_up(node) and node.shape.count(1) == len(shape) - 1:
            return build.reshape(build.cast(positions, node.dtype), shape)
        if isinstance(node, nodes.Constant):
            first = node.value.take([0], rows.axis)
            if first.repeat(node.value.shape[rows.axis], rows.axis).tobytes() == node.value.tobytes():
                return build.broadcast(build.constant(first), shape)
        shard = build.gather(node, [build.reshape(positions, (1,) * rows.axis + (rows.size,))], rows.axis)
        self.looked_up[shard] = node, rows
        return shard

    def position(self, local: Node, rows: Rows) -> Node:
        """Positions along the whole axis, for those along a chunk's."""
        before: Node = self.start
        if rows.outer > 1:
            run = build.apply("floor_divide", local, build.size_of(Rows(0, 1, rows.inner).size))
            others = build.apply("subtract", build.size_of(self.total), build.size_of(Rows(0).size))
            before = build.apply("add", before, build.apply("multiply", run, others))
        return build.apply("add", local, build.apply("multiply", before, build.size_of(rows.inner)))

    def _as(self, shard: Shard, kind: Kind, loop: Loop) -> Node:
        """A loop's operand, or the next value of its carry, in the form that the body takes."""
        if isinstance(kind, Rows) and shard.kind in (None, Small.LOCAL):
            return self.cut(shard.node, kind)
        if kind is Small.TERM and shard.kind is not kind and not is_zero(shard.node):
            self.refusals.append(refusal(loop, _IN_LOOP))
        elif shard.kind not in (kind, None, Small.LOCAL):
            self.refusals.append(refusal(loop))
        return shard.node

    def _loop(self, loop: Loop, operands: Sequence[Shard]) -> Shard:
        """Run a loop on the chunk's rows. Its steps must not be the rows, nor depend on a sum of them."""
        count, carries, sequences, invariants = loop.split([x.kind for x in operands])
        if count is Small.TERM or any(isinstance(kind, Rows) and kind.axis == 0 for kind in sequences):
            return self._refused(loop, operands)
        body = idioms.plain(loop.body)
        kinds = [None, *carries, *[_shifted(kind, -1) for kind in sequences], *invariants]
        inner, inputs, kinds = self._settled(loop, body, kinds)
        # A whole value that the body cuts is better cut beforehand, unless the body also needs it whole.
        while wanted := {node: rows for node, rows in inner.looked_up.values() if node in inputs[1:]}:
            trial = self._settled(loop, body, [*map(wanted.get, inputs, kinds)])
            if trial[0].refusals or trial[2] == kinds:
                break
            inner, inputs, kinds = trial

        _, carries, sequences, invariants = loop.split(kinds)
        if loop.stops and carries[0] is Small.TERM:
            inner.refusals.append(refusal(loop, _IN_LOOP))
        following = [inner._as(x, kind, loop) for x, kind in zip(inner.outputs, carries, strict=False)]
        stacks = inner.outputs[loop.carries :]
        outer = [count, *carries, *[_shifted(kind, 1) for kind in sequences], *invariants]
        given = [self._as(x, kind, loop) for x, kind in zip(operands, outer, strict=True)]
        self.refusals += inner.refusals
        new = dataclasses.replace(
            loop,
            operands=(*given, self.start),
            body=Graph([*following, *[x.node for x in stacks]], [*inputs, inner.start]),
        )
        made = [*carries, *[_shifted(x.kind, 1) for x in stacks]]
        self._results[loop] = [
            Shard(node, kind or Small.LOCAL) for node, kind in zip(build.results(new), made, strict=True)
        ]
        return Shard(new, Small.LOCAL)

    def _settled(
        self, loop: Loop, body: Graph, kinds: list[Kind]
    ) -> tuple[Cutter, list[nodes.Input], list[Kind]]:
        """The cut body, its inputs and their kinds, once each carry has the kind that it ever takes."""
        while True:
            inputs = [placeholder_like(node, kind) for node, kind in zip(body.inputs, kinds, strict=True)]
            inner = Cutter(body, [*map(Shard, inputs, kinds)], self.total)
            grown = list(kinds)
            for at, output in enumerate(inner.outputs[: loop.carries], 1):
                if kinds[at] in (None, Small.LOCAL):
                    grown[at] = output.kind or kinds[at]
            if grown == kinds:
                return inner, inputs, kinds
            kinds = grown


def placeholder_like(node: nodes.Input, kind: Kind) -> nodes.Input:
    shape = kind.in_chunk(node.shape) if isinstance(kind, Rows) else node.shape
    return nodes.Input((), shape, node.dtype, node.name, None, origin=node.origin)


def is_zero(node: Node) -> bool:
    while isinstance(node, nodes.View):
        node = node.operands[0]
    return isinstance(node, nodes.Constant) and not node.value.any()


def _spread(rows: Rows, tie: Tie) -> list[Rows | None]:
    return [None if axis is None else rows.at(axis) for axis in tie.operands]


def _shifted(kind: Kind, by: int) -> Kind:
    return kind.at(kind.axis + by) if isinstance(kind, Rows) else kind


def _is_linear(node: Node, operands: Sequence[Shard]) -> bool:
    """Whether the node of each chunk's terms, summed over the chunks, is the node of their sums."""
    terms = [x.kind is Small.TERM for x in operands]
    summands = [term or is_zero(x.node) for term, x in zip(terms, operands, strict=True)]
    if isinstance(node, nodes.Scatter):
        adds = node.combine is not None and node.combine.name == "add"
        updates = operands[1].kind
        if isinstance(updates, Rows):
            folds = any(tie.result is None and tie.operands[1] == updates.axis for tie in ties(node))
            return adds and folds and not any(terms[1:])
        summed = (adds or node.combine is None) and all(summands[:2]) and not any(terms[2:])
        return summed and not any(isinstance(x.kind, Rows) for x in operands)
    if any(isinstance(x.kind, Rows) for x in operands):
        return False
    match node.op:
        case "add" | "subtract" | "negative" | "concat" | "update" | "sum" | "cumulative_sum":
            return all(summands)
        case "multiply" | "chain" | "absorb" | "matmul":
            return sum(terms) == 1
        case "divide" | "gather" | "require":
            return not any(terms[1:])
        case "where":
            return not terms[0] and all(summands[1:])
        case "astype":
            return node.dtype.kind == node.operands[0].dtype.kind == "f"
    return isinstance(node, nodes.View)
