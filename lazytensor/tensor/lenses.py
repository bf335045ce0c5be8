"""How a view's elements lie in the array behind it: reading them, and writing to just them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

from lazytensor.graph import build, extents, ranges
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.extents import Integer
from lazytensor.graph.nodes import Node, Slice
from lazytensor.graph.shapes import RunTimeSize, Shape, Size, broadcast_shapes, with_rank


class Run(NamedTuple):
    """The positions `start + i * step` along an axis, for `i` below `size`, or only for `i = pick`."""

    start: Integer
    step: Integer
    size: Size
    pick: Node | None = None

    def is_all(self, extent: Size) -> bool:
        return (self.start, self.step, self.size) == (0, 1, extent)

    def is_traced(self, extent: Size) -> bool:
        """Whether only a run can tell which positions of the axis it has."""
        if self.pick is not None or isinstance(self.start, Node) or isinstance(self.step, Node):
            return True
        return RunTimeSize in (type(self.size), type(extent)) and not self.is_all(extent)

    def at(self, index: Node) -> Node:
        if self.step != 1:
            index = build.apply("multiply", index, extents.node_for(self.step))
        return build.apply("add", index, extents.node_for(self.start)) if self.start else index

    def positions(self, index: Node, extent: Size) -> Node:
        """Where along the whole axis an index into this run points. It may count from the end."""
        index = build.cast(index, INT64)
        if self.is_all(extent):
            return index
        if ranges.traced.is_within(index, self.size):
            return self.at(index)
        zero, size = build.constant(0, INT64), build.size_of(self.size)
        index = build.apply("where", build.apply("less", index, zero), build.apply("add", index, size), index)
        inside = build.apply(
            "logical_and", build.apply("greater_equal", index, zero), build.apply("less", index, size)
        )
        axis = "a slice" if isinstance(self.size, RunTimeSize) else f"an axis with size {self.size}"
        return build.require(self.at(index), inside, IndexError, f"an index is out of bounds for {axis}")


class _Access(NamedTuple):
    """A Gather's or Scatter's indices from axis `first` on, and how its axes are the view's."""

    first: int
    indices: list[Node]
    checked: tuple[bool, ...]
    shape: Shape  # the given indices' common axes, and then the view's others but for new ones
    order: list[int]  # of those in the Gather


