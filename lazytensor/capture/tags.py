"""Run-time identities. A merge copies an object, and a *tag* beside the copy tells which object that was."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from lazytensor.capture.arrays import Arrays
from lazytensor.capture.journal import Journal
from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.nodes import Node
from lazytensor.tensor.aliasing import alias_of
from lazytensor.tensor.tensor import Tensor

_MIXER = 0x5851F42D4C957F2D  # odd, so that multiplying by it loses nothing of 64 bits


class Tags:
    def __init__(self, journal: Journal, arrays: Arrays) -> None:
        self._journal, self._arrays = journal, arrays
        self._loops: list[tuple[int, Node]] = []  # when each that is being traced began, and its step
        self.copies: dict[int, tuple[Any, Node]] = {}  # by id
        self.originals: dict[Hashable, tuple[Any, int]] = {}
        self.viewed: set[int] = set()  # the ids of the arrays of which a view was copied, which no tag tells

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
            return id(self._arrays.concrete(value))
        return id(value)

    def of(self, value: Any) -> Node:
        """An object that a loop's body makes is another one at each step."""
        if id(value) in self.copies:
            return self.copies[id(value)][1]
        number = ((len(self.originals) + 1) * _MIXER + 2**63) % 2**64 - 2**63
        first: Node = build.constant(self.originals.setdefault(self.key(value), (value, number))[1], INT64)
        born = self._journal.birth(self._arrays.owner(value) if isinstance(value, np.ndarray) else value)
        return functools.reduce(_mixed, [step for start, step in self._loops if start < born], first)


def _mixed(tag: Node, step: Node) -> Node:
    return build.apply("multiply", build.apply("add", tag, step), build.constant(_MIXER, INT64))
