"""The element types that graphs carry."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lazytensor.errors import user_line

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]

BOOL: DType = np.dtype(np.bool)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

SUPPORTED: tuple[DType, ...] = (
    BOOL,
    *(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)),
    FLOAT32,
    FLOAT64,
)
_CANONICAL = {(dtype.kind, dtype.itemsize): dtype for dtype in SUPPORTED}


def supported(dtype: DTypeLike) -> DType:
    """The native form of `dtype`, or a TypeError that names the cast to make."""
    given = np.dtype(dtype)
    found = _CANONICAL.get((given.kind, given.itemsize))
    if found is not None:
        return found
    if given.kind == "c":
        fix = "pass the real and imaginary parts as float64 arrays (x.real, x.imag)"
    else:
        nearest = "float32" if given == np.float16 else "int64" if given.kind in "mM" else "float64"
        fix = f"cast it first, as in x.astype(np.{nearest})"
    raise TypeError(f"{user_line()}: lazytensor does not support dtype {given}: {fix}")
