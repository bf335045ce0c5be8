"""Turning what users pass into NumPy arrays that kernels can read."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.errors import UnsupportedError, user_line
from lazytensor.graph.dtypes import Array, DType, supported

MAX_AXES = 64
_MAX_OVERLAP_WORK = 10_000
HOW_TO_CONVERT = "as with .to_numpy(), np.asarray(x), or a quantity's .to_value(unit) or .m_as(unit)"

_OFFERS = ("__array__", "__dlpack__", "__array_interface__")
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_ARITHMETIC = (*[f"__{side}{name}__" for name in _BINARY for side in ("", "r", "i")], "__neg__", "__abs__")
_HOOKS = ("__array_ufunc__", "__array_function__", "__array_wrap__", "__getitem__", "__lt__", "__eq__")


def is_array_like(value: Any) -> bool:
    kind = type(value)
    return kind is not np.str_ and any(hasattr(kind, name) for name in _OFFERS)


def _has_own_arithmetic(kind: type) -> bool:
    """Whether this is a class of array whose operations may mean something else than on its plain numbers."""
    if issubclass(kind, np.ndarray):
        names = {*_ARITHMETIC, *_HOOKS, *[name for name in dir(np.ndarray) if name[0] != "_"]}
        added = [base for base in kind.__mro__[: kind.__mro__.index(np.ndarray)] if base is not np.memmap]
        return any(not names.isdisjoint(vars(base)) for base in added)
    # DLPack is how an array says that it is nothing but numbers in memory.
    if issubclass(kind, np.generic) or hasattr(kind, "__dlpack__"):
        return False
    own = (name for base in kind.__mro__ if base.__module__ != "builtins" for name in vars(base))
    hooks = (*_ARITHMETIC, "__array_ufunc__", "__array_function__")
    return any(hasattr(kind, name) for name in _OFFERS) and not set(own).isdisjoint(hooks)


has_own_arithmetic: Callable[[type], bool] = functools.lru_cache(maxsize=256)(_has_own_arithmetic)


def class_with_arithmetic(value: Any, depth: int = 0) -> type | None:
    """The class of `value`, or of an item of nested lists, that `has_own_arithmetic`."""
    if depth > MAX_AXES:
        raise ValueError(f"lists are nested more than {MAX_AXES} deep, or a list contains itself")
    if not isinstance(value, list | tuple):
        if hasattr(type(value), "__dask_graph__"):  # a Dask collection means what its chunks mean
            value = getattr(value, "_meta", value)
        return value.__class__ if has_own_arithmetic(value.__class__) else None
    if set(map(type, value)) <= {float, int, bool, complex}:
        return None
    return next(filter(None, (class_with_arithmetic(item, depth + 1) for item in value)), None)


def _is_masked(value: Any) -> bool:
    # Testing the name first spares importing numpy.ma.
    return isinstance(value, np.ndarray) and hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray)


def plain_numbers(value: Any, depth: int = 0) -> Any:
    """`value` without its labels or units, for a conversion that the user has asked for."""
    if _is_masked(value) or not class_with_arithmetic(value, depth):
        return value
    if isinstance(value, list | tuple):
        return [plain_numbers(item, depth + 1) for item in value]
    return np.asarray(value)


def refuse_own_arithmetic(value: Any) -> None:
    if kind := class_with_arithmetic(value):
        raise UnsupportedError(
            f"{user_line()}: this {kind.__name__} has arithmetic of its own, which would be lost "
            f"beside traced or lazy values. Take its plain numbers first, {HOW_TO_CONVERT}"
        )


def to_array(value: Any, dtype: DType | None = None, copy: bool | None = None) -> Array:
    """`np.asarray`, but it also takes DLPack objects and refuses what would lose its meaning."""
    if type(value) is not np.ndarray:
        if _is_masked(value):
            raise UnsupportedError(
                f"{user_line()}: masked arrays are not supported, because the mask would be lost: "
                "pass x.filled(value), or x.data and x.mask as two arrays"
            )
        refuse_own_arithmetic(value)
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
        raise UnsupportedError(
            f"{user_line()}: cannot make an array of numbers from this {type(value).__name__}"
        )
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


def shares_memory(a: Array, b: Array) -> bool:
    """Whether two arrays have an element in common, or are laid out too oddly to tell."""
    try:
        return bool(np.shares_memory(a, b, _MAX_OVERLAP_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
