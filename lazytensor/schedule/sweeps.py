"""Nests -> statements. Nests with the same loops share one sweep, and pass values in registers."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from lazytensor.graph.size_classes import COSTLY, EXACT, HUGE, JAM, LONG_CHAIN, TINY
from lazytensor.schedule.index import ZERO, Index, Lookup, Var
from lazytensor.schedule.nests import Nest
from lazytensor.schedule.statements import (
    Every,
    For,
    Range,
    Routine,
    RoutineCall,
    Settle,
    SkipUnlessOwned,
    Statement,
    Store,
    Within,
    walk,
)
from lazytensor.schedule.values import Apply, Buffer, Checked, Fold, Literal, Load, Position, Value

MAX_CODE = 240  # values in one loop body
MAX_JAMMED_CODE = 12
PART_OF_A_PAGE = 256  # a size class of rows
MAX_FOLDS = 6  # beyond this their lanes no longer fit in registers
SETTLE_PERIOD = 16  # terms added in a row, as in NumPy's pairwise sum

Binding = Mapping[int, Index]


class Sweep:
    def __init__(self, nest: Nest, is_open: bool) -> None:
        self.nests = [nest]
        self.is_open = is_open  # others may join
        self.before: list[Nest] = []
        self.after: list[Nest] = []

    def interleaves(self, nest: Nest) -> bool:
        """Whether it is another part of this stage, with elements between these, as in complex numbers."""
        first, stage = self.nests[0], nest.stage
        if stage is not first.stage or stage.serial or stage.reduced or stage.updates or not nest.axes:
            return False
        return 1 < abs(nest.index.coefficient(nest.part.box[nest.axes[-1]])) <= TINY

    def accepts(self, nest: Nest, written: set[Buffer]) -> bool:
        """Whether the nest can run in these loops, given the buffers that this sweep writes."""
        first = self.nests[0]
        if not (self.is_open or self.interleaves(nest)) or (nest.ranges, nest.guards, nest.vector) != (
            first.ranges,
            first.guards,
            first.vector,
        ):
            return False
        nests = [*self.nests, nest]
        if sum(each.code_size for each in nests) > MAX_CODE:
            return False
        if sum(len(each.bindings(_counters(each))) for each in nests if each.folds) > MAX_FOLDS:
            return False
        if any(each.escapes for each in nests) and not all(each.repeatable for each in nests):
            return False
        has_short_rows = first.mergeable and first.ranges[-1].nominal <= EXACT
        long_alone = [each for each in nests if has_short_rows and each.mergeable[-1]]
        if len(long_alone) < len(nests) and any(each.stage.cost >= COSTLY for each in long_alone):
            return False  # alone it has one long loop, in place of many too short for vectors
        needed = [place for place in nest.loads.values() if place[0] in written]
        if not needed:
            return True
        wanted = {buffer for buffer, _ in needed}
        if nest.stage.chain >= LONG_CHAIN and not nest.stage.is_small and self._chain(wanted) >= LONG_CHAIN:
            return False
        offered = {
            (each.target, _bound(each.index, binding))
            for each in self.nests
            if each.target in wanted and each.repeatable
            for binding in each.bindings(_counters(each))
        }
        bindings = nest.bindings(_counters(nest))
        return all(
            (buffer, _bound(index, binding)) in offered for buffer, index in needed for binding in bindings
        )

    def _chain(self, buffers: set[Buffer]) -> int:
        """The cost of the longest chain of its work that ends in one of these buffers."""
        ends = Counter[Buffer]()
        for nest in self.nests:
            before = max([ends[buffer] for buffer, _ in nest.loads.values()], default=0)
            ends[nest.target] = before + nest.stage.chain
        return max([ends[buffer] for buffer in buffers])

    @property
    def effort(self) -> int:
        return sum(nest.stage.work * (1 + nest.stage.cost) for nest in self.nests)

    def statements(self, may_jam: bool) -> list[Statement]:
        return [*lone(self.before), *_statements(self.nests, may_jam), *lone(self.after)]


def lone(nests: Sequence[Nest]) -> list[Statement]:
    """The statements for nests that need nothing of each other."""
    alike: dict[Hashable, list[Nest]] = {}
    for nest in nests:
        alike.setdefault((nest.ranges, *nest.guards), []).append(nest)
    return [statement for each in alike.values() for statement in _statements(each)]


def _counters(nest: Nest) -> list[Index]:
    return [Index.of(own.var(depth)) for depth, own in enumerate(nest.ranges)]


def _bound(index: Index, binding: Binding) -> Index:
    return index.substituted(
        lambda a: binding[a.number] if isinstance(a, Var) and a.role == "axis" else Index.of(a)
    )


def _statements(nests: Sequence[Nest], may_jam: bool = False) -> list[Statement]:
    first = nests[0]
    ranges: list[Range] = []
    last_of_run: list[int] = []
    for depth, own in enumerate(first.ranges):
        if depth and all(nest.mergeable[depth - 1] for nest in nests):
            outer = ranges.pop()
            last_of_run.pop()
            own = replace(outer, nominal=outer.nominal * own.nominal, scale=outer.scale * own.high)
        ranges.append(own)
        last_of_run.append(depth)
    counters = [ZERO] * len(first.ranges)
    for depth, position in enumerate(last_of_run):
        counters[position] = Index.of(ranges[depth].var(depth))
    loops = [(own.var(depth), own) for depth, own in enumerate(ranges)]

    def written_out(copies: Sequence[Sequence[Index]]) -> list[Statement]:
        body = _Body(loops, first.routine_depth)
        for copy, nest in itertools.product(copies, nests):
            for binding in nest.bindings(copy):
                body.add(nest, binding)
        return body.closed(first.vector, all(nest.repeatable for nest in nests))

    statements = written_out([counters])
    if may_jam and (waiting := _waiting_loop(nests, ranges, last_of_run)) is not None:
        at = last_of_run[waiting]
        copies = [[*counters[:at], counters[at] + step, *counters[at + 1 :]] for step in range(JAM)]
        jammed = written_out(copies)
        _loop_over(loops[waiting][0], jammed).take_in_groups(JAM)
        _loop_over(loops[waiting][0], statements).left_by = JAM
        statements = jammed + statements
    for guard in first.guards:
        statements = [Within(guard, statements)]
    return [*{x.size: x for nest in nests for x in nest.extents}.values(), *statements]


def _waiting_loop(nests: Sequence[Nest], ranges: Sequence[Range], positions: Sequence[int]) -> int | None:
    """The depth of a long loop whose light steps would each wait for the last one's totals to be stored."""
    depth = len(ranges) - 1 - nests[0].vector
    if depth < 0 or sum(nest.code_size for nest in nests) > MAX_JAMMED_CODE:
        return None
    if [own.nominal for own in ranges[depth:]] == [HUGE, PART_OF_A_PAGE]:
        return None  # read from memory side by side, such rows defeat the processor's prefetching
    tile = ranges[depth].tile
    waits = all(nest.waits_along(nest.axes[positions[depth]]) for nest in nests)
    return depth if waits and ranges[depth].nominal > EXACT and not (tile and tile.short) else None


