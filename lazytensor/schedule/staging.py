"""Making stages: the space of a loop is cut and factored until its body can be written without branches."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

from lazytensor.graph.dtypes import Array
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import BoundedSize, Size, known
from lazytensor.graph.size_classes import EXACT, TINY, TRIVIAL_WORK, nominal_count
from lazytensor.runtime.plan import PlanConstant
from lazytensor.schedule.index import Index, Lookup, Var, dense_strides
from lazytensor.schedule.inline import Element, Inliner, MustFactor, MustSplit, MustStore, Stored
from lazytensor.schedule.stages import Part, Stage, axis_vars
from lazytensor.schedule.values import Buffer, Load, Value, run_time

MAX_PARTS = 32
MAX_CODE = 900  # values in all the parts of a stage

# From an element of the iteration space to the element of the target, and the value for it.
Body = Callable[[Inliner, Element], tuple[Element, Value]]


class Space:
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

    def with_axis(self, axis: int, extents: Sequence[int], skip: int = 0) -> Space:
        """With other axes in place of this one, which start `skip` of its steps in."""
        dimension = self.dimension_of[axis]
        nest, place = self.nests[dimension], axis - self.dimension_of.index(dimension)
        starts, nests = list(self.starts), list(self.nests)
        starts[dimension] += skip * dense_strides(nest)[place]
        nests[dimension] = [*nest[:place], *[extent for extent in extents if extent > 1], *nest[place + 1 :]]
        return Space(starts, nests)


class Staging:
    """The stages so far, and where each stored node is. `force` stores a node that was not planned to be."""

    def __init__(self, force: Callable[[Node], None]) -> None:
        self.stages: list[Stage] = []
        self.stored: dict[Node, Stored] = {}
        self.constants: dict[Buffer, PlanConstant] = {}
        self._force = force
        self._edges: dict[Node, list[int]] = {}

    def constant(self, node: Node, values: Array) -> Buffer:
        """A buffer for values that the schedule has worked out on behalf of `node`."""
        buffer = Buffer(node, values.size, values.dtype)
        self.constants[buffer] = values
        return buffer

    def extents(self, shape: Sequence[Size]) -> list[int]:
        """The sizes, each run-time one with the place of its length."""
        return [
            BoundedSize(int(x), self.in_memory(x.length), x.typical) if isinstance(x, BoundedSize) else int(x)
            for x in shape
        ]

    def fill(self, place: Stored, source: Node, shape: Sequence[Size] | None = None, **traits: Any) -> None:
        node, shape = place.buffer.node, source.shape if shape is None else shape
        self.add(node, place, shape, lambda inliner, at: (at, inliner.read_broadcast(source, at)), **traits)

    def copied(self, node: Node) -> Stored:
        """A new array with the node's value."""
        place = dense(node)
        self.fill(place, node)
        return place

    def in_memory(self, node: Node) -> Stored:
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

    def add(self, node: Node, place: Stored, shape: Sequence[Size], body: Body, **traits: Any) -> None:
        space = Space([0] * len(shape), [[size] if size > 1 else [] for size in self.extents(shape)])
        self._add_space(node, place, space, body, **traits)

    def _add_space(
        self,
        node: Node,
        place: Stored,
        space: Space,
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
                if (
                    reduced
                    or serial
                    or run_time(space.extents)
                    or len(space.nests[space.dimension_of[need.var.number]]) > 1
                ):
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

    def _parts(
        self,
        node: Node,
        place: Stored,
        space: Space,
        body: Body,
        whole: Collection[int],
        serial: Collection[int],
        owned: int | None,
    ) -> tuple[list[Part], dict[Node, None]]:
        """Cut the space into boxes. A cut into too many is left to the caller."""
        full = axis_vars(space.extents)
        free = {
            var
            for var in full
            if space.dimension_of[var.number] not in whole and type(space.extents[var.number]) is int
        }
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
                # The columns of short rows are better written together than in a pass each.
                is_column = need.var.number == len(full) - 1 and space.extents[-1] <= EXACT
                if len(need.cuts) >= (EXACT if is_column else many):
                    raise (need if box is full else MustStore(need.concat)) from None
                axis, ends = need.var.number, [need.var.low, *need.cuts, need.var.high + 1]
                for start, stop in reversed(list(itertools.pairwise(ends))):
                    boxes.append((*box[:axis], Var("axis", axis, start, stop - 1), *box[axis + 1 :]))
                last_cut = last_cut if need.concat is node else need
                continue
            owner = element[owned] if owned is not None else None
            is_looked_up = (
                owner is not None
                and owner.low >= 0
                and not node.lengths
                and any(isinstance(atom, Lookup) for atom in owner.terms)
            )
            parts.append(
                Part(box, Index.dot(element, place.strides), value, owner if is_looked_up else None, element)
            )
            covered.update(inliner.covered)
            code += len(parts[-1].values)
            if last_cut and (len(parts) > MAX_PARTS or code > MAX_CODE):
                raise MustStore(last_cut.concat)
        return parts, covered


def dense(node: Node) -> Stored:
    shape = known(node.shape)
    return Stored(Buffer(node, math.prod(shape)), dense_strides(shape))
