"""Large blocks of memory, kept between calls so that their pages need not be faulted in again.

A block comes back from a finaliser, which may run in the middle of any line here, so the pool takes no
lock. Each change to it is one atomic operation on a list, and whoever removes a block owns it.
"""

import contextlib
import itertools
import math
import mmap
import sys
import time
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lazytensor import system
from lazytensor.runtime.library import ffi

POOLED_BYTES = 128 << 10  # smaller results come from NumPy
IDLE_BYTES = 512 << 20
LARGEST_BYTES = 1 << 62

_LARGEST_KEPT = system.physical_bytes() // 8
_SMALLEST_BLOCK = 64 << 10
_HUGE_PAGE = 2 << 20
_LARGEST_DENSE = 64 << 20
_SPARSE_BLOCKS = 4
_BRIEF_SECONDS = 0.1
# Arrays that start at one offset in their pages compete for the same few lines of each cache.
_STAGGERS = itertools.cycle([turn * (4096 + 17 * 64) for turn in range(1, 16)])
_CHAR_POINTER = ffi.typeof("char *")


_idle: dict[int, list["Block"]] = {}
_idle_bytes = 0  # an interruption can leave this too high, until the next trim
_clock = itertools.count()


class Block:
    """`size` bytes at `address`, which is 64-byte aligned. They are private to this process after a fork."""

    __slots__ = ("_mapping", "address", "pointer", "released_at", "size")
    _is_exiting = staticmethod(sys.is_finalizing)  # an array can outlive this module's globals

    def __init__(self, size: int) -> None:
        alignment = _HUGE_PAGE if size >= _HUGE_PAGE else 1
        stagger = next(_STAGGERS)
        mapping = system.private_memory(size + stagger + alignment - 1)
        if alignment == _HUGE_PAGE:
            system.advise(mapping, "MADV_HUGEPAGE")
        self._mapping = mapping
        start = int(ffi.cast("uintptr_t", ffi.from_buffer(mapping)))
        self.address: int = start + -start % alignment + stagger
        self.pointer = ffi.cast(_CHAR_POINTER, self.address)
        self.size = size
        self.released_at = 0

    def release(self, _pointer: object = None) -> None:
        """Give the block back to the pool. Nothing may use it afterwards."""
        global _idle_bytes
        if self._is_exiting() or self.size > max(IDLE_BYTES, _LARGEST_KEPT):
            return
        if self.size > IDLE_BYTES:  # the system may take these pages back if it runs short
            system.advise(self._mapping, "MADV_FREE")
        self.released_at = next(_clock)
        _idle_bytes += self.size
        _idle.setdefault(self.size, []).append(self)
        # A block larger than the whole allowance stays only until the next is released.
        excess = self.size if self.size > IDLE_BYTES * 7 // 8 else 0
        if _idle_bytes > IDLE_BYTES + excess:
            trim(IDLE_BYTES * 7 // 8 + excess)


def take(size: int) -> Block:
    """A dirty block of at least `size` bytes, to be released or simply dropped."""
    global _idle_bytes
    if size <= _SMALLEST_BLOCK:
        rounded = _SMALLEST_BLOCK
    else:  # four sizes to each doubling, so that similar requests share blocks
        step = 1 << (size.bit_length() - 3)
        rounded = size + -size % step
    try:
        block = _idle[rounded].pop()
    except LookupError:
        return _new_block(size, rounded)
    _idle_bytes -= rounded
    return block


class SparseBlock(Block):
    """Addresses for arrays that may grow. Only the pages that are touched take memory."""

    __slots__ = ("taken_at",)

    def __init__(self, size: int) -> None:
        self._mapping = system.private_memory(size, is_sparse=True)
        self.address = int(ffi.cast("uintptr_t", ffi.from_buffer(self._mapping)))
        self.pointer, self.size = ffi.cast(_CHAR_POINTER, self.address), size
        self.taken_at = 0.0

    def release(self, _pointer: object = None) -> None:
        # A brief call cannot have touched much, and would notice the time that this takes.
        if time.monotonic() - self.taken_at > _BRIEF_SECONDS:
            if not hasattr(mmap, "MADV_FREE"):
                return
            system.advise(self._mapping, "MADV_FREE")
        _sparse.append(self)
        del _sparse[:-_SPARSE_BLOCKS]


_sparse: list[SparseBlock] = []


def take_sparse(size: int) -> Block:
    """As `take`, for one who may touch little of it."""
    if size <= _LARGEST_DENSE:
        return take(size)
    for block in sorted(_sparse, key=lambda block: block.size):
        with contextlib.suppress(ValueError):  # another thread has just taken it
            if block.size >= size:
                _sparse.remove(block)
                break
    else:
        try:
            block = SparseBlock(size)
        except (OSError, OverflowError):
            raise MemoryError(f"cannot reserve {size:,} bytes of addresses") from None
    block.taken_at = time.monotonic()
    return block


def _new_block(size: int, rounded: int) -> Block:
    if size <= LARGEST_BYTES:
        with contextlib.suppress(OSError):
            return Block(rounded)
        trim(0)
        with contextlib.suppress(OSError):
            return Block(size)
    raise MemoryError(f"cannot allocate {size:,} bytes")


def trim(limit: int) -> None:
    """Unmap idle blocks, the longest idle first, until at most `limit` bytes are left."""
    global _idle_bytes
    idle = [block for blocks in list(_idle.values()) for block in blocks.copy()]
    _idle_bytes = sum(block.size for block in idle)
    for block in sorted(idle, key=lambda block: block.released_at):
        if _idle_bytes <= limit:
            break
        with contextlib.suppress(ValueError):  # another thread has just taken it
            _idle[block.size].remove(block)
            _idle_bytes -= block.size


def fresh_array(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.empty`. A large array is 64-byte aligned, and is reused once it and all its views are dead."""
    dtype = np.dtype(dtype)
    size = math.prod(map(int, shape)) * dtype.itemsize
    if size < POOLED_BYTES or dtype.hasobject:
        return np.empty(shape, dtype)
    return pooled_array(shape, dtype, size)


def pooled_array(shape: tuple[int, ...], dtype: np.dtype[Any], size: int) -> NDArray[Any]:
    """`fresh_array` for a caller that knows the size in bytes."""
    try:
        block = take(size)
    except MemoryError:
        raise MemoryError(f"cannot allocate {size:,} bytes for a {dtype} array of shape {shape}") from None
    return np.ndarray(shape, dtype, ffi.buffer(ffi.gc(block.pointer, block.release), size))
