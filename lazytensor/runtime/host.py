"""Calls from a kernel back into Python: host steps, and the handlers of signals such as Ctrl-C."""

import ctypes
import functools
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from lazytensor.errors import InternalError
from lazytensor.runtime.library import ffi
from lazytensor.runtime.plan import HostCall, Strided, cut_shape

# The fields of `python`, in python.c.j2.
_API = (
    "PyGILState_Ensure",
    "PyGILState_Release",
    "PyErr_CheckSignals",
    "PyObject_CallFunction",
    "Py_DecRef",
    "PyErr_Fetch",
)
_restore = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(("PyErr_Restore", ctypes.pythonapi))


def bind(table: Any) -> None:
    """Give the runtime Python's own functions."""
    for slot, name in enumerate(_API):
        ffi.cast("uintptr_t *", table)[slot] = ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value


def step(call: HostCall) -> Callable[[int], None]:
    """The function that a kernel calls, with the address of its arrays' addresses."""

    def run(table: int) -> None:
        addresses = ffi.cast("uintptr_t *", table)
        count = len(call.arrays) - 1 - call.lengths
        lengths = [ffi.cast("int64_t *", addresses[count + n])[0] for n in range(call.lengths)]
        *operands, result = [
            _array_at(addresses[n], call.arrays[n], lengths) for n in (*range(count), len(call.arrays) - 1)
        ]
        for operand in operands:
            operand.flags.writeable = False
        with np.errstate(all="ignore"):
            result[...] = call.function(*operands)

    return run


def raise_fetched(address: int) -> NoReturn:
    """Raise the `python_error` that the runtime has left at this address."""
    try:
        _restore(*ffi.cast("uintptr_t *", address)[0:3])
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # they hold views of memory that will be reused
        raise
    raise InternalError("a run stopped for an error that Python did not raise")


def _array_at(address: int, array: Strided, lengths: list[int]) -> NDArray[Any]:
    if array.cuts:
        array = array._replace(shape=cut_shape(array.shape, array.cuts, lengths))
    if 0 in array.shape:
        return np.empty(array.shape, array.dtype)
    strides, low, high = _span(array.shape, array.strides, array.dtype.itemsize)
    memory = ffi.buffer(ffi.cast("char *", address + low), high - low)
    return np.ndarray(array.shape, array.dtype, memory, -low, strides)


@functools.lru_cache(maxsize=256)
def _span(shape: tuple[int, ...], strides: tuple[int, ...], size: int) -> tuple[tuple[int, ...], int, int]:
    """The strides in bytes, and the bytes from the first element to where the array starts and ends."""
    reaches = [(extent - 1) * stride * size for extent, stride in zip(shape, strides, strict=True)]
    low, high = sum([min(x, 0) for x in reaches]), sum([max(x, 0) for x in reaches]) + size
    return tuple([stride * size for stride in strides]), low, high
