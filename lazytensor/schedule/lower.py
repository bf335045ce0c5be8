"""Graph -> Stages: a loop for each stored node, with all that is not stored inlined into it."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from lazytensor.graph import build, nodes
from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.graph import Graph, topological_order
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import Ranges
from lazytensor.graph.shapes import element_count, known
from lazytensor.graph.size_classes import EXACT
from lazytensor.passes.expand import MAX_SEARCH, expand
from lazytensor.passes.windows import apart_along
from lazytensor.runtime.plan import PlanConstant
from lazytensor.schedule.calls import call_stage, nonzero_stage
from lazytensor.schedule.index import Index, Var, dense_strides, reshaped
from lazytensor.schedule.inline import Element, Inliner, MustSplit, Stored
from lazytensor.schedule.overwriting import Uses, reads_own_writes
from lazytensor.schedule.products import add_product
from lazytensor.schedule.stages import Carry, LoopStage, Row
from lazytensor.schedule.staging import Staging, dense
from lazytensor.schedule.storage import choose_stored, has_own_loop, is_unrolled
from lazytensor.schedule.values import Apply, Buffer, Literal, Load, Value
from lazytensor.transforms.accesses import overwritten


class Lowering(Staging):
    """A graph's stages, each after those that it reads, and a write after those that read the old array.

    `output_aliases` has, by position, the outputs that may end up in the memory of an input. Those in
    `must_alias` do. `known_outside` has the inputs that are constants, or is None if none may be packed.
    """

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Stored],
        output_aliases: Mapping[int, int],
        must_alias: Collection[Node],
        known_outside: Mapping[Buffer, PlanConstant] | None,
        ranges: Ranges,
    ) -> None:
        super().__init__(self._store_unplanned)
        self._graph, self._ranges, self.reasons = graph, ranges, choose_stored(graph)
        self.stored.update(zip(graph.inputs, inputs, strict=True))
        self._known = None if known_outside is None else ChainMap(self.constants, dict(known_outside))
        self._output_aliases = {
            graph.outputs[output]: inputs[position] for output, position in output_aliases.items()
        }
        self._direct = {node for node in must_alias if not has_own_loop(node)}
        self._uses = Uses(graph, self._direct)
        self._read_only = {place.buffer for place in inputs} - {
            home.buffer for home in self._output_aliases.values()
        }
        self._holders: dict[Buffer, Node] = {place.buffer: node for node, place in self.stored.items()}
        self._aliased_writes = {write for output in self._output_aliases for write in _writes_behind(output)}
        for node in graph.nodes:
            self._visit(node)
        self._settle(graph.outputs, {place.buffer for place in inputs}, must_alias)

    def _visit(self, node: Node) -> None:
        if node in self.stored:
            return
        if isinstance(node, nodes.Constant) and node.value.size > 1:
            self.stored[node] = dense(node)
            self.constants[self.stored[node].buffer] = node.value
            self._read_only.add(self.stored[node].buffer)
        elif node in self.reasons:
            self._store(node)

    def _settle(self, outputs: Sequence[Node], given: set[Buffer], must_alias: Collection[Node]) -> None:
        """Move each output out of any input that is not its home, and then into its home."""
        strays = [node for node in outputs if self.stored[node] != self._output_aliases.get(node)]
        for node in strays:
            if self.stored[node].buffer in given:
                self.stored[node] = self.copied(node)
        for node in strays:
            if node in must_alias and 0 not in node.shape:
                self.fill(self._output_aliases[node], node, partial=True, updates=True)
        self.stored.update({node: self._output_aliases[node] for node in must_alias})

    def _store_unplanned(self, node: Node) -> None:
        self.reasons[node] = "its reader cannot follow its index arithmetic"
        self._store(node)

    def _store(self, node: Node) -> None:
        place, shape = dense(node), known(node.shape)
        if 0 in shape:
            pass
        elif isinstance(node, Loop):
            place = self._loop(node)
        elif isinstance(node, nodes.Resize):
            place = self._resized(node, place)
        elif isinstance(node, nodes.Nonzero):
            self.stages.append(nonzero_stage(node, place, self))
        elif isinstance(node, Call):
            self.stages.append(call_stage(node, place, self))
        elif isinstance(node, nodes.Reduce) and not is_unrolled(node):
            self._reduce(node, place)
        elif isinstance(node, nodes.Matmul):
            add_product(node, place, self, self._known or {})
        elif isinstance(node, nodes.Cumulative):
            self._cumulative(node, place)
        elif isinstance(node, nodes.Update | nodes.Scatter):
            place = self._write(node)
        elif node in self._direct and self._stored_in_alias(node):
            place = self._output_aliases[node]
        else:
            self._elementwise(node, place)
        self._keep(node, place)

    def _keep(self, node: Node, place: Stored) -> None:
        self.stored[node], self._holders[place.buffer] = place, node

    def _elementwise(self, node: Node, place: Stored) -> None:
        """Beside a product that it has reshaped, it keeps the product's axes, so that the two can fuse."""
        shape = known(node.shape)
        space = known(self._product_behind(node).shape)

        def body(inliner: Inliner, at: Element) -> tuple[Element, Value]:
            return at, inliner.compute(node, reshaped(at, space, shape))

        self.add(node, place._replace(strides=dense_strides(space)), space, body)

    def _product_behind(self, node: Node) -> Node:
        """The latest product whose elements `node` reads in their own order, or else `node`."""
        size, nearby = element_count(node.shape), [node]
        for each in itertools.islice(nearby, MAX_SEARCH):
            if isinstance(each, nodes.Map | nodes.Reshape) and each not in self.stored:
                nearby += [x for x in each.operands if element_count(x.shape) == size and x not in nearby]
        products = [
            each
            for each in nearby
            if isinstance(each, nodes.Matmul)
            and each in self._uses.positions
            and not (each.lengths or node.lengths)
        ]
        return max(products, key=self._uses.positions.__getitem__, default=node)

    def _reduce(self, node: nodes.Reduce, place: Stored) -> None:
        def body(inliner: Inliner, at: Element) -> tuple[Element, Value]:
            kept = tuple(index * (axis not in node.axes) for axis, index in enumerate(at))
            return kept, inliner.read(node.operands[0], at)

        self.add(node, place, known(node.operands[0].shape), body, reduced=node.axes, combine=node.combine)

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

        self.add(node, place, known(node.shape), body, whole=[node.axis], serial=[node.axis])

    def _resized(self, node: nodes.Resize, fresh: Stored) -> Stored:
        """The operand's own memory if that is ours and has the room, or else a copy of what is kept."""
        [old] = node.operands
        place = self.stored.get(old)
        if 0 in old.shape:  # a buffer's life starts with a write
            self.fill(fresh, build.constant(0, node.dtype), [1] * len(node.shape), partial=True)
            return fresh
        fits = place and (place.strides, place.buffer.size) == (fresh.strides, fresh.buffer.size)
        if fits and (taken := self._taken_over(old, node, at_any_cost=node in self._aliased_writes)):
            return taken
        kept = [a if a <= b else b for a, b in zip(known(old.shape), known(node.shape), strict=True)]
        if (
            old.lengths and tuple(kept) != old.shape and not place
        ):  # past its end, only memory is safe to read
            self._store_unplanned(old)
        self.fill(fresh, old, kept, partial=True)
        return fresh

    def _write(self, node: nodes.Update | nodes.Scatter) -> Stored:
        """Write into the base's own memory if that is ours, and otherwise into a copy."""
        base = node.operands[0]
        place = self._taken_over(base, node, at_any_cost=node in self._aliased_writes)
        in_place = place is not None
        if place is None:
            self.fill(place := dense(node), base)
        traits = {"partial": True, "updates": True, "alone": in_place and place.buffer.size > EXACT}

        def add() -> None:
            if isinstance(node, nodes.Update):
                self._update(node, place, traits)
            else:
                self._scatter(node, place, traits)

        if not (
            self._added_safely(place, add)
            or (self._stored_small_reads(node) and self._added_safely(place, add))
        ):
            for operand in node.operands[1:]:
                if operand.operands or operand is base:
                    self.reasons.setdefault(operand, "it is read from the array that it is written to")
                    if self.stored.get(operand, place).buffer is place.buffer:
                        self._keep(operand, self.copied(operand))
            add()
        return place

    def _stored_small_reads(self, write: Node) -> bool:
        """Store the rows and single elements of the base that the value repeats. Were there any?"""
        base, value = write.operands[:2]
        inlined = topological_order([value], stops_at=self.stored.__contains__)
        reads = [
            x
            for x in inlined
            if isinstance(x, nodes.Gather) and x.operands[0] is base and x not in self.stored
        ]
        small = [x for x in reads if 2 * element_count(x.shape) <= element_count(value.shape)]
        for node in small:
            self.reasons.setdefault(node, "it is read from the array that it is written to")
            self._visit(node)
        return bool(small)

    def _update(self, node: nodes.Update, place: Stored, traits: Mapping[str, bool]) -> None:
        value = node.operands[1]

        def body(inliner: Inliner, at: Element) -> tuple[Element, Value]:
            moved = zip(at, node.starts, node.steps, strict=True)
            return tuple(index * step + start for index, start, step in moved), inliner.read(value, at)

        self.add(node, place, known(value.shape), body, **traits)

    def _scatter(self, node: nodes.Scatter, place: Stored, traits: Mapping[str, bool]) -> None:
        base, updates, *indices = node.operands

        def body(inliner: Inliner, at: Element) -> tuple[Element, Value]:
            element = inliner.indexed(node, at)
            value = inliner.read(updates, at)
            if node.combine:
                there = Load(place.buffer, Index.dot(element, place.strides))
                value = Apply(node.combine, node.dtype, there, value)
            return element, value

        shared = [axis for axis in range(node.axis) if base.shape[axis] == 1]
        serial = [] if node.distinct else [*shared, *range(node.axis, len(indices[0].shape))]
        serial = sorted(set(serial) - apart_along(node))
        owned = node.axis if serial else None
        self.add(node, place, known(updates.shape), body, serial=serial, owned=owned, **traits)

    def _stored_in_alias(self, node: Node) -> bool:
        """Compute a whole array straight into the input that it replaces, if nothing stands in the way."""
        home = self._output_aliases[node]
        if home.buffer in self._holders and not self._taken_over(self._holders[home.buffer], node):
            return False

        def body(inliner: Inliner, at: Element) -> tuple[Element, Value]:
            return at, inliner.compute(node, at)

        shape = known(node.shape)
        return self._added_safely(home, lambda: self.add(node, home, shape, body, partial=True, updates=True))

    def _taken_over(self, old: Node, write: Node, at_any_cost: bool = False) -> Stored | None:
        """The memory of `old`, once nothing but `write` needs it. At any cost, others may get a copy."""
        place = self.stored.get(old)
        if place is None or place.buffer in self._read_only:
            return None
        first, need_all = self._uses.readers(old, write, self.stored, self.reasons)
        if need_all and not at_any_cost:
            return None
        if need_all:
            self._keep(old, self.copied(old))
            return place
        for node in first:
            self.reasons.setdefault(node, "it is needed after the array that it reads is overwritten")
        for node in self._uses.between(write, first, self.stored):
            self._visit(node)
        return place

    def _added_safely(self, place: Stored, add: Callable[[], None]) -> bool:
        """Add a write's stages, after all that they need, unless they would spoil what they read."""
        count = len(self.stages)
        add()
        writing = [stage for stage in self.stages[count:] if stage.target is place.buffer]
        self.stages[count:] = [stage for stage in self.stages[count:] if stage.target is not place.buffer]
        if reads_own_writes(writing, place):
            return False
        self.stages += writing
        return True

    def _loop(self, node: Loop) -> Stored:
        output_aliases = {position: 1 + position for position in range(node.carries)}
        body = expand(node.body, output_aliases)[0]
        count, starts, sequences, invariants = node.split(node.operands)
        step, currents, row_inputs, _ = node.split([dense(each) for each in body.inputs])
        whole = [self.in_memory(each) for each in sequences]
        row_inputs = [
            Stored(own.buffer, place.strides[1:]) for own, place in zip(row_inputs, whole, strict=True)
        ]
        outer = [self.in_memory(each) for each in invariants]
        steps, ranges = self._count(count), self._ranges.inside(replace(node, body=body))
        growing = [x for x in body.outputs[: node.carries] if x.lengths]
        inner = Lowering(
            body, [step, *currents, *row_inputs, *outer], output_aliases, growing, self._known, ranges
        )
        self.constants |= inner.constants
        self.reasons |= inner.reasons

        users = {
            x.position: x for x in self._graph.users(node) if isinstance(x, Result) and x.operands[0] is node
        }
        results = [dense(users.get(n) or _unread_result(node, n)) for n in range(len(body.outputs))]
        rows = [
            Row(own.buffer, at.buffer, at.offset, at.strides[0], False)
            for own, at in zip(row_inputs, whole, strict=True)
        ]
        busy = {place.buffer for place in (*whole, *outer)} | {
            steps.buffer if isinstance(steps, Load) else None
        }
        carries = []
        is_full = isinstance(count, nodes.Constant) and count.value == node.length and not node.stops
        for position, output in enumerate(body.outputs):
            own, result = inner.stored[output].buffer, results[position]
            if not result.buffer.size:
                continue
            if position < node.carries:
                results[position] = self._carry_home(node, starts[position], result, busy)
                busy.add(results[position].buffer)
                carries.append(Carry(results[position].buffer, currents[position].buffer, own))
            else:
                rows.append(Row(own, result.buffer, 0, own.size, True))
                if not is_full and node.length is not None:
                    self.fill(result, build.constant(0, own.dtype), [*map(int, result.buffer.node.shape)])
        invariant_buffers = [*inner.constants, *[place.buffer for place in outer]]
        stage = LoopStage(
            node, steps, step.buffer, carries, rows, invariant_buffers, inner.stages, ranges.count.high
        )
        self.stages.append(stage)
        for carry in carries:
            self._holders.pop(carry.home, None)
        for position, user in users.items():
            stage.covers = [*stage.covers, user]
            self._keep(user, results[position])
        return Stored(stage.target, ())

    def _carry_home(self, loop: Loop, start: Node, fresh: Stored, busy: set[Buffer | None]) -> Stored:
        """Where a carry lives: in the array that it starts from, if the loop may have that, or in a copy."""
        place = self.stored.get(start)
        if place and place.buffer.size > EXACT and place.buffer not in busy:
            is_dense = place.strides == dense_strides(known(start.shape))
            if is_dense and place.buffer.size == fresh.buffer.size and self._taken_over(start, loop):
                return place
        self.fill(fresh, start)
        return fresh

    def _count(self, count: Node) -> Value:
        if isinstance(count, nodes.Constant):
            return Literal(INT64, count.value)
        place = self.in_memory(count)
        return Load(place.buffer, Index.of(place.offset))


def _unread_result(loop: Loop, position: int) -> Node:
    output = loop.body.outputs[position]
    return Result(
        (loop,),
        output.shape if position < loop.carries else (loop.length or 0, *output.shape),
        output.dtype,
        position,
    )


def _writes_behind(node: Node) -> list[Node]:
    """The series of writes that ends in this node."""
    writes: list[Node] = []
    while (earlier := overwritten(node)) is not None:
        writes.append(node)
        node = earlier
    return writes