class Cut(NamedTuple):
    """Any chain of basic indices and transposes, as one run along each axis of the base.

    `axes` has, for each axis of the view, the base's axis that it runs along, or None for a new one.
    """

    runs: tuple[Run, ...]
    axes: tuple[int | None, ...]

    @classmethod
    def whole(cls, shape: Shape) -> Cut:
        return cls(tuple([Run(0, 1, size) for size in shape]), tuple(range(len(shape))))

    @classmethod
    def of_slice(cls, node: Slice) -> Cut:
        return cls(tuple(map(Run, node.starts, node.steps, node.shape)), tuple(range(len(node.shape))))

    @property
    def shape(self) -> Shape:
        return tuple([1 if axis is None else self.runs[axis].size for axis in self.axes])

    def then(self, other: Cut) -> Cut | None:
        """The one cut that does this and then `other`. There is none that empties or picks a new axis."""
        runs = list(self.runs)
        for axis, (start, step, size, pick) in zip(self.axes, other.runs, strict=True):
            if axis is not None:
                outer = runs[axis]
                start = extents.plus(outer.start, extents.times(start, outer.step))
                runs[axis] = Run(start, extents.times(step, outer.step), size, pick)
            elif size != 1 or pick is not None:
                return None
        return Cut(tuple(runs), tuple([None if axis is None else self.axes[axis] for axis in other.axes]))

    def misses(self, other: Cut) -> bool:
        """Whether two cuts of one base surely have no element in common."""
        pairs = zip(map(_places, self.runs), map(_places, other.runs), strict=True)
        return any(a is not None and b is not None and set(a).isdisjoint(b) for a, b in pairs)

    def is_traced(self, shape: Shape) -> bool:
        return any(map(Run.is_traced, self.runs, shape))

    def is_block(self, shape: Shape) -> bool:
        """Whether it has consecutive elements in C order, whatever its traced bounds are."""
        first = self.axes[0] if self.axes and self.axes[0] is not None else len(shape)
        return (
            self.axes == tuple(range(first, len(shape)))
            and all(run.step == 1 for run in self.runs[first:])
            and all(map(Run.is_all, self.runs[first + 1 :], shape[first + 1 :]))
        )

    def _fixed(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The starts and steps of a cut that is not traced."""
        starts = tuple([run.start if run.size != 0 else 0 for run in self.runs])
        steps = tuple([1 if run.size in (0, 1) else run.step for run in self.runs])
        return cast(tuple[int, ...], starts), cast(tuple[int, ...], steps)

    def read(self, base: Node) -> Node:
        if self.is_traced(base.shape):
            return self.gather(base, {})
        node = base
        if not all(map(Run.is_all, self.runs, base.shape)):
            node = Slice((base,), tuple([run.size for run in self.runs]), base.dtype, *self._fixed())
        shown = [axis for axis in self.axes if axis is not None]
        if shown != sorted(shown):
            node = build.permute(node, [*[a for a in range(len(self.runs)) if a not in shown], *shown])
        return build.reshape(node, self.shape)

    def write(self, base: Node, value: Node) -> Node:
        """`base` with `value`, which has the view's shape, in the view's place."""
        if self.is_traced(base.shape):
            return self.scatter(base, value, {})
        shown = [axis for axis in self.axes if axis is not None]
        value = build.reshape(value, tuple([self.runs[axis].size for axis in shown]))
        value = build.permute(value, sorted(range(len(shown)), key=shown.__getitem__))
        value = build.reshape(value, tuple([run.size for run in self.runs]))
        return build.update(base, value, *self._fixed())

    def gather(self, base: Node, indices: Mapping[int, Node]) -> Node:
        """The elements at `indices` along some axes of the view, and everywhere along the others.

        The result's axes are the indices' common ones, and then the view's others.
        """
        if any(self.axes[axis] is None for axis in indices):  # a new axis is none of the base's
            return Cut.whole(self.shape).gather(self.read(base), indices)
        first, found, checked, _, order = self._access(base, indices)
        node = build.gather(base, found, first, checked)
        node = build.permute(node, sorted(range(len(order)), key=order.__getitem__))
        others = [size for axis, size in enumerate(self.shape) if axis not in indices]
        rank = max([len(index.shape) for index in indices.values()], default=0)
        return build.reshape(node, (*node.shape[:rank], *others))

    def scatter(
        self,
        base: Node,
        value: Node,
        indices: Mapping[int, Node],
        combine: str | None = None,
        distinct: bool = True,
    ) -> Node:
        """`base` with `value` where `gather` reads."""
        if 0 in value.shape:
            return base
        if any(self.axes[axis] is None for axis in indices):
            view = self.read(base)
            return self.write(base, Cut.whole(view.shape).scatter(view, value, indices, combine, distinct))
        first, found, checked, shape, order = self._access(base, indices)
        value = build.permute(build.reshape(value, shape), order)
        return build.scatter(base, value, found, first, combine, distinct=distinct, checked=checked)

    def _access(self, base: Node, indices: Mapping[int, Node]) -> _Access:
        common = broadcast_shapes(*[index.shape for index in indices.values()])
        indices = {axis: build.agreeing(x, common) if x.lengths else x for axis, x in indices.items()}
        chosen = {self.axes[axis]: index for axis, index in indices.items()}
        others = [axis for axis in self.axes if axis is not None and axis not in chosen]
        indexed = [a for a, run in enumerate(self.runs) if a not in others or not run.is_all(base.shape[a])]
        first, last = indexed[0], indexed[-1]
        between = [axis for axis in range(first, last + 1) if axis in others]
        rank = first + len(common) + len(between)
        found, checked = [], []
        for axis in range(first, last + 1):
            run = self.runs[axis]
            given = chosen.get(axis, run.pick)
            if axis in between:
                index, after = run.at(build.iota(run.size)), len(between) - 1 - between.index(axis)
            elif given is not None:
                index, after = run.positions(given, base.shape[axis]), len(between)
            else:
                index, after = extents.node_for(run.start), 0
            found.append(build.reshape(index, with_rank(index.shape + (1,) * after, rank)))
            checked.append(given is not None)
        places = [len(common) + others.index(axis) for axis in sorted(others)]
        shape = (*common, *[self.runs[axis].size for axis in others])
        order = [*places[:first], *range(len(common)), *places[first:]]
        return _Access(first, found, tuple(checked), shape, order)


def _places(run: Run) -> range | None:
    start, step, size, _ = run
    if isinstance(start, int) and isinstance(step, int) and isinstance(size, int):
        return range(start, start + size * step, step)
    return None


class Reshaped(NamedTuple):
    """The same elements in C order."""

    shape: Shape

    def read(self, base: Node) -> Node:
        return build.reshape(base, self.shape)

    def write(self, base: Node, value: Node) -> Node:
        return build.reshape(value, base.shape)


class Stretched(NamedTuple):
    """A broadcast, which cannot be written."""

    shape: Shape
    write: None = None

    def read(self, base: Node) -> Node:
        return build.broadcast(base, self.shape)


class Derived(NamedTuple):
    """Any other function of the base. `write(base, value)` gives the new base, unless it is read-only."""

    shape: Shape
    read: Callable[[Node], Node]
    write: Callable[[Node, Node], Node] | None = None
    in_numpy: Callable[[Any], Any] | None = None  # the same view of an array, for one that outlives the call


Lens: TypeAlias = Cut | Reshaped | Stretched | Derived


def joined(lenses: tuple[Lens, ...], lens: Lens) -> tuple[Lens, ...]:
    """`lenses` and then `lens`, which merges with the last of them if it can."""
    last = lenses[-1] if lenses else None
    if isinstance(last, Cut) and isinstance(lens, Cut) and (both := last.then(lens)) is not None:
        return (*lenses[:-1], both)
    if isinstance(last, Reshaped) and isinstance(lens, Reshaped):
        return (*lenses[:-1], lens)
    return (*lenses, lens)


def written(base: Node, lenses: Sequence[Lens], change: Callable[[Node], Node]) -> Node:
    """`base` after `change` is made to what the `lenses` show of it."""
    seen = [base]
    for lens in lenses:
        seen.append(lens.read(seen[-1]))
    node = change(seen.pop())
    for lens in reversed(lenses):
        assert lens.write is not None
        node = lens.write(seen.pop(), node)
    return node
