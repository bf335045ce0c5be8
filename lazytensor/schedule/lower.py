"""Graph -> Stages: a loop for each stored node, with all that is not stored inlined into it."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

from lazytensor.graph import build, nodes
from lazytensor.graph.dtypes import INT64, Array
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.scalar_ops import OPS
from lazytensor.graph.shapes import known
from lazytensor.schedule.expand import expand
from lazytensor.schedule.index import Index, Lookup, Var, dense_strides
from lazytensor.schedule.inline import Element, Inliner, MustFactor, MustSplit, MustStore, Stored
from lazytensor.schedule.sizes import EXACT, TINY, TRIVIAL_WORK, nominal_count
from lazytensor.schedule.stages import Carry, LoopStage, Part, Row, Stage, axis_vars
from lazytensor.schedule.storage import choose_stored, is_unrolled
from lazytensor.schedule.values import Apply, Buffer, Literal, Load, Value

MAX_PARTS = 32
MAX_CODE = 900  # values in all the parts of a stage

# From an element of the iteration space to the element of the target, and the value for it.
Body = Callable[[Inliner, Element], tuple[Element, Value]]


class _Space:
    """A box within an iteration space. Each dimension is run through by a nest of the stage's axes."""

    def __init__(self, starts: Sequence[int], nests: Sequence[Sequence[int]]) -> None:
        self.starts = starts
        self.nests = nests
        self.extents = [extent for nest in nests for extent in nest]
        self.dimension_of = [dimension for dimension, nest in enumerate(nests) for _ in nest]

    def axes(self, dimensions: Collection[int]) -> list[int]:
        return [axis for axis, dimension in enumerate(self.dimension_of) if dimension in dimensions]

    def element(self, box: tuple[Var, ...]) -> Element:
        remaining = iter(box)
        return tuple(
            Index({next(remaining): stride for stride in dense_strides(nest)}, start)
            for start, nest in zip(self.starts, self.nests, strict=True)
        )

    def with_axis(self, axis: int, extents: Sequence[int], skip: int = 0) -> _Space:
        """With other axes in place of this one, which start `skip` of its steps in."""
        dimension = self.dimension_of[axis]
        nest, place = self.nests[dimension], axis - self.dimension_of.index(dimension)
        starts, nests = list(self.starts), list(self.nests)
        starts[dimension] += skip * dense_strides(nest)[place]
        nests[dimension] = [*nest[:place], *[extent for extent in extents if extent > 1], *nest[place + 1 :]]
        return _Space(starts, nests)


