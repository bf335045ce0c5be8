"""Run-time identities. A merge copies an object, and a *tag* beside the copy tells which object that was."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from lazytensor.capture.arrays import Arrays
from lazytensor.capture.journal import Journal
from lazytensor.graph import build, extents
from lazytensor.graph.dtypes import INT64, Array
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Shape, is_static
from lazytensor.graph.terms import Term
from lazytensor.tensor.aliasing import alias_of
from lazytensor.tensor.lenses import Cut, Reshaped, Run
from lazytensor.tensor.tensor import Tensor

_MIXER = 0x5851F42D4C957F2D  # odd, so that multiplying by it loses nothing of 64 bits
OBJECTS, VIEWS = 1, 2  # what tags tell


def count_for(level: int, rank: int) -> int:
    """For views, an array's tag is followed by its base's, and its offset and strides in C order there."""
    return 3 + rank if level == VIEWS else level


class Tags:
    def __init__(self, journal: Journal, arrays: Arrays) -> None:
        self._journal, self._arrays = journal, arrays
        self._loops: list[tuple[int, Node]] = []  # when each that is being traced began, and its step
        self.copies: dict[int, tuple[Any, list[Node]]] = {}  # by id
        self.merged: dict[int, tuple[Any, frozenset[Hashable]]] = {}  # by id, all that merges made, and where
        self.originals: dict[Hashable, tuple[Any, int]] = {}
        self.has_views = False  # among what was copied
        self.blind: set[Hashable] = set()  # the sites whose copies may share memory though their tags differ

    @contextlib.contextmanager
    def within(self, start: int, step: Node) -> Iterator[None]:
        self._loops.append((start, step))
        try:
            yield
        finally:
            self._loops.pop()

    def is_view(self, value: Any) -> bool:
        if isinstance(value, Tensor):
            return alias_of(value).root is not value
        return isinstance(value, np.ndarray) and self._arrays.owner(value) is not value

    def key(self, value: Any) -> Hashable:
        """The same for an array before and after it is lifted."""
        if isinstance(value, Tensor) and not self.is_view(value):
            owner = self._arrays.owner(value)
            return id(owner if owner.shape == value.shape else self._arrays.concrete(value))
        return id(value)

    def of(self, value: Any, count: int) -> list[Node]:
        if id(value) in self.copies:
            return self.copies[id(value)][1]
        tag = self._tag(value)
        return [tag] if count == 1 else [tag, *(self._position(value) or [tag, *_whole(value.shape)])]

    def _position(self, array: Array | Tensor) -> list[Node] | None:
        """The tag of its base, its offset and its strides, where they can be told."""
        base = self._arrays.owner(array)
        if isinstance(array, np.ndarray):
            if array.dtype != base.dtype or not base.flags.c_contiguous:
                return None if array is base else self._position(self._arrays.lift(array))
            numbers = [array.ctypes.data - base.ctypes.data, *array.strides]
            return [self._tag(base), *[build.constant(x // array.itemsize, INT64) for x in numbers]]
        root, lenses = alias_of(array)
        if id(root) in self.copies:
            tag, *found = self.copies[id(root)][1][1:]
        elif base is root or self._arrays.concrete(root) is base or base.flags.c_contiguous:
            tag, found = self._tag(base), _whole(root.shape)
        else:
            return None
        shape = root.shape
        for lens in lenses:
            if isinstance(lens, Cut):
                found = _cut(lens, *found)
            elif isinstance(lens, Reshaped) and is_static((*shape, *lens.shape)) and 0 not in shape:
                found = _reshaped(lens.shape, shape, *found)
            else:
                return None
            shape = lens.shape
        return [tag, *found]

    def _tag(self, value: Any) -> Node:
        """An object that a loop's body makes is another one at each step."""
        number = ((len(self.originals) + 1) * _MIXER + 2**63) % 2**64 - 2**63
        first: Node = build.constant(self.originals.setdefault(self.key(value), (value, number))[1], INT64)
        born = self._journal.birth(self._arrays.owner(value) if isinstance(value, np.ndarray) else value)
        return functools.reduce(_mixed, [step for start, step in self._loops if start < born], first)


def _mixed(tag: Node, step: Node) -> Node:
    return build.apply("multiply", build.apply("add", tag, step), build.constant(_MIXER, INT64))


def _dot(first: Node, indices: Iterable[Node], strides: Iterable[Node]) -> Node:
    return sum((Term(a) * Term(b) for a, b in zip(indices, strides, strict=True)), Term(first)).node


def _whole(shape: Shape) -> list[Node]:
    strides = [build.size_of(1)]
    for size in reversed(shape):
        strides.insert(0, build.apply("multiply", strides[0], build.size_of(size)))
    return [build.size_of(0), *strides[1:]]


def _cut(cut: Cut, offset: Node, *strides: Node) -> list[Node]:
    def start(run: Run) -> Node:
        if run.pick is None:
            return extents.node_for(run.start)
        return run.at(build.apply("remainder", build.cast(run.pick, INT64), build.size_of(run.size)))

    pairs = zip(cut.runs, strides, strict=True)
    steps = [build.apply("multiply", extents.node_for(run.step), x) for run, x in pairs]
    first = _dot(offset, map(start, cut.runs), strides)
    return [first, *[build.size_of(0) if axis is None else steps[axis] for axis in cut.axes]]


def _reshaped(new: Any, old: Any, offset: Node, *strides: Node) -> list[Node]:
    seconds = [np.unravel_index(math.prod(new[at + 1 :]) * (size > 1), old) for at, size in enumerate(new)]
    return [offset, *[_dot(build.size_of(0), [build.size_of(int(k)) for k in x], strides) for x in seconds]]


def view(base: Array, copy: Array, offset: int, strides: Sequence[int]) -> Array:
    """The view of `base` that `copy` was made of."""
    if not copy.size:
        return copy
    if base.flags.c_contiguous:
        size = base.itemsize
        return np.ndarray(copy.shape, base.dtype, base, offset * size, [x * size for x in strides])
    first, pairs = np.unravel_index(offset, base.shape), zip(strides, copy.shape, strict=True)
    seconds = [np.unravel_index(offset + x * (size > 1), base.shape) for x, size in pairs]
    steps = [int(np.subtract(second, first) @ base.strides) for second in seconds]
    element: Any = (*first, ...)
    return np.lib.stride_tricks.as_strided(base[element], copy.shape, steps)
