"""The kinds of node that hold a graph: loops, and the derivatives that users write."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Size

T = TypeVar("T")

RAGGED = (
    "the results that a loop or vmap stacks must all have one shape, but their lengths differ. Reduce them, "
    "or keep their shape with np.where"
)


@dataclass(slots=True, eq=False, repr=False)
class Loop(Node):
    """Runs `body` again and again. Its own value is how many steps ran, and Results give the rest.

    Operands are `(count, *carries, *sequences, *invariants)`. The body, which sees nothing else, maps
    `(step, *carries, *a row of each sequence, *invariants)` to `(*carries, *a row of each stack)`.

    `step`, which is also the row, runs from 0 to `count - 1`, or from there to 0 with `reverse`. `count` is
    an int64 scalar, at most `length`: the number of rows, of which those that no step writes are zero. With
    None for that, a stack has a row for each step taken. A carry with run-time sizes may change them. With
    `stops`, which excludes `reverse`, the first carry is a bool scalar, and the loop ends once that is false.

    Every kind of loop is this node, and so is each branch of a `cond`: a loop of one step or none.
    """

    body: Graph
    carries: int
    sequences: int
    length: Size | None
    reverse: bool
    stops: bool
    checkpoint: bool  # its gradient should keep few states, and compute the rest again
    kind: str  # what the user called it
    parallel: bool = False  # no step touches an element that another writes

    @property
    def op(self) -> str:
        return self.kind

    def split(self, items: Sequence[T]) -> tuple[T, Sequence[T], Sequence[T], Sequence[T]]:
        """What goes with the operands, or the body's inputs: first, carries, sequences and invariants."""
        middle = 1 + self.carries
        return (
            items[0],
            items[1:middle],
            items[middle : middle + self.sequences],
            items[middle + self.sequences :],
        )


@dataclass(slots=True, eq=False, repr=False)
class Result(Node):
    """What a Loop makes of its body's output at `position`: a carry's last value, or the stack of rows."""

    position: int


@dataclass(slots=True, eq=False, repr=False)
class Rule(Node):
    """A user's reverse-mode derivative for a call of `name`. Only Ruled nodes read it; its own value is 0.

    Operands are `(*values, *arguments, *captured, *closed_over)`. The call made the values from the
    arguments and from what it closed over, by which there is no derivative. `backward` maps
    `(*a cotangent of each value, *values, *arguments, *captured)` to a cotangent of each argument. It is
    None where rules that call each other were traced no deeper.
    """

    backward: Graph | None
    values: int
    arguments: int
    captured: int
    name: str

    @property
    def op(self) -> str:
        return "custom_vjp"

    @property
    def is_solvers(self) -> bool:
        """Whether it is ours, for a solver of SciPy's. Its Jacobian is Hermitian, so it serves both modes."""
        return self.name.startswith("scipy.")

    def attributes(self) -> tuple[Hashable, ...]:
        return ()

    def split(self, items: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T], Sequence[T]]:
        """What goes with the operands: values, arguments, captured and closed over."""
        middle = self.values + self.arguments
        end = middle + self.captured
        return items[: self.values], items[self.values : middle], items[middle:end], items[end:]


@dataclass(slots=True, eq=False, repr=False)
class Ruled(Node):
    """A Rule's value at `position`, whose cotangent goes to that Rule. Simplifying leaves just the value."""

    position: int
