"""Turning what users pass into NumPy arrays that kernels can read."""

from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph.dtypes import Array, DType, supported

MAX_AXES = 64


def is_array_like(value: Any) -> bool:
    kind = type(value)
    return kind is not np.str_ and any(
        hasattr(kind, name) for name in ("__array__", "__dlpack__", "__array_interface__")
    )


def to_array(value: Any, dtype: DType | None = None, copy: bool | None = None) -> Array:
    """`np.asarray`, but it also takes DLPack objects and refuses what would lose a mask."""
    if type(value) is not np.ndarray:
        # Testing the name first spares importing numpy.ma.
        if isinstance(value, np.ndarray) and hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
            raise TypeError(
                f"{user_line()}: masked arrays are not supported, because the mask would be lost: "
                "pass x.filled(value), or x.data and x.mask as two arrays"
            )
        # Some libraries' __array__ cannot promise to share memory, which DLPack does.
        if (
            hasattr(value, "__dlpack__")
            and not isinstance(value, np.ndarray)
            and (copy is False or not hasattr(value, "__array__"))
        ):
            value = np.from_dlpack(value)
    if dtype is None:
        array = np.asarray(value, copy=copy)
    else:
        with np.errstate(all="ignore"):
            array = np.asarray(value, dtype, copy=copy)
    if array.dtype.kind in "OSU" and not isinstance(value, np.ndarray):
        if isinstance(value, int):
            raise OverflowError(
                f"Python integer {value} is too large for int64 or uint64: pass it as a float"
            )
        raise TypeError(f"{user_line()}: cannot make an array of numbers from this {type(value).__name__}")
    supported(array.dtype)
    return array


def readable(array: Array) -> Array:
    """The array itself if it is aligned and in native byte order, and otherwise a copy that is."""
    return array if array.flags.aligned and array.dtype.isnative else fresh(array)


def fresh(array: Array) -> Array:
    """A writable, C-ordered copy in native byte order."""
    return np.array(array, supported(array.dtype), order="C")


def as_result(array: Array) -> Any:
    """A result as NumPy would give it: a scalar in place of a 0-d array."""
    return array if array.ndim else array[()]


def check_device(device: Any) -> None:
    if device not in (None, "cpu"):
        raise ValueError(f"{user_line()}: unsupported device {device!r}: the only device is 'cpu'")
