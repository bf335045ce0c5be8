"""The element types that graphs carry."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lazytensor.errors import UnsupportedError, user_line

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]

BOOL: DType = np.dtype(np.bool)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)

REAL: tuple[DType, ...] = (
    BOOL,
    *(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)),
    FLOAT32,
    FLOAT64,
)
SUPPORTED: tuple[DType, ...] = (*REAL, COMPLEX64, COMPLEX128)
_CANONICAL = {(dtype.kind, dtype.itemsize): dtype for dtype in SUPPORTED}
_NEAREST = {"m": "int64", "M": "int64", "c": "complex128"}


def supported(dtype: DTypeLike) -> DType:
    """The native form of `dtype`, or a TypeError that names the cast to make."""
    given = np.dtype(dtype)
    found = _CANONICAL.get((given.kind, given.itemsize))
    if found is not None:
        return found
    nearest = "float32" if given == np.float16 else _NEAREST.get(given.kind, "float64")
    raise UnsupportedError(
        f"{user_line()}: lazytensor does not support dtype {given}: "
        f"cast it first, as in x.astype(np.{nearest})"
    )


def is_inexact(dtype: DType) -> bool:
    """Whether it is real or complex floating point, and so has derivatives."""
    return dtype.kind in "fc"


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex number's parts. Any other stays as it is."""
    return dtype if dtype.kind != "c" else FLOAT32 if dtype == COMPLEX64 else FLOAT64


def complex_dtype(dtype: DType) -> DType:
    """The least complex dtype that holds this one's values."""
    return np.promote_types(dtype, COMPLEX64)
