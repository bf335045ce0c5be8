"""Operations on whole arrays that no loop nest expresses: sorting, factorisations, Fourier transforms.

The libraries that offer them add the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from lazytensor.graph.dtypes import Array, DType, real_dtype
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import Shape

Option: TypeAlias = bool | int | str | None
Options: TypeAlias = tuple[tuple[str, Option], ...]
Failure: TypeAlias = tuple[type[Exception], str]


class Core(NamedTuple):
    """An operand or result without its leading axes."""

    shape: Shape
    dtype: DType


class InC(NamedTuple):
    """A call of `int lt_FUNCTION_{t}(numbers..., operands..., result, scratch)`, from `functions/`.

    `{t}` is the first operand's tag. The arrays are one core each, in C order, and the scratch memory is
    dirty and aligned for any type. Numbers up to 16 are literals. A return value but 0 raises `error`.

    With `parts`, the first two arguments are `part` and `parts`. Up to that many threads may then share a
    lone call. They write different elements of the result, and have one scratch memory between them.
    """

    function: str
    numbers: tuple[int, ...]
    scratch_bytes: int
    nanoseconds: int  # a rough time for one core
    error: Failure | None = None
    status: int | None = None  # the element of the result that gets the return value
    outrun: bool = False  # NumPy is faster at this size, so only exported code uses it
    parts: int = 0


class Routine(NamedTuple):
    """A call of `routines/NAME.c.j2`, which is compiled once for all sizes, and threads its own work.

    It is `int f(launch, arrays)`, and takes the whole batch, with any strides. The arrays are the operands,
    the `tables`, the `numbers` followed by an `lt_batch`, the result, and dirty room. Workers share out the
    batch, or else one worker's threads share each core. A return value but 0 raises `error`.
    """

    name: str
    form: Options  # what its template may use
    dtype: DType  # of its vectors
    numbers: tuple[int, ...]
    nanoseconds: int  # a rough time for one core
    worker_bytes: int = 0  # the room of each worker, and then that of each of its threads: whole cache lines
    thread_bytes: int = 0
    tables: tuple[Array, ...] = ()
    error: Failure | None = None
    lanes: int = 1  # how many cores a worker takes at once
    batched_last: int = 0  # so many of a core's last axes are part of the batch too
    in_c_order: bool = False  # an operand whose cores have other strides is copied first


@dataclass(frozen=True, eq=False, repr=False)
class ArrayOp:
    """An operation with one result. One that has several packs them into a single array.

    Operand `i` has `ranks[i]` axes after the leading ones. Each function takes the options as keywords.

    - `numpy(*arrays)` is its meaning, for any leading axes.
    - `result(*cores)` gives the result's Core, and raises for operands or options that do not suit.
    - `in_c(*cores)` gives its InC. Where it gives None, a compiled program calls `numpy` as a host step.
    - `as_routine(count, *cores)` may give a Routine for `count` calls, which all but exported code prefers.
      Its cores may be complex, and their arrays are then pairs of reals.
    - `rewritten(call)` may give an equal node that compiles better, for a call on complex numbers.
    - `pullback(call, cotangent)` gives a cotangent, or None, for each operand. It must be linear in
      `cotangent`, because forward mode transposes it.
    - `in_lanes(call, operands, batched)` may give a better form under `vmap` than one call for each lane.
      An operand that is `batched` has a first axis of lanes, and so must the result.
    - `checked(call, derivative)` makes the result's tangent or cotangent raise where there is none.
    """

    name: str
    ranks: tuple[int, ...]
    numpy: Callable[..., Array]
    result: Callable[..., Core]
    in_c: Callable[..., InC | None] | None = None
    pullback: Callable[[Call, Node], Sequence[Node | None]] | None = None
    in_lanes: Callable[[Call, Sequence[Node], Sequence[bool]], Node | None] | None = None
    any_length: bool = False  # `in_c` puts run-time sizes among its numbers as they are
    exact: bool = False  # the C gives NumPy's very bits
    checked: Callable[[Call, Node], Node] = lambda call, derivative: derivative
    as_routine: Callable[..., Routine | None] | None = None
    rewritten: Callable[[Call], Node | None] = lambda call: None
    # The dtype codes of the operands and result, once the complex ones have become pairs of reals.
    unsplit: str = ""

    def cores(self, operands: Sequence[Node]) -> list[Core]:
        pairs = zip(operands, self.ranks, strict=True)
        return [Core(x.shape[len(x.shape) - rank :], x.dtype) for x, rank in pairs]

    def __repr__(self) -> str:
        return self.name


class NumpyCall(NamedTuple):
    """An operation as a function of arrays. Its errors name the user's `line`."""

    op: ArrayOp
    options: Options
    line: str

    def __call__(self, *arrays: Array) -> Array:
        *dtypes, result = map(np.dtype, self.op.unsplit or "?")
        operands = list(arrays)
        for position, dtype in enumerate(dtypes):
            if dtype.kind == "c":
                operands[position] = np.ascontiguousarray(arrays[position]).view(dtype)[..., 0]
        try:
            found = self.op.numpy(*operands, **dict(self.options))
        except np.linalg.LinAlgError as error:
            raise type(error)(f"{error} ({self.line})" if self.line else error) from None
        return np.asarray(found, result)[..., None].view(real_dtype(result)) if result.kind == "c" else found


@dataclass(slots=True, eq=False, repr=False)
class Call(Node):
    """An operation on whole arrays, at each position along the leading axes that all operands share."""

    function: ArrayOp
    options: Options

    @property
    def op(self) -> str:
        return self.function.name

    @property
    def batch(self) -> Shape:
        shape = self.operands[0].shape
        return shape[: len(shape) - self.function.ranks[0]]

    @property
    def computed(self) -> NumpyCall:
        return NumpyCall(self.function, self.options, str(self.origin or ""))


ARRAY_OPS: dict[str, ArrayOp] = {}


def registered(op: ArrayOp) -> ArrayOp:
    """Enter a row in the table, where saved programs find it by name."""
    ARRAY_OPS[op.name] = op
    return op
