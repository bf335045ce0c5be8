"""Integer ranges: what values an index, a count or a length can have.

An integer is an affine form in *atoms*, such as a loop's step. Each atom has bounds that are affine in older
ones, so substituting them, the newest first, shows that `j < i < n` or that `(i + 5) - i` is 5.
"""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Hashable, MutableMapping, Sequence

from lazytensor.graph import nodes
from lazytensor.graph.control import Loop, Result
from lazytensor.graph.dtypes import INT64, DType
from lazytensor.graph.linear_forms import Affine, atom
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import NamedSize, Size

MOST_STEPS = 2**56  # years of a loop at a step a nanosecond
LONGEST_AXIS = 2**48
_MAX_DEPTH = 40
_ORDERS = {"less": 1, "less_equal": 1, "greater": -1, "greater_equal": -1}
_ASSUMED = 2**61  # of a carry, while it is being shown to stay within that


class Ranges:
    """The integers of one graph. That is the body of `loop`, or without one the graph around all loops.

    A second instance for one body stands for another step: `step` gives its number.
    """

    def __init__(
        self, loop: Loop | None = None, outer: Ranges | None = None, step: Affine | None = None
    ) -> None:
        self.loop, self.outer = loop, outer or self
        self._forms: MutableMapping[Node, Affine] = {}
        self._shared: MutableMapping[Hashable, Affine] = outer._shared if outer else {}
        self._depth: list[int] = outer._depth if outer else [0]
        self._reads_arrays: bool = outer._reads_arrays if outer else True
        self._inner: dict[Loop, Ranges] = {}
        self._positions: dict[Node, int] = (
            {node: position for position, node in enumerate(loop.body.inputs)} if loop else {}
        )
        self._inducts = True
        self._hypothesis: Ranges | None = None
        if loop:
            self.count = self.outer.of(loop.operands[0])
            self.step = self._forms[loop.body.inputs[0]] = step or step_below(self.count)

    def inside(self, loop: Loop) -> Ranges:
        return self._inner.get(loop) or self._inner.setdefault(loop, Ranges(loop, self))

    def size(self, size: Size) -> Affine:
        if isinstance(size, NamedSize):
            return self._shared.setdefault(size.name, atom(0, LONGEST_AXIS))
        length = getattr(size, "length", None)
        return Affine({}, int(size)) if length is None else self.of(length)

    def of(self, node: Node) -> Affine:
        """The value of an integer node, or of any one element of it."""
        found = self._forms.get(node)
        if found is None:
            self._depth[0] += 1
            try:
                found = self._computed(node) if self._depth[0] < _MAX_DEPTH else None
            finally:
                self._depth[0] -= 1
            least, most = limits(node.dtype)
            if found is None or found.low < least or found.high > most:  # or else it may have wrapped
                found = atom(least, most, is_array=bool(node.shape))
            self._forms[node] = found
        return found

    def is_within(self, index: Node, size: Size) -> bool:
        form = self.of(index)
        return form.low >= 0 and (form - self.size(size)).high < 0

    def cannot_wrap(self, node: Node) -> bool:
        found, (least, most) = self._computed(node), limits(node.dtype)
        return found is not None and least <= found.low and found.high <= most

    def _computed(self, node: Node) -> Affine | None:
        if node.dtype.kind not in "biu":
            return None
        match node:
            case nodes.Constant(value=value) if value.size == 1:
                return Affine({}, int(value.item()))
            case nodes.Constant(value=value) if value.size and self._reads_arrays:
                return atom(int(value.min()), int(value.max()), is_array=True)
            case nodes.Iota():
                return step_below(self.size(node.shape[0]), is_array=True)
            case nodes.SizeOf():
                return self.size(node.size)
            case nodes.Map():
                return self._mapped(node)
            case nodes.Require() | nodes.Broadcast():
                return self.of(node.operands[0])
            case nodes.Reduce(op="max" | "min", operands=(x,)) if x.lengths:  # of nothing, it is the identity
                each, (least, most) = self.of(x), limits(node.dtype)
                low, high = (least, each.high) if node.op == "max" else (each.low, most)
                return atom(low, high, is_array=bool(node.shape))
            case nodes.View() | nodes.Reduce(op="max" | "min"):
                return self.of(node.operands[0]).moved(bool(node.shape))
            case nodes.Gather() if self._reads_arrays:
                return self.of(node.operands[0]).moved(bool(node.shape))
            case nodes.Reduce(op="sum"):
                return self._summed(node)
            case nodes.ArgReduce():
                return step_below(self.size(node.operands[0].shape[node.axis]), bool(node.shape))
            case nodes.Nonzero():
                return step_below(self.size(node.operands[0].shape[0]), is_array=True)
            case nodes.Length(operands=(array,)):
                return self._from_loop(array, node.axis) or atom(0, LONGEST_AXIS)
            case Loop():
                count = self.of(node.operands[0])
                if not node.stops and count.low >= 0:
                    return count
                return atom(0, min(max(count.high, 0), MOST_STEPS), highs=[(count, Affine({}))])
        return self._from_loop(node, None)

    def _mapped(self, node: nodes.Map) -> Affine | None:
        if node.dtype.kind == "b" or node.operands[-1].dtype.kind not in "biu":
            return None
        a, b = self.of(node.operands[-2:][0]), self.of(node.operands[-1])
        op = self._chosen_extreme(node.operands[0], a, b) if node.op == "where" else node.op
        match op:
            case "copy" | "positive" | "astype":
                return a
            case "negative":
                return -a
            case "add":
                return a + b
            case "subtract":
                return a - b
            case "multiply" if not (a.terms and b.terms):
                return a * b.constant if a.terms else b * a.constant
            case "minimum" | "maximum" if (a - b).high <= 0 or (b - a).high <= 0:
                return a if ((a - b).high <= 0) == (op == "minimum") else b
            case "where":
                return atom(min(a.low, b.low), max(a.high, b.high), [(a, b)], [(a, b)], bool(node.shape))
        key = (op, node.dtype, a, b)  # the same operation on equal operands gives the same atom
        found = self._shared.get(key) or _bounded(op, a, b, bool(node.shape))
        return found and self._shared.setdefault(key, found)

    def _chosen_extreme(self, test: Node, a: Affine, b: Affine) -> str:
        """What `a if test else b` is. Python's `min` and `max` take this form."""
        if test.op in _ORDERS and test.operands[0].dtype.kind in "iu":
            lesser, greater = map(self.of, test.operands[:: _ORDERS[test.op]])
            if (a, b) in ((lesser, greater), (greater, lesser)):
                return "minimum" if a == lesser else "maximum"
        return "where"

    def _summed(self, node: nodes.Reduce) -> Affine:
        [x] = node.operands
        term, counts = self.of(x), [self.size(x.shape[axis]) for axis in node.axes]
        most = math.prod([count.high for count in counts])
        highs = [(counts[0] * max(term.high, 0),)] if len(counts) == 1 else []
        return atom(min(term.low, 0) * most, max(term.high, 0) * most, [], highs, node.shape != (1,))

    def _from_loop(self, node: Node, axis: int | None) -> Affine | None:
        """The value, or the size along `axis`, of a body's parameter or of a loop's result."""
        if isinstance(node, Result) and isinstance(loop := node.operands[0], Loop):
            if node.position < loop.carries:
                return self.inside(loop)._carried(node.position, axis, self.of(loop))
            row = loop.body.outputs[node.position]
            if axis is None:
                each = self.inside(loop).of(row)
                return atom(min(each.low, 0), max(each.high, 0), is_array=True)
            return atom(0, self.inside(loop).size(row.shape[axis - 1]).high) if axis else self.of(loop)
        if self.loop is None or (position := self._positions.get(node)) is None:
            return None
        operand = self.loop.operands[position]
        if position <= self.loop.carries:
            done = self.count - 1 - self.step if self.loop.reverse else self.step
            return self._carried(position - 1, axis, done)
        if axis is not None:
            return self.outer.size(operand.shape[axis - len(node.shape)])
        if not operand.shape:
            return self.outer.of(operand)
        return self.outer.of(operand).moved(bool(node.shape)) if self._reads_arrays else None

    def _carried(self, position: int, axis: int | None, steps: Affine) -> Affine | None:
        """A carry after some steps, by induction on how far one step can move it."""
        assert self.loop is not None
        first, before = self.loop.operands[1 + position], self.loop.body.inputs[1 + position]
        least, most = (-_ASSUMED, _ASSUMED) if axis is None else (0, LONGEST_AXIS)
        if axis is None and (first.shape or first.dtype != INT64):
            return None
        if not self._inducts:
            return atom(least, most)
        if self._hypothesis is None:
            self._hypothesis = Ranges(self.loop, self.outer)
            self._hypothesis._inducts = False
        assumed, after = self._hypothesis, self.loop.body.outputs[position]
        if axis is None:
            start, old, new = self.outer.of(first), assumed.of(before), assumed.of(after)
        else:
            start = self.outer.size(first.shape[axis])
            old, new = assumed.size(before.shape[axis]), assumed.size(after.shape[axis])
        others = [x for x in self.loop.split(self.loop.body.inputs)[1] if x is not before]
        if any(new.depends_on(assumed._forms[x]) for x in others if x in assumed._forms):
            return None  # nothing would prove what was assumed of those
        lowest, highest = start + steps * min((new - old).low, 0), start + steps * max((new - old).high, 0)
        low, high = max(lowest.low, min(start.low, new.low)), min(highest.high, max(start.high, new.high))
        if axis is None and (low <= least or high >= most):
            return None
        if lowest == highest:
            return lowest
        return atom(max(low, least), min(high, most), [(lowest,)], [(highest,)])