class Lowering:
    """The stages of a graph, each after those that it reads."""

    def __init__(self, graph: Graph, inputs: Sequence[Stored]) -> None:
        self.reasons = choose_stored(graph)
        self.stages: list[Stage] = []
        self.stored: dict[Node, Stored] = dict(zip(graph.inputs, inputs, strict=True))
        self.constants: dict[Buffer, Array] = {}
        self._edges: dict[Node, list[int]] = {}
        self._loops: dict[Node, tuple[Stage, list[Stored]]] = {}
        for other in graph.nodes:
            if isinstance(other, nodes.Constant) and other.value.size > 1:
                self.stored[other] = dense(other)
                self.constants[self.stored[other].buffer] = other.value
            elif other in self.reasons and other not in self.stored:
                self._store(other)

    def _store(self, node: Node) -> None:
        place, shape = dense(node), known(node.shape)
        if 0 in shape:
            pass
        elif isinstance(node, nodes.Loop):
            place = self._loop(node)
        elif isinstance(node, nodes.Result):
            stage, results = self._loops[node.operands[0]]
            stage.covers, place = [*stage.covers, node], results[node.position]
        elif isinstance(node, nodes.Reduce) and not is_unrolled(node):
            self._reduce(node, place)
        elif isinstance(node, nodes.Matmul):
            self._matmul(node, place)
        elif isinstance(node, nodes.Cumulative):
            self._cumulative(node, place)
        elif isinstance(node, nodes.Scatter):
            self._scatter(node, place)
        else:
            self._add(node, place, shape, lambda inliner, at: (at, inliner.compute(node, at)))
        self.stored[node] = place

    def _reduce(self, node: nodes.Reduce, place: Stored) -> None:
        def body(inliner: Inliner, at: Element) -> tuple[Element, Value]:
            kept = tuple(index * (axis not in node.axes) for axis, index in enumerate(at))
            return kept, inliner.read(node.operands[0], at)

        self._add(node, place, known(node.operands[0].shape), body, reduced=node.axes, combine=node.combine)

    def _matmul(self, node: nodes.Matmul, place: Stored) -> None:
        def body(inliner: Inliner, at: Element) -> tuple[Element, Value]:
            *batch, row, column, step = at
            factors = []
            for operand, element in zip(node.operands, [(row, step), (step, column)], strict=True):
                try:
                    factor = inliner.read_broadcast(operand, (*batch, *element))
                except MustSplit:
                    raise MustStore(operand) from None
                if not (isinstance(factor, Load) and factor.index.is_affine):
                    raise MustStore(operand)
                factors.append(factor)
            return at[:-1], Apply(OPS["multiply"], node.dtype, *factors)

        shape = known((*node.shape, node.operands[0].shape[-1]))
        last = len(shape) - 1
        whole = (last - 2, last - 1, last)
        self._add(node, place, shape, body, whole=whole, reduced=[last], combine=OPS["add"], product=True)

    def _cumulative(self, node: nodes.Cumulative, place: Stored) -> None:
        def body(inliner: Inliner, at: Element) -> tuple[Element, Value]:
            along = at[node.axis]
            if along.low == 0 and along.high > 0:
                [var] = [atom for atom in along.terms if isinstance(atom, Var)]
                raise MustSplit(node, var, [1])
            value = inliner.read(node.operands[0], at)
            if along.low > 0:
                before = Load(place.buffer, Index.dot(at, place.strides) - place.strides[node.axis])
                value = Apply(node.combine, node.dtype, before, value)
            return at, value

        self._add(node, place, known(node.shape), body, whole=[node.axis], serial=[node.axis])

    def _scatter(self, node: nodes.Scatter, place: Stored) -> None:
        base, updates, *indices = node.operands

        def body(inliner: Inliner, at: Element) -> tuple[Element, Value]:
            element = inliner.indexed(node, base, indices, node.axis, at)
            value = inliner.read(updates, at)
            if node.combine:
                there = Load(place.buffer, Index.dot(element, place.strides))
                value = Apply(node.combine, node.dtype, there, value)
            return element, value

        self._add(
            node, place, known(node.shape), lambda inliner, at: (at, inliner.read(base, at)), partial=True
        )
        shared = [axis for axis in range(node.axis) if base.shape[axis] == 1]
        serial = [*shared, *range(node.axis, len(indices[0].shape))]
        self._add(
            node,
            place,
            known(updates.shape),
            body,
            serial=serial,
            partial=True,
            updates=True,
            owned=node.axis,
        )

    def _loop(self, node: nodes.Loop) -> Stored:
        body = expand(node.body)[0]
        count, starts, sequences, invariants = node.split(node.operands)
        step, currents, row_inputs, _ = node.split([dense(each) for each in body.inputs])
        whole = [self._in_memory(each) for each in sequences]
        row_inputs = [
            Stored(own.buffer, place.strides[1:]) for own, place in zip(row_inputs, whole, strict=True)
        ]
        outer = [self._in_memory(each) for each in invariants]
        inner = Lowering(body, [step, *currents, *row_inputs, *outer])
        self.constants |= inner.constants
        self.reasons |= inner.reasons

        results = [dense(each) for each in build.results(node)]
        rows = [
            Row(own.buffer, at.buffer, at.offset, at.strides[0], False)
            for own, at in zip(row_inputs, whole, strict=True)
        ]
        carries = []
        is_full = isinstance(count, nodes.Constant) and count.value == node.length and not node.stops
        for position, (result, output) in enumerate(zip(results, body.outputs, strict=True)):
            own, is_carry = inner.stored[output].buffer, position < node.carries
            if not result.buffer.size:
                continue
            if is_carry:
                carries.append(Carry(result.buffer, currents[position].buffer, own))
            else:
                rows.append(Row(own, result.buffer, 0, own.size, True))
            if is_carry or not is_full:
                self._fill(result, starts[position] if is_carry else build.constant(0, own.dtype))
        steps: Value = (
            Literal(INT64, count.value) if isinstance(count, nodes.Constant) else self._only_element(count)
        )
        stage = LoopStage(
            node,
            steps,
            step.buffer,
            carries,
            rows,
            [*inner.constants, *[place.buffer for place in outer]],
            inner.stages,
        )
        self.stages.append(stage)
        self._loops[node] = stage, results
        return Stored(stage.target, ())

    def _fill(self, place: Stored, source: Node) -> None:
        node = place.buffer.node
        self._add(
            node, place, known(node.shape), lambda inliner, at: (at, inliner.read_broadcast(source, at))
        )

    def _only_element(self, node: Node) -> Load:
        place = self._in_memory(node)
        return Load(place.buffer, Index.of(place.offset))

    def _in_memory(self, node: Node) -> Stored:
        """Where the node is: in the array that it is a plain view of, or else in one of its own."""
        if node not in self.stored and 0 not in node.shape:
            box = axis_vars(known(node.shape))
            element = tuple(Index.of(var if var.high else 0) for var in box)
            with contextlib.suppress(MustSplit, MustStore):
                value = Inliner(self.stored, self._edges, lambda var: False).read(node, element)
                if isinstance(value, Load) and value.index.is_affine:
                    return Stored(
                        value.buffer, tuple(map(value.index.coefficient, box)), value.index.constant
                    )
        if node not in self.stored:
            self._force(node)
        return self.stored[node]

    def _add(self, node: Node, place: Stored, shape: Sequence[int], body: Body, **traits: Any) -> None:
        space = _Space([0] * len(shape), [[size] if size > 1 else [] for size in shape])
        self._add_space(node, place, space, body, **traits)

    def _add_space(
        self,
        node: Node,
        place: Stored,
        space: _Space,
        body: Body,
        *,
        whole: Collection[int] = (),
        reduced: Collection[int] = (),
        serial: Collection[int] = (),
        owned: int | None = None,
        **traits: Any,
    ) -> None:
        """Lower the body over the space, changing the space or storing more until that succeeds."""
        while True:
            try:
                parts, covered = self._parts(node, place, space, body, whole, serial, owned)
                break
            except MustFactor as need:
                axis = need.var.number
                space = space.with_axis(axis, [space.extents[axis] // need.factor, need.factor])
            except MustStore as need:
                self._force(need.node)
            except MustSplit as need:
                if reduced or serial or len(space.nests[space.dimension_of[need.var.number]]) > 1:
                    self._force(need.concat)
                    continue
                # A stage for each piece: like pieces then share one small kernel, however many they are.
                axis = need.var.number
                for start, stop in itertools.pairwise([0, *need.cuts, space.extents[axis]]):
                    piece = space.with_axis(axis, [stop - start], skip=start)
                    self._add_space(node, place, piece, body, owned=owned, **{**traits, "partial": True})
                return
        reduced, serial, covers = space.axes(reduced), space.axes(serial), [*covered, node]
        self.stages.append(
            Stage(
                node,
                place.buffer,
                space.extents,
                parts,
                reduced=reduced,
                serial=serial,
                covers=covers,
                **traits,
            )
        )

    def _force(self, node: Node) -> None:
        self.reasons[node] = "its reader cannot follow its index arithmetic"
        self._store(node)

    def _parts(
        self,
        node: Node,
        place: Stored,
        space: _Space,
        body: Body,
        whole: Collection[int],
        serial: Collection[int],
        owned: int | None,
    ) -> tuple[list[Part], dict[Node, None]]:
        """Cut the space into boxes. A cut into too many is left to the caller."""
        full = axis_vars(space.extents)
        free = {var for var in full if space.dimension_of[var.number] not in whole}
        many = EXACT if nominal_count(space.extents) <= TRIVIAL_WORK * EXACT else TINY
        parts: list[Part] = []
        covered: dict[Node, None] = {}
        boxes, code = [full], 0
        last_cut: MustSplit | None = None
        while boxes:
            box = boxes.pop()
            inliner = Inliner(self.stored, self._edges, free.__contains__)
            try:
                element, value = body(inliner, space.element(box))
            except MustSplit as need:
                if need.var.number in space.axes(serial)[1:]:  # the parts would run out of order
                    raise MustStore(need.concat) from None
                if len(need.cuts) >= many:
                    raise (need if box is full else MustStore(need.concat)) from None
                axis, ends = need.var.number, [need.var.low, *need.cuts, need.var.high + 1]
                for start, stop in reversed(list(itertools.pairwise(ends))):
                    boxes.append((*box[:axis], Var("axis", axis, start, stop - 1), *box[axis + 1 :]))
                last_cut = last_cut if need.concat is node else need
                continue
            owner = element[owned] if owned is not None else None
            is_looked_up = owner is not None and any(isinstance(atom, Lookup) for atom in owner.terms)
            parts.append(Part(box, Index.dot(element, place.strides), value, owner if is_looked_up else None))
            covered.update(inliner.covered)
            code += len(parts[-1].values)
            if last_cut and (len(parts) > MAX_PARTS or code > MAX_CODE):
                raise MustStore(last_cut.concat)
        return parts, covered


def dense(node: Node) -> Stored:
    shape = known(node.shape)
    return Stored(Buffer(node, math.prod(shape)), dense_strides(shape))
