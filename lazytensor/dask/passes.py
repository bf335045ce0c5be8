"""Arranging a cut graph into passes over the data, each of which needs only earlier passes' reductions.

Between passes, whole values are kept in numbered *slots*. The first slots are the ordinary arguments.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from lazytensor.dask import idioms
from lazytensor.dask.axes import Rows
from lazytensor.dask.cutting import Cutter, Kind, Shard, Small, placeholder_like, refusal
from lazytensor.dask.folds import FIRST, MOMENTS, Merge
from lazytensor.dask.worker import WorkerProgram
from lazytensor.graph import build, nodes
from lazytensor.graph.dtypes import FLOAT64, DType
from lazytensor.graph.graph import Graph, substituted, topological_order
from lazytensor.graph.nodes import Input, Node
from lazytensor.graph.shapes import NamedSize, Shape


class DataPass(NamedTuple):
    """`settle` fills the slots `settled` once, and then `chunk` runs on each chunk of the arguments `read`.

    `chunk` gives partial results, which `folds` merge into the slots `totals`, and then row-wise results.
    """

    settle: WorkerProgram | None
    settled: tuple[int, ...]
    chunk: WorkerProgram | None
    read: tuple[int, ...]
    folds: tuple[Merge, ...]
    totals: tuple[int, ...]


class Output(NamedTuple):
    """A result of pass `number`: the slot at `place`, or with `rows` the chunk's row-wise result there."""

    shape: Shape
    dtype: DType
    number: int
    place: int
    rows: Rows | None


class _Reduction(NamedTuple):
    fold: str
    partials: Sequence[Node]
    totals: Sequence[Input]


class _Reducer(Cutter):
    """Cuts the outermost graph, where a reduction over rows can wait for all the chunks."""

    def __init__(self, graph: Graph, inputs: Sequence[Shard], total: int) -> None:
        self.reductions: dict[Node, _Reduction] = {}  # by each of their totals
        super().__init__(graph, inputs, total)

    def totals(self, fold: str, *partials: Node) -> list[Input]:
        totals = [build.placeholder(node.shape, node.dtype, "total") for node in partials]
        self.reductions.update(dict.fromkeys(totals, _Reduction(fold, partials, totals)))
        return totals

    def _summed(self, term: Node) -> Shard:
        return Shard(self.totals("add", term)[0], None)

    def _folded(self, partial: Node, rows: Rows, base: Kind) -> Shard:
        x = partial.operands[0]
        match partial:
            case nodes.Reduce():
                return Shard(self._deviations(partial) or self.totals(partial.combine.name, partial)[0], None)
            case nodes.ArgReduce():
                extreme = build.reduce(partial.combine, x, [partial.axis])
                return Shard(self.totals(partial.op, extreme, self.position(partial, rows))[1], None)
            case nodes.Scatter(combine=combine) if combine:
                identity = build.full(x.shape, combine.identity(x.dtype), x.dtype)
                [total] = self.totals(combine.name, partial.replaced([identity, *partial.operands[1:]]))
                return Shard(build.apply(combine, x, total), base)
        return self._summed(partial)

    def _deviations(self, partial: nodes.Reduce) -> Node | None:
        """`sum((x - mean(x)) ** 2)` from each chunk's own moments, so that it need not wait for the mean."""
        [squares] = partial.operands
        if (partial.op, partial.dtype.kind, squares.op) != ("sum", "f", "square"):
            return None
        if squares.operands[0].op != "subtract":
            return None
        x, mean = squares.operands[0].operands
        if x.shape != squares.shape or not self._is_mean(mean, x, partial):
            return None
        count: Node = build.constant(1.0)
        for axis in partial.axes:
            count = build.apply("multiply", count, build.cast(build.size_of(x.shape[axis]), FLOAT64))
        centre = build.apply("divide", partial.replaced([x]), build.cast(count, x.dtype))
        distance = build.apply("subtract", x, centre)
        sums = [partial.replaced([each]) for each in (distance, build.apply("square", distance))]
        moments = [build.cast(each, FLOAT64) for each in (count, centre, *sums)]
        count, centre, distances, summed = self.totals(MOMENTS, *moments)
        shift = build.apply("subtract", centre, build.cast(mean, FLOAT64))
        slope = build.apply("add", distances, build.apply("multiply", count, shift))
        slope = build.apply("add", distances, slope)
        total = build.apply("add", summed, build.apply("multiply", shift, slope))
        # Finite data gives a NaN here only where squares overflow, and their terms cancel.
        overflows = build.apply("logical_and", build.apply("isnan", total), build.apply("isfinite", centre))
        total = build.apply("where", overflows, build.constant(float("inf")), total)
        return build.cast(build.apply("maximum", total, build.constant(0.0)), partial.dtype)

    def _is_mean(self, mean: Node, x: Node, partial: nodes.Reduce) -> bool:
        """Whether `mean` is a constant share of the very sum of `x` that `partial` takes of the squares."""
        if mean.shape != partial.shape[len(partial.shape) - len(mean.shape) :]:
            return False
        while isinstance(mean, nodes.Reshape) or (
            mean.op == "divide" and isinstance(mean.operands[1], nodes.Constant)
        ):
            mean = mean.operands[0]
        found = self.reductions.get(mean)
        if not found or not isinstance(summed := found.partials[0], nodes.Reduce):
            return False
        same = _uncast(summed.operands[0]) is _uncast(x)
        return same and found.fold == "add" and summed.axes == partial.axes


def _uncast(node: Node) -> Node:
    return node.operands[0] if node.op == "astype" else node


