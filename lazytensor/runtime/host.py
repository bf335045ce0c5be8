"""Host steps: calls from a kernel back into Python, for what NumPy's LAPACK and FFT do best."""

import threading
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazytensor.runtime.library import ffi
from lazytensor.runtime.plan import HostCall, Strided

_failure = threading.local()  # a host step runs on the thread that made the call


def callback(call: HostCall) -> Any:
    """An `lt_host_step`, which lives as long as this object does."""

    def step(addresses: Any) -> int:
        *operands, result = [_array_at(addresses[n], array) for n, array in enumerate(call.arrays)]
        for operand in operands:
            operand.flags.writeable = False
        with np.errstate(all="ignore"):
            result[...] = call.function(*operands)
        return 0

    return ffi.callback("int(uintptr_t *)", step, error=1, onerror=_keep)


def raised() -> BaseException:
    """What the step raised, once it has said that it did."""
    error: BaseException = vars(_failure).pop("error")
    return error


def _keep(kind: type, error: BaseException, traceback: object) -> None:
    _failure.error = error.with_traceback(None)  # its frames hold views of memory that will be reused


def _array_at(address: int, array: Strided) -> NDArray[Any]:
    if 0 in array.shape:
        return np.empty(array.shape, array.dtype)
    interface = {
        "version": 3,
        "data": (address, False),
        "shape": array.shape,
        "strides": tuple([stride * array.dtype.itemsize for stride in array.strides]),
        "typestr": array.dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
