"""What runs on a worker: a program that travels as a graph, and is built there once."""

import hashlib
import multiprocessing
import pickle
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import dask.config
import numpy as np
from dask.system import CPU_COUNT

from lazytensor import backends, settings
from lazytensor.backends import Executable
from lazytensor.backends.plan_cache import MAX_CACHED_NODES
from lazytensor.bounded_cache import BoundedCache
from lazytensor.dask.axes import per_row
from lazytensor.errors import LazyTensorError
from lazytensor.graph.dtypes import Array, DType
from lazytensor.graph.graph import Graph
from lazytensor.graph.named_sizes import bound
from lazytensor.graph.shapes import NamedSize, Shape
from lazytensor.serialize.blueprint import nodes_within, size_names
from lazytensor.serialize.reader import unpacked
from lazytensor.serialize.writer import packed
from lazytensor.tensor.arrays import readable, to_array

_built: BoundedCache[Executable] = BoundedCache(256, MAX_CACHED_NODES)
_building = threading.Lock()


class WorkerProgram:
    """A graph whose last inputs come from `slots`."""

    def __init__(self, graph: Graph, slots: Sequence[int]) -> None:
        self.slots, self._size_names = tuple(slots), size_names(nodes_within(graph))
        self.inputs = [(node.name, node.shape, node.dtype) for node in graph.inputs]
        self.outputs = [(node.shape, node.dtype) for node in graph.outputs]
        self._payload: bytes = cloudpickle.dumps(packed(graph))
        self.token = hashlib.sha256(self._payload).hexdigest()

    def run(self, state: Mapping[int, Any], first: Sequence[Any] = (), rows: int = 0) -> Sequence[Array]:
        """The outputs for a chunk of so many `rows`."""
        given = zip([*first, *[state[slot] for slot in self.slots]], self.inputs, strict=True)
        arrays = [_checked(x, name, self.shape(shape, rows), dtype) for x, (name, shape, dtype) in given]
        executable = self.executable(rows, tuple([array.strides for array in arrays]))
        with settings.sharing_threads(_tasks_at_once()):
            return executable.run(*arrays)

    def shape(self, shape: Shape, rows: int) -> tuple[int, ...]:
        return tuple([rows * per_row(x.name) if isinstance(x, NamedSize) else int(x) for x in shape])

    def executable(self, rows: int, strides: tuple[tuple[int, ...], ...] | None) -> Executable:
        key = (self.token, rows, strides, settings.backend())
        if found := _built.get(key):
            return found
        with _building:  # a worker's threads all meet a new program at the same moment
            if found := _built.get(key):
                return found
            sizes = {name: rows * per_row(name) for name in self._size_names}
            graph = bound(unpacked(*pickle.loads(self._payload)), sizes)
            executable = backends.prepare(graph, strides)
            _ = executable.loaded
            return _built.put(key, executable, len(graph.nodes))


def _checked(value: Any, name: str | None, shape: tuple[int, ...], dtype: DType) -> Array:
    """Kernels trust what they are given, and Dask does not check that a chunk is as its array says."""
    array = readable(to_array(value))
    if (array.shape, array.dtype) != (shape, dtype):
        raise LazyTensorError(
            f"a chunk of {name!r} is {array.dtype}{list(array.shape)}, but its Dask array says "
            f"{dtype}{list(shape)}. Correct the dtype= or chunks= with which that array was made"
        )
    return array


def _tasks_at_once() -> int:
    """How many tasks may be running on the cores that this process counts as its own."""
    if distributed := sys.modules.get("distributed"):
        try:
            return int(distributed.get_worker().state.nthreads)
        except ValueError:  # this is no worker's thread
            pass
    if threading.current_thread() is threading.main_thread() and not multiprocessing.parent_process():
        return 1
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def run_chunk(
    program: WorkerProgram, state: Mapping[int, Any], span: tuple[slice], *blocks: Any
) -> Sequence[Array]:
    """The program's outputs for the rows in `span`."""
    start, rows = span[0].start, span[0].stop - span[0].start
    if not rows:  # only the row-wise outputs will be read
        return tuple([np.zeros(program.shape(shape, 0), dtype) for shape, dtype in program.outputs])
    return tuple(program.run(state, [np.array(start, np.int64), *blocks], rows))


def row_wise(outputs: Any, place: int) -> Array:
    """One of a chunk's outputs, which Dask nests in a list for each of their further axes."""
    while isinstance(outputs, list):
        [outputs] = outputs
    result: Array = outputs[place]
    return result


def stored(state: Mapping[int, Any], slots: Sequence[int], values: Sequence[Any]) -> dict[int, Any]:
    return {**state, **dict(zip(slots, values, strict=False))}


def settled(state: Mapping[int, Any], slots: Sequence[int], program: WorkerProgram) -> dict[int, Any]:
    return stored(state, slots, program.run(state))