class DataPasses:
    """How to compute `graph`. Its inputs at the positions `chunked` have `total` rows, at least two."""

    def __init__(self, graph: Graph, chunked: Collection[int], total: int) -> None:
        kinds = [Rows(0) if at in chunked else None for at in range(len(graph.inputs))]
        inputs = [*map(placeholder_like, graph.inputs, kinds)]
        self._cutter = cutter = _Reducer(idioms.plain(graph), [*map(Shard, inputs, kinds)], total)
        for error in cutter.refusals:
            raise error
        results = [self._result(shard) for shard in cutter.outputs]

        self._blocks: dict[Node, int] = {inputs[at]: at for at in chunked}
        self._slots: dict[Node, int] = {x: at for at, x in enumerate(inputs) if at not in chunked}
        self._free = itertools.count(len(inputs))
        self._turn: dict[Node, int] = {}  # the first pass that can compute each node
        self._in_chunk: set[Node] = {*self._blocks, cutter.start}
        self._reductions: defaultdict[int, list[_Reduction]] = defaultdict(list)
        self._wholes: defaultdict[int, dict[Node, None]] = defaultdict(dict)
        self._row_wise: defaultdict[int, list[Node]] = defaultdict(list)
        self._survey([shard.node for shard in results])

        self.outputs = [self._output(old, shard) for old, shard in zip(graph.outputs, results, strict=True)]
        count = 1 + max(self._turn.values(), default=0)
        for number in range(count):
            self._keep_costly(self._chunk_outputs(number))
        self.passes = [self._pass(number) for number in range(count)]

    def _result(self, shard: Shard) -> Shard:
        cutter, (node, kind) = self._cutter, shard
        if kind is Small.LOCAL:
            return Shard(cutter.totals(FIRST, node)[0], None)
        if isinstance(kind, Rows) and kind.outer > 1:
            why = "gives a result in which the rows of a Dask array interleave. Keep the rows' axis first"
            raise refusal(node, why)
        if kind is None and cutter.total > 1 and node.shape[:1] == (cutter.total,):
            # The likes of zeros_like(x) read no rows, yet are as large.
            rows = cutter.cut(node, Rows(0))
            if not any(each in cutter.looked_up for each in topological_order([rows])):
                return Shard(rows, Rows(0))
        return shard

    def _survey(self, results: Sequence[Node]) -> None:
        """Find the reductions that the results need, and when and where each node can be computed."""
        reductions, pending, noted = self._cutter.reductions, list(results), set()
        while pending:
            node = pending[-1]
            found = reductions.get(node)
            sources = found.partials if found else node.operands
            if node in self._turn:
                pending.pop()
            elif missing := [x for x in sources if x not in self._turn]:
                pending += missing
            else:
                turn = max([self._turn[x] for x in sources], default=0)
                self._turn[node] = turn + bool(found)
                if not found:
                    is_sized = isinstance(node, nodes.SizeOf) or NamedSize in map(type, node.shape)
                    if is_sized or not self._in_chunk.isdisjoint(sources):
                        self._in_chunk.add(node)
                elif found.totals[0] not in noted:
                    noted.add(found.totals[0])
                    self._reductions[turn].append(found)
                    self._slots.update(zip(found.totals, self._free, strict=False))

    def _output(self, old: Node, shard: Shard) -> Output:
        number = self._turn[shard.node]
        if isinstance(shard.kind, Rows):
            self._row_wise[number].append(shard.node)
            return Output(old.shape, old.dtype, number, len(self._row_wise[number]) - 1, shard.kind)
        copy = build.apply("copy", shard.node)  # so that results share no memory
        self._keep(copy, number)
        return Output(old.shape, old.dtype, number, self._slots[copy], None)

    def _keep(self, node: Node, number: int) -> None:
        self._wholes[number][node] = None
        self._slots[node] = next(self._free)

    def _chunk_outputs(self, number: int) -> list[Node]:
        return [x for each in self._reductions[number] for x in each.partials] + self._row_wise[number]

    def _keep_costly(self, outputs: Sequence[Node]) -> None:
        """Give slots to the whole values that are better computed once than in each chunk."""

        def is_whole(node: Node) -> bool:
            is_cheap = not node.operands or isinstance(node, nodes.Map | nodes.View)
            return node in self._slots or not (is_cheap or node in self._in_chunk)

        for node in topological_order(outputs, stops_at=is_whole):
            if is_whole(node) and node not in self._slots:
                self._keep(node, self._turn[node])

    def _pass(self, number: int) -> DataPass:
        wholes, reductions = list(self._wholes[number]), self._reductions[number]
        settle = chunk = None
        read: list[Node] = []
        if wholes:
            settle = self._program(wholes, [], self._slots.keys() - wholes)
        if outputs := self._chunk_outputs(number):
            read = [node for node in topological_order(outputs) if node in self._blocks]
            chunk = self._program(outputs, [self._cutter.start, *read], self._slots)
        return DataPass(
            settle,
            tuple([self._slots[node] for node in wholes]),
            chunk,
            tuple([self._blocks[node] for node in read]),
            tuple([Merge(each.fold, len(each.totals)) for each in reductions]),
            tuple([self._slots[total] for each in reductions for total in each.totals]),
        )

    def _program(
        self, outputs: Sequence[Node], first: Sequence[Node], stored: Collection[Node]
    ) -> WorkerProgram:
        """The program for `outputs` from `first`, and then from the slots of those in `stored`."""
        needed = topological_order(outputs, stops_at=stored.__contains__)
        slots = [node for node in needed if node in stored]
        inputs = {
            x: Input((), x.shape, x.dtype, x.name if isinstance(x, Input) else x.op, None, origin=x.origin)
            for x in (*first, *slots)
        }
        graph = Graph(substituted(outputs, inputs), list(inputs.values()))
        return WorkerProgram(graph, [self._slots[node] for node in slots])
