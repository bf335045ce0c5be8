"""A Plan: everything that a call does, as data for the C executor to walk."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray


class Source(NamedTuple):
    """One C function to compile, or to find in the cache without rendering it.

    `digest` covers all that decides the text. `render()` gives C that defines `symbol`, and that can
    be joined end to end with other sources: whatever they share is behind include guards.
    """

    digest: str
    symbol: str
    render: Callable[[], str]


class Location(NamedTuple):
    """Where a buffer is: which input, output or constant, or at which byte of the arena or scratch."""

    space: Literal["input", "output", "constant", "arena", "scratch"]
    position: int


class Poison(NamedTuple):
    """Bytes that are set to a NaN pattern before a step runs. A guard's must be the same afterwards."""

    location: Location
    size: int
    is_guard: bool


class Check(NamedTuple):
    """The error for a value that a kernel rejects. `{value}` in the message stands for it."""

    error: type[Exception]
    message: str


# For an array with run-time sizes: for each axis, which of some lengths it is cut to, if any.
Cuts: TypeAlias = tuple[int | None, ...]


def cut_shape(shape: tuple[int, ...], cuts: Cuts, lengths: Sequence[Any]) -> tuple[int, ...]:
    return (
        tuple([size if at is None else int(lengths[at]) for size, at in zip(shape, cuts, strict=False)])
        or shape
    )


class Strided(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    dtype: np.dtype[Any]
    cuts: Cuts = ()


class HostCall(NamedTuple):
    """A Python function that a kernel calls on these arrays. What it returns is copied into the last."""

    function: Callable[..., NDArray[Any]]
    arrays: tuple[Strided, ...]
    lengths: int = 0  # so many arrays before the last are only lengths


class HostFailure(Exception):
    """In a Check, it stands for whatever the HostCall raised."""


class Step(NamedTuple):
    """A kernel, called once for each of `tasks` task numbers, in any order and on any thread."""

    source: Source
    buffers: tuple[Location, ...]
    numbers: tuple[int | float, ...]
    routines: tuple[Source | HostCall, ...]  # shared functions that it calls, such as the matrix product
    checks: tuple[Check, ...]
    tasks: int
    scratch_bytes: int  # what one task needs for itself
    nanoseconds: int  # a rough estimate for one core, which decides how many threads are worth using
    beside_previous: bool  # it is independent of the steps back to the last one without this mark
    # A loop runs alone. It launches its inner steps itself, and gives them their buffers.
    is_loop: bool = False
    inner: tuple["Step", ...] = ()
    poison: tuple[Poison, ...] = ()
    threads: int = 1  # among how many its routines share out their own work


class ArrayType(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    cuts: Cuts = ()


class Lifted(NamedTuple):
    """A constant on whose value nothing in the plan depends, and which comes when the plan is loaded."""

    position: int


class Packed(NamedTuple):
    """Strided matrices within a constant, as runs of `width` columns in C order, padded with zeros."""

    source: Any  # an array or a Lifted
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    width: int

    @property
    def panels(self) -> tuple[int, ...]:
        return (*self.shape[:-2], -(-self.shape[-1] // self.width), self.shape[-2], self.width)


PlanConstant: TypeAlias = NDArray[Any] | Lifted | Packed


class Plan(NamedTuple):
    """Inputs are aligned and native, with the strides that the plan was made for. Outputs are C-ordered."""

    input_count: int
    outputs: tuple[ArrayType, ...]
    constants: tuple[PlanConstant, ...]
    arena_bytes: int
    steps: tuple[Step, ...]
    lengths: int = 0  # so many of the last outputs are only the lengths of others
    is_sparse: bool = False  # it has room for run-time sizes, of which it may touch little

    @property
    def all_steps(self) -> list[Step]:
        """The steps, and those that loops launch."""
        return [each for step in self.steps for each in (step, *step.inner)]
