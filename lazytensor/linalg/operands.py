"""What goes into a linear algebra operation and what comes out: checks, dtypes and packed results."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.array_ops import Core, Option
from lazytensor.graph.dtypes import FLOAT64, Array, DType, is_inexact
from lazytensor.graph.shapes import Shape, has_run_time_size, known, may_agree
from lazytensor.graph.terms import Term
from lazytensor.linalg.formulas import joined
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.evaluation import peek
from lazytensor.tensor.scopes import current
from lazytensor.tensor.tensor import Tensor, is_known, node_of


def floats(*arrays: Any) -> list[Term]:
    """Array-likes in the dtype of NumPy's result: the widest, where integers count as float64."""
    values = [Term(node_of(tensor(x))) for x in arrays]
    dtype = np.result_type(*[x.dtype if is_inexact(x.dtype) else FLOAT64 for x in values])
    return [x.cast(dtype) for x in values]


def check_matrices(shape: Shape, *, square: bool = False) -> None:
    if len(shape) < 2:
        raise LinAlgError(f"{user_line()}: the array must be at least two-dimensional, but has shape {shape}")
    if square and not may_agree(shape[-1], shape[-2]):
        raise LinAlgError(f"{user_line()}: the last 2 dimensions of the array must be square, not {shape}")


def matrices(a: Any, *, square: bool = False) -> Term:
    [x] = floats(a)
    check_matrices(x.shape, square=square)
    return Term(build.with_sizes(x.node, (*x.shape[:-1], x.shape[-2]))) if square else x


def check_operand(core: Core, *, square: bool = False) -> None:
    """It must be a floating-point matrix, whose sides may depend on data but have no names."""
    check_matrices(core.shape, square=square)
    if not is_inexact(core.dtype):
        raise TypeError(f"{user_line()}: the matrix must be of a floating-point dtype, not {core.dtype}")
    if not has_run_time_size(core.shape) or (square and core.shape[0] != core.shape[1]):
        known(core.shape)


def sides(core: Core, *, square: bool = False) -> tuple[int, int]:
    """The rows and columns of such an operand, which must be fixed."""
    check_operand(core, square=square)
    rows, columns = known(core.shape)
    return rows, columns


def check_dtype(core: Core, dtype: DType) -> None:
    if core.dtype != dtype:
        raise TypeError(f"{user_line()}: the operand must be {dtype}, not {core.dtype}")


def check_option(name: str, value: Any, *allowed: Option) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in allowed):
        raise ValueError(f"{user_line()}: {name} must be one of {allowed}, not {value!r}")


def quietly(function: Callable[..., Any]) -> Callable[..., Array]:
    """`function` without floating-point warnings, and giving an array even for one number."""

    def run(*arrays: Array, **options: Option) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(function(*arrays, **options))

    return run


def packed_core(shapes: Sequence[tuple[int, ...]], dtype: DType) -> Core:
    return Core((sum(map(math.prod, shapes)),), dtype)


def packed_arrays(parts: Sequence[Any], matrix: Array) -> Array:
    """The results for each matrix of a stack, end to end in one row."""
    batch = matrix.shape[:-2]
    rows = [np.reshape(part, (*batch, math.prod(np.shape(part)[len(batch) :]))) for part in parts]
    return np.concatenate(rows, axis=-1)


def unpacked(row: Term, shapes: Sequence[tuple[int, ...]]) -> list[Term]:
    starts = list(accumulate(map(math.prod, shapes), initial=0))
    return [row[starts[i] : starts[i + 1]].reshaped(1, *shape) for i, shape in enumerate(shapes)]


def interleaved(*vectors: Term) -> Term:
    """Element `i` of each, then element `i + 1` of each."""
    return joined([x.column for x in vectors], -1).reshaped(2, len(vectors) * int(vectors[0].shape[-1]))


def value_now(x: Term) -> Array | None:
    """The value of a lazy array, for results whose type depends on it. None while tracing."""
    held = Tensor(x.node)
    return peek(held) if not current.scope.is_traced and is_known(held) else None
