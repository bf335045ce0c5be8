"""Running a loop's body in all lanes when only some are active.

An idle lane is given the inputs of an active one, and its results are thrown away. So it does nothing that
some lane would not do anyway: it cannot index out of range, fail a check, loop for ever or make a NaN.
"""

from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64, is_inexact
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Size, SymbolicSize
from lazytensor.transforms.among_lanes import among_lanes


class Mask:
    """The lanes where the vector `active` is true, of which there is at least one."""

    def __init__(self, active: Node) -> None:
        self.active = active
        [size] = active.shape
        with among_lanes(active):
            lanes = build.iota(size)
        last = largest(build.apply("where", active, lanes, build.constant(0, INT64)))
        # From no lanes at all, only an empty index can take.
        self._model = build.broadcast(last, (size if _may_be_zero(size) else 1,))

    def chosen(self, x: Node, otherwise: Node) -> Node:
        """`x` in the active lanes."""
        condition = build.reshape(self.active, self.active.shape + (1,) * (len(x.shape) - 1))
        return build.apply("where", condition, x, otherwise)

    def imitated(self, x: Node) -> Node:
        """`x`, with an active lane's value in the idle ones. No derivative passes through those."""
        with among_lanes(self.active):
            model = build.gather(x, [self._model])
        return self.chosen(x, build.apply("stop_gradient", model) if is_inexact(x.dtype) else model)


def any_of(flags: Node) -> Node:
    with among_lanes(flags):
        return build.reshape(build.reduce("logical_or", flags, [0]), ())


def largest(numbers: Node) -> Node:
    """The largest in a vector of int64 that are not negative, and 0 if there are none."""
    [size] = numbers.shape
    if _may_be_zero(size):  # unlike a reduction, a scatter has a value to start from
        places = build.full((size,), 0, INT64)
        return build.reshape(build.scatter(build.full((1,), 0, INT64), numbers, [places], 0, "maximum"), ())
    with among_lanes(numbers):
        return build.reshape(build.reduce("maximum", numbers, [0]), ())


def _may_be_zero(size: Size) -> bool:
    return isinstance(size, SymbolicSize) or size == 0