def step_below(count: Affine, is_array: bool = False, start: Affine | None = None) -> Affine:
    """Any integer from `start`, or 0, up to `count`."""
    low = max(start.low, 0) if start else 0
    high = max(min(count.high, MOST_STEPS) - 1, low)
    return atom(low, high, [(start,)] if start else [], [(count - 1,)], is_array)


def limits(dtype: DType) -> tuple[int, int]:
    if dtype.kind not in "iu":
        return 0, 1
    span = 1 << 8 * dtype.itemsize
    return (0, span - 1) if dtype.kind == "u" else (-span // 2, span // 2 - 1)


def _bounded(op: str, a: Affine, b: Affine, is_array: bool) -> Affine | None:
    corners = list(itertools.product((a.low, a.high), (b.low, b.high)))
    ends: Sequence[int]
    match op:
        case "minimum":
            return atom(min(a.low, b.low), min(a.high, b.high), [(a, b)], [(a,), (b,)], is_array)
        case "maximum":
            return atom(max(a.low, b.low), max(a.high, b.high), [(a,), (b,)], [(a, b)], is_array)
        case "remainder" if b.low > 0:
            is_small = a.low >= 0 and (a - b).high < 0
            return a if is_small else atom(0, b.high - 1, [], [(b - 1,)], is_array)
        case "remainder" if b.low == 0:
            ends = (0, b.high)
        case "floor_divide" if b.low > 0:
            ends = [x // y for x, y in corners]
            return atom(min(ends), max(ends), [], [(a,)] if a.low >= 0 else [], is_array)
        case "multiply":
            ends = [x * y for x, y in corners]
        case "square":
            ends = (0, max(-a.low, a.high) ** 2)
        case "abs":
            ends = (0, max(-a.low, a.high))
        case "bitwise_and" if max(a.low, b.low) >= 0:
            ends = (0, min(x.high for x in (a, b) if x.low >= 0))
        case "bitwise_or" | "bitwise_xor" if min(a.low, b.low) >= 0:
            ends = (0, (1 << max(a.high, b.high).bit_length()) - 1)
        case "bitwise_right_shift" if b.low >= 0:
            ends = [x >> min(y, 64) for x, y in corners]
        case "bitwise_left_shift" if b.low >= 0:
            ends = [x << min(y, 64) for x, y in corners]
        case _:
            return None
    return atom(min(ends), max(ends), is_array=is_array)


class _WhileTracing(Ranges):
    """It keeps no node alive, and assumes nothing of an array's elements, since a body may yet write them."""

    def __init__(self) -> None:
        super().__init__()
        self._forms, self._shared = weakref.WeakKeyDictionary(), weakref.WeakValueDictionary()
        self._reads_arrays = False

    def inside(self, loop: Loop) -> Ranges:
        return Ranges(loop, self)


traced: Ranges = _WhileTracing()


def note_step(step: Node, count: Node) -> None:
    """Say that the parameter `step` of a body being traced is below `count`."""
    traced._forms[step] = step_below(traced.of(count))


def interval(node: Node) -> tuple[int, int]:
    """The least and greatest value of an integer that is being traced."""
    form = traced.of(node)
    return form.low, form.high
