"""A call on Dask arrays: its arguments are sorted into chunked and whole, and the function is traced."""

# mypy: allow-untyped-calls

import math
from collections.abc import Callable, Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import is_dask_collection

from lazytensor import tree
from lazytensor.backends.plan_cache import MAX_CACHED_NODES
from lazytensor.bounded_cache import BoundedCache
from lazytensor.dask.cutting import refusal
from lazytensor.dask.passes import DataPasses
from lazytensor.dask.tasks import Tasks
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import supported
from lazytensor.graph.nodes import Node
from lazytensor.programs.computation import Computation
from lazytensor.programs.jit import Jitted
from lazytensor.programs.with_effects import without_effects
from lazytensor.tensor.arrays import fresh, has_own_arithmetic
from lazytensor.tensor.scopes import current
from lazytensor.tensor.tensor import Tensor, node_of


class DaskFunction:
    """A function that `lt.dask.jit` has been given, with its traces and their passes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._jitted = function, Jitted(function)
        self._passes: BoundedCache[DataPasses] = BoundedCache(128, MAX_CACHED_NODES)

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            return self._tasks(args, kwargs)
        except LazyTensorError:
            if current.scope.is_traced or not self._jitted._unroll_loops():
                raise
        return self._tasks(args, kwargs)  # each step can now take its own pass over the rows

    def _tasks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if current.scope.is_traced:
            if not any(map(is_dask_collection, tree.leaves((args, kwargs)))):
                return self._jitted(*args, **kwargs)
            raise LazyTensorError(
                f"{user_line()}: a Dask array cannot be used under another transform. Put lt.dask.jit "
                "outermost, as in lt.dask.jit(lt.grad(f)), and pass the array as an argument"
            )
        lazy: dict[Node, Any] = {}

        def traced(leaf: Any) -> Any:
            if not is_dask_collection(leaf):
                return leaf
            _check(leaf)
            node = build.placeholder(tuple(map(int, leaf.shape)), supported(leaf.dtype))
            lazy[node] = leaf
            return Tensor(node)

        call, computation, (inputs, _) = self._jitted._traced(*tree.map(traced, (args, kwargs)), fresh=True)
        computation.captured.refuse_epilogue("a graph of Dask tasks")
        if computation.written:
            name, *_ = computation.written.values()
            why = f"writes to the argument {name!r}. Write to a copy instead"
            raise refusal(computation.recorded.outputs[-len(computation.written)], why, "assignment")
        given = [
            (lazy[node_of(x)] if node_of(x) in lazy else x.numpy()) if isinstance(x, Tensor) else x
            for x in (*call.run_time_values(), *[x if isinstance(x, Tensor) else fresh(x) for x in inputs])
        ]
        arrays = {at: x for at, x in enumerate(given) if isinstance(x, da.Array)}
        chunks = _row_chunks(arrays, computation)
        total = sum(chunks)
        # An axis of one row cannot be told from one that is broadcast, and there is nothing to spread.
        chunked = {at: _rechunked(x, chunks) for at, x in arrays.items() if x.shape[:1] == (total,) > (1,)}
        key = (computation, *chunked)
        graph = without_effects(computation.graph, computation.effects, 0, "a function of Dask arrays")
        passes = self._passes.get(key) or self._passes.put(
            key, DataPasses(graph, chunked, total), len(graph.nodes)
        )
        values = enumerate(computation.inputs(given))
        wholes = {at: _rechunked(x, -1) if at in arrays else x for at, x in values if at not in chunked}
        return computation.nest(Tasks(passes, wholes, chunked, chunks).results)

    def __reduce__(self) -> tuple[Any, ...]:
        return DaskFunction, (self._function,)


def _check(leaf: Any) -> None:
    if not isinstance(leaf, da.Array):
        raise TypeError(
            f"{user_line()}: lt.dask.jit takes Dask arrays, not a {type(leaf).__name__}. Convert it with "
            "to_dask_array(lengths=True) or dask.array.from_delayed"
        )
    if any(map(math.isnan, leaf.shape)):
        raise ValueError(
            f"{user_line()}: a Dask array of shape {leaf.shape} has unknown chunk sizes. Call its "
            "compute_chunk_sizes() first"
        )
    if isinstance(meta_from_array(leaf), np.ma.MaskedArray):
        raise TypeError(
            f"{user_line()}: masked arrays are not supported, because the mask would be lost: pass "
            "dask.array.ma.filled(x, value)"
        )
    kind: type = type(meta_from_array(leaf))
    if has_own_arithmetic(kind):
        raise TypeError(
            f"{user_line()}: this Dask array's chunks are of {kind.__name__}, whose own arithmetic would be "
            "lost: pass x.map_blocks(np.asarray)"
        )


def _row_chunks(arrays: Mapping[int, Any], computation: Computation) -> tuple[int, ...]:
    """How the rows are chunked: as in the largest array, so that the least data moves.

    An array in one chunk may have another length. It is then an ordinary argument, such as a gradient.
    """
    split = {at: x for at, x in arrays.items() if x.ndim and x.numblocks[0] > 1}
    if len({len(x) for x in split.values()}) > 1:
        listed = ", ".join(f"{computation.arguments[at].name!r} has {len(x)}" for at, x in split.items())
        raise ValueError(
            f"{user_line()}: the Dask arrays must have the same number of rows, but {listed}. Pass one "
            "that does not hold the rows as a NumPy array, or in one chunk"
        )
    if split:
        return tuple(max(split.values(), key=lambda x: x.nbytes).chunks[0])
    return (max([len(x) for x in arrays.values() if x.ndim], default=0),)


def _rechunked(array: Any, rows: tuple[int, ...] | int) -> Any:
    """The array with these row chunks, and in one piece along the other axes."""
    return array.rechunk((rows, *[-1] * (array.ndim - 1)), method="tasks") if array.ndim else array