def _loop_over(counter: Var, statements: Sequence[Statement]) -> For:
    return next(loop for loop in walk(statements) if isinstance(loop, For) and loop.var == counter)


class _Body:
    """Statements being built. Equal values are shared, and each is in the outermost loop that allows it."""

    def __init__(self, loops: Sequence[tuple[Var, Range]], routine_depth: int = 0) -> None:
        self.depth = len(loops) - routine_depth
        self.loops, self.routine_loops = loops[: self.depth], loops[self.depth :]
        self.var_levels = {var: level for level, (var, _) in enumerate(self.loops, 1)}
        # A block for each depth, then one for just after the innermost loop, where the folds are known.
        self.blocks: list[list[Statement]] = [[] for _ in range(self.depth + 2)]
        self.endings: list[list[Statement]] = [[] for _ in range(self.depth + 1)]
        self.levels: dict[Value, int] = {}
        self.known: dict[Hashable, Value] = {}
        self.folds: list[Fold] = []

    def add(self, nest: Nest, binding: Binding) -> None:
        if nest.routine_depth:
            self.blocks[self.depth].append(self._call(nest, binding))
            return
        made: dict[Value, Value] = {}

        def resolved(index: Index) -> Index:
            def atom(old: Var | Lookup) -> Index:
                if isinstance(old, Lookup):
                    return Index.of(old._replace(value=made[old.value]))
                return binding[old.number] if old.role == "axis" else Index.of(old)

            return index.substituted(atom)

        owner = nest.part.owner if nest.placement.tiles and not nest.placement.tiles[0].own else None
        for value in nest.part.values:
            if isinstance(value, Load):
                buffer, index = nest.loads[value]
                made[value] = self.load(buffer, resolved(index), self.depth if buffer is nest.target else 0)
            else:
                made[value] = self._copy(
                    value, [made[operand] for operand in value.operands], resolved(value.index)
                )
            if owner is not None and all(
                atom.value in made for atom in owner.atoms() if isinstance(atom, Lookup)
            ):
                row, owner = resolved(owner), None
                self.blocks[max(1, self._level(row))].append(SkipUnlessOwned(nest.placement.tiles[0], row))
        result, index, level, combine = (
            made[nest.part.value],
            resolved(nest.index),
            self.depth,
            nest.stage.combine,
        )
        if nest.folds and combine:
            result, level = Fold(combine, result), self.depth + 1
            self.folds.append(result)
            self.levels[result] = level
        if nest.totals and combine:
            before = self.load(nest.target, index, level)
            result = self._copy(Apply(combine, result.dtype), [before, result], ZERO)
            if not isinstance(before, Load):  # an earlier copy of the nest has left the total in a register
                self.blocks[level].remove(Store(nest.target, index, before, nest.stage))
            elif nest.totals.settled:
                self._settle(nest, Settle(nest.totals.settled, nest.target, index))
        self.blocks[level].append(Store(nest.target, index, result, nest.stage))
        self.known[nest.target, index] = result

    def _call(self, nest: Nest, binding: Binding) -> RoutineCall:
        loads = [v for v in nest.part.value.operands or [nest.part.value] if isinstance(v, Load)]
        operands, tables = [], []
        for buffer, index in [*map(nest.loads.__getitem__, loads), (nest.target, nest.index)]:
            lookups = [atom for atom in index.terms if isinstance(atom, Lookup)]
            places = [nest.loads[atom.value] for atom in lookups if isinstance(atom.value, Load)]
            tables.append([(table, _bound(position, binding)) for table, position in places])
            operands.append((buffer, _bound(index - Index(dict.fromkeys(lookups, 1)), binding)))
        routine: Routine = "matmul" if nest.stage.product else "transpose"
        stage, value = nest.stage, nest.part.value
        accumulates, is_packed = bool(nest.totals), bool(stage.panel)
        absorbs = isinstance(value, Apply) and value.op.name == "absorb"
        return RoutineCall(
            stage, routine, self.routine_loops, operands, accumulates, tables, is_packed, absorbs
        )

    def _copy(self, value: Value, operands: Sequence[Value], index: Index) -> Value:
        if isinstance(value, Literal):
            return self.known.setdefault((value.dtype, value.number.tobytes()), value)
        if isinstance(value, Apply):
            return self._shared((value.op, value.dtype, *operands), Apply(value.op, value.dtype, *operands))
        if isinstance(value, Checked):
            return self._shared((value.check, *operands), Checked(operands[0], operands[1], value.check))
        return self._shared((Position, value.dtype, index), Position(value.dtype, (), index))

    def load(self, buffer: Buffer, index: Index, at_least: int) -> Value:
        """`at_least` keeps a read of what the loops write inside them."""
        return self._shared((buffer, index), Load(buffer, index), at_least)

    def _shared(self, key: Hashable, value: Value, at_least: int = 0) -> Value:
        found = self.known.setdefault(key, value)
        if found is value:
            level = max(at_least, self._level(value.index), *[self.levels.get(o, 0) for o in value.operands])
            self.levels[value] = level
            self.blocks[level].append(value)
        return found

    def _level(self, index: Index) -> int:
        level = 0
        for atom in index.atoms():
            if isinstance(atom, Var):
                level = max(level, self.var_levels.get(atom, 0))
            elif isinstance(atom, Lookup):
                level = max(level, self.levels[atom.value])
        return level

    def _settle(self, nest: Nest, settle: Settle) -> None:
        """Settle the totals every few steps of the innermost loop that adds to the same ones again."""
        loops = self.loops[: self.depth - nest.folds]
        reduced = [level for level, (var, _) in enumerate(loops, 1) if not settle.index.coefficient(var)]
        level = max(reduced, default=0)
        statement: Statement = settle
        for var, own in reversed(loops[level:]):
            statement = For(var, own, [statement], vector=statement is settle)
        cuts = nest.placement.cut_reductions(nest.stage)
        steps = [tile.start for tile in cuts if tile.looped and tile.unit]
        if level and loops[level - 1][1].tile and max(len(reduced), len(cuts)) > 1:
            # The same short tile comes round again and again, and may hold none of the steps that settle.
            self.endings[level - 1].append(statement)
        counter = loops[level - 1][0] if level else next(iter(steps), None)
        ending = self.endings[level]
        if counter is None:
            ending.append(statement)
        elif ending and isinstance(ending[-1], Every) and ending[-1].counter == counter:
            ending[-1].body.append(statement)
        else:
            ending.append(Every(counter, SETTLE_PERIOD, [statement]))

    def closed(self, vector: bool, repeatable: bool) -> list[Statement]:
        statements = self.blocks[self.depth] + self.endings[self.depth]
        for depth in reversed(range(self.depth)):
            loop, after = For(*self.loops[depth], statements), []
            if depth == self.depth - 1 and not self.routine_loops:
                loop.vector = vector and not self.endings[self.depth]
                loop.repeatable, loop.folds, after = repeatable, self.folds, self.blocks[-1]
            statements = [*self.blocks[depth], loop, *after, *self.endings[depth]]
        return statements
