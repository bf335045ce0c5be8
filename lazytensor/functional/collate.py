"""Stacking like-nested samples into a batch of NumPy arrays."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lazytensor import settings, system, tree
from lazytensor.graph.dtypes import Array, DType
from lazytensor.runtime.memory import fresh_array

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

# Memory limits a copy long before this many threads do.
_MAX_THREADS = 16
_MIN_BYTES_PER_THREAD = 1 << 20
# Threads that copy smaller samples spend their time passing the GIL around.
_MIN_SAMPLE_BYTES = 1 << 14


def collate(samples: Iterable[Any], out: Any = None) -> Any:
    """Stack like-nested samples leaf by leaf: arrays and numbers into NumPy arrays, strings into lists.

    `out` is nested as the result is, and is filled and returned. Its arrays may be memory-mapped.
    Nothing is written to it unless the whole batch fits.
    """
    if isinstance(samples, Mapping | str | bytes):
        raise TypeError(f"collate takes a list of samples, not one {type(samples).__name__}: pass [sample]")
    samples = list(samples)
    if not samples:
        raise ValueError("cannot collate an empty batch: there must be at least one sample")
    structure = tree.structure(samples[0])
    rows = [structure.flatten_up_to(sample, f"sample {number}") for number, sample in enumerate(samples)]
    targets = [None] * structure.num_leaves if out is None else structure.flatten_up_to(out, "out")
    leaves = [
        _Column(path, column, target)
        for path, column, target in zip(structure.paths(), zip(*rows, strict=True), targets, strict=True)
    ]
    batches = [leaf.stacked() for leaf in leaves]
    filled = out is not None and all(target is not None for target in targets)
    return out if filled else structure.unflatten(batches)


class _Column:
    """What every sample holds at one place, checked against the first and against the target."""

    def __init__(self, path: str, values: Sequence[Any], target: Any) -> None:
        self.path, self.values, self.target = path, values, target
        self.is_text = isinstance(values[0], str | bytes)
        if self.is_text:
            self._check_text()
            return
        self.values = [
            value if type(value) is np.ndarray else self._array(number, value)
            for number, value in enumerate(values)
        ]
        first, dtype = self.values[0].shape, self.values[0].dtype
        for number, array in enumerate(self.values):
            if array.shape != first:
                raise ValueError(
                    f"{self._name(number)} has shape {array.shape}, but {self._name(0)} has {first}"
                )
            if array.dtype is not dtype and _family(array.dtype) != _family(dtype):
                raise TypeError(
                    f"{self._name(number)} has dtype {array.dtype}, but {self._name(0)} has {dtype}"
                )
        self.shape = (len(values), *first)
        self.dtype: DType = np.result_type(*{array.dtype for array in self.values})
        if target is not None:
            self._check_target(values)

    def _name(self, number: int) -> str:
        return f"leaf {self.path} of sample {number}" if self.path else f"sample {number}"

    def _array(self, number: int, value: Any) -> Array:
        if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
            raise TypeError(
                f"{self._name(number)} is a masked array, whose mask would be lost: use x.filled(v)"
            )
        if not isinstance(value, tuple | list):
            by_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
            array = np.from_dlpack(value) if by_dlpack else np.asarray(value)
            if array.dtype.kind not in "OSU" or isinstance(value, np.ndarray):
                return array
            if isinstance(value, int):
                raise OverflowError(f"{self._name(number)} is too large for 64 bits: pass it as a float")
        raise TypeError(
            f"{self._name(number)} is a {type(value).__name__}, where an array or a number is needed"
        )

    def _check_text(self) -> None:
        for number, value in enumerate(self.values):
            if not isinstance(value, str | bytes):
                raise TypeError(
                    f"{self._name(number)} is a {type(value).__name__}, but {self._name(0)} is a string"
                )
        if not isinstance(self.target, list | None):
            raise TypeError(f"out{self.path} must be a list or None, because that leaf holds strings")

    def _check_target(self, given: Sequence[Any]) -> None:
        target, name = self.target, f"out{self.path}"
        if not isinstance(target, np.ndarray):
            raise TypeError(f"{name} must be a NumPy array, not a {type(target).__name__}")
        if target.shape != self.shape:
            raise ValueError(f"{name} has shape {target.shape}, but the batch has shape {self.shape}")
        if not target.flags.writeable:
            raise ValueError(f"{name} is read-only")
        if target.dtype.kind in "iu" and all(type(x) in (bool, int) for x in given):
            # Python integers have no dtype of their own: they fit if their values do.
            self.values = list(np.array(given, target.dtype))
        elif not np.can_cast(self.dtype, target.dtype, "same_kind"):
            raise TypeError(f"{name} has dtype {target.dtype}, which cannot hold the samples' {self.dtype}")
        self.values = [x.copy() if np.may_share_memory(x, target) else x for x in self.values]

    def stacked(self) -> Any:
        if self.is_text:
            texts = [] if self.target is None else self.target
            texts[:] = self.values
            return texts
        batch = fresh_array(self.shape, self.dtype) if self.target is None else self.target
        _fill(np.asarray(batch), self.values)
        return batch


def _family(dtype: DType) -> str:
    """Only numbers promote: NumPy would make text of those that meet text."""
    return "number" if dtype.kind in "biufc" else dtype.kind


def _fill(batch: Array, arrays: Sequence[Array]) -> None:
    def copy(start: int, stop: int) -> None:
        for position in range(start, stop):
            batch[position, ...] = arrays[position]

    threads = min(batch.nbytes // _MIN_BYTES_PER_THREAD, len(arrays), _MAX_THREADS)
    threads = (
        min(threads, settings.num_threads()) if threads > 1 and arrays[0].nbytes >= _MIN_SAMPLE_BYTES else 1
    )
    own, *others = itertools.pairwise(len(arrays) * part // threads for part in range(threads + 1))
    pending = []
    for span in others:
        try:
            pending.append(_pool().submit(copy, *span))
        except RuntimeError:  # the interpreter is exiting, or can start no more threads
            copy(*span)
    copy(*own)
    for future in pending:
        future.result()


@functools.lru_cache(maxsize=1)
def _pool() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="lazytensor-collate")


# A child has none of its parent's threads.
system.at_fork(after_in_child=_pool.cache_clear)
