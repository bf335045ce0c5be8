"""Tracing a part of a computation on stand-ins: a loop's body, a branch, or a function under vmap."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lazytensor.graph import build
from lazytensor.graph.dtypes import DType
from lazytensor.graph.graph import Graph, substituted
from lazytensor.graph.nodes import Input, Node, is_large_constant
from lazytensor.graph.shapes import Shape
from lazytensor.tensor import context
from lazytensor.tensor.context import current
from lazytensor.tensor.handlers import watched
from lazytensor.tensor.history import history_of


def blank(shape: Shape, dtype: DType, name: str | None = None) -> Input:
    """A stand-in for a value that differs from one step, or one lane, to the next."""
    node = build.placeholder(shape, dtype, name)
    history_of(node).is_blank = True
    return node


@contextmanager
def nested(position: Node | None) -> Iterator[None]:
    """The block in which blanks may be used. `position` is its step or lane, if it runs more than once."""
    positions = current.positions if position is None else (*current.positions, position)
    with (
        context.changed(nested=True, positions=positions, pinned=True, recorders=()),
        context.own_scope(),
        watched(),
    ):
        yield


def enclosed(outputs: Sequence[Node], blanks: Sequence[Input]) -> tuple[Graph, list[Node]]:
    """A graph of what was recorded since the first blank was made, and the values that it takes from outside.

    Its inputs are the blanks and then one for each of those values. Work that needs no blank stays in it
    all the same, because it must not raise unless the graph runs.
    """
    start = history_of(blanks[0]).serial
    outer: dict[Node, Input] = {}
    seen: set[Node] = set(blanks)
    stack = list(reversed(outputs))
    while stack:
        node = stack.pop()
        if node in seen:
            continue
        seen.add(node)
        if isinstance(node, Input) or is_large_constant(node) or history_of(node).serial < start:
            name = node.name if isinstance(node, Input) else None
            outer[node] = Input((), node.shape, node.dtype, name, None, origin=node.origin)
        else:
            stack += reversed(node.operands)
    return Graph(substituted(outputs, {**outer}), [*blanks, *outer.values()]), list(outer)
