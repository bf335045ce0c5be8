import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lazytensor.runtime import memory
from lazytensor.runtime.memory import fresh_array


@pytest.mark.parametrize("shape", [(), (0, 5), (7,), (300, 300), (1 << 20, 3)])
def test_it_is_an_ordinary_array(shape):
    array = fresh_array(shape, np.float32)
    array[...] = 3
    array.flags.writeable = False
    array.flags.writeable = True
    assert type(array) is np.ndarray
    assert array.flags.c_contiguous
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(array)), np.full(shape, 3, np.float32), strict=True
    )


def test_large_arrays_are_aligned_and_staggered():
    memory.trim(0)
    arrays = [fresh_array((1 << 18,), np.uint8) for _ in range(8)]
    assert {array.ctypes.data % 64 for array in arrays} == {0}
    assert len({array.ctypes.data % 4096 for array in arrays}) == 8


@pytest.mark.parametrize("view", [lambda a: a[5:][::2].T, memoryview, np.from_dlpack, lambda a: a.base])
def test_memory_is_reused_only_when_every_view_is_dead(view):
    array = fresh_array((50_000,), np.float64)
    address, survivor = array.ctypes.data, view(array)
    del array
    other = fresh_array((50_000,), np.float64)
    assert other.ctypes.data != address
    del survivor
    assert fresh_array((99_000,), np.int32).ctypes.data == address


def test_idle_memory_is_bounded_and_the_newest_stays(monkeypatch):
    monkeypatch.setattr(memory, "IDLE_BYTES", 4 << 20)
    memory.trim(0)
    for size in range(1 << 17, 1 << 21, 10_000):
        address = fresh_array((size,), np.uint8).ctypes.data
        assert sum(block.size for blocks in memory._idle.values() for block in blocks) <= 4 << 20
        assert fresh_array((size,), np.uint8).ctypes.data == address


def test_threads_never_get_the_same_memory(monkeypatch):
    monkeypatch.setattr(memory, "IDLE_BYTES", 1 << 19)
    monkeypatch.setattr(memory, "_LARGEST_KEPT", 1 << 19)

    def keeps_its_value(value):
        array = fresh_array((20_000,), np.float64)
        array[:] = value
        return array.min() == array.max() == value

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(keeps_its_value, range(2000)))


@pytest.mark.parametrize("shape", [(2**55,), (2**40, 2**40), (np.int64(2**62), np.int64(4))])
def test_an_impossible_size_is_a_memory_error(shape):
    with pytest.raises(MemoryError, match="float64 array of shape"):
        fresh_array(shape, np.float64)


def test_one_block_larger_than_the_allowance_stays_until_another_is_released(monkeypatch):
    monkeypatch.setattr(memory, "IDLE_BYTES", 1 << 20)
    memory.trim(0)
    address = memory.fresh_array((4 << 20,), np.uint8).ctypes.data
    again = memory.fresh_array((4 << 20,), np.uint8)
    again[:] = 7
    assert again.ctypes.data == address and again.sum() == 7 << 22
    del again
    memory.fresh_array((1 << 18,), np.uint8)
    assert [block.size for blocks in memory._idle.values() for block in blocks] == [1 << 18]
