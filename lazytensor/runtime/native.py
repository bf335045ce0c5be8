"""The runtime's own C: the executor and the thread pool, loaded once in a process."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lazytensor import system
from lazytensor.errors import LazyTensorError
from lazytensor.runtime import host, store, templates
from lazytensor.runtime.library import Export, ffi
from lazytensor.runtime.plan import Source

MAX_THREADS = 256
SMALL_WORKSPACE_BYTES = 16 << 10
FINISHED, REJECTED, INTERRUPTED = 0, -2, -3

_PARTS = (
    "c/launch.h.j2",
    "c/runtime/objects.c.j2",
    "c/runtime/python.c.j2",
    "c/runtime/system.c.j2",
    "c/runtime/pool.c.j2",
    "c/runtime/executor.c.j2",
)


class Runtime(NamedTuple):
    """The functions of `lt_runtime`. Pointers are passed as integers, and a tuple of arrays as its `id`."""

    accepts: Callable[[int, int, int], int]
    run_plan: Callable[[int, int, int, int, int, int, int, int], int]
    run_small_plan: Callable[[int, int, int, int], int]
    data_of: Callable[[int, int], int]
    forget_workers: Callable[[], None]


_SIGNATURES = (
    "int (*)(intptr_t, intptr_t, intptr_t)",
    "int64_t (*)(intptr_t, intptr_t, intptr_t, intptr_t, int64_t, int64_t, intptr_t, intptr_t)",
    "int (*)(intptr_t, intptr_t, intptr_t, intptr_t)",
    "intptr_t (*)(intptr_t, int64_t)",
    "void (*)(void)",
)


class Guard:
    """The exact type, dtype, shape and strides of some arrays, in the form that C compares arguments with.

    With None for examples, it lets any plain arrays through.
    """

    def __init__(self, examples: Sequence[NDArray[Any]] | None) -> None:
        self.address = 0
        if examples is None:
            return
        words = [len(examples)]
        for example in examples:
            words += (id(type(example)), id(example.dtype), example.ndim)
            for axis in zip(example.shape, example.strides, strict=True):
                words += axis
        self._words = np.array(words, np.int64)
        self._referred_to = [(type(example), example.dtype) for example in examples]
        self.address = self._words.ctypes.data


@functools.cache
def source() -> Source:
    """The runtime's C, for this interpreter's object layout."""
    values = {
        "object_bytes": object.__basicsize__,
        "tuple_bytes": tuple.__basicsize__,
        "max_threads": MAX_THREADS,
        "small_workspace_bytes": SMALL_WORKSPACE_BYTES,
    }
    text = "\n".join(templates.fill(part, **values) for part in _PARTS)
    return Source(store.digest(text.encode()), "lt_runtime", lambda: text)


def bind(export: Export) -> Runtime:
    """Make the loaded runtime callable, having checked that it reads arrays correctly."""
    table = ffi.cast("void **", export.address)
    runtime = Runtime(*(ffi.cast(signature, table[slot]) for slot, signature in enumerate(_SIGNATURES)))
    host.bind(table[len(_SIGNATURES)])
    _check_object_layout(runtime)
    system.at_fork(after_in_child=runtime.forget_workers)
    return runtime


def _check_object_layout(runtime: Runtime) -> None:
    sample = np.zeros((4, 6), np.float32)[1:, ::2]
    guard = Guard([sample])
    right, wrong = (sample,), (sample.view(sample.dtype.newbyteorder()),)
    if (
        runtime.data_of(id(right), 0) != sample.ctypes.data
        or not runtime.accepts(0, guard.address, id(right))
        or runtime.accepts(0, guard.address, id(wrong))
    ):
        raise LazyTensorError(
            f"lazytensor cannot read the arrays of NumPy {np.__version__} on this Python; "
            "upgrade lazytensor, or set LAZYTENSOR_BACKEND=numpy"
        )
