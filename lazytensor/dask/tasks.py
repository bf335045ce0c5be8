"""Passes as a Dask graph. Every name is a hash of what the task computes."""

# mypy: allow-untyped-calls

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import dask.config
import numpy as np
from dask.blockwise import blockwise
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.layers import ArraySliceDep
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.tokenize import tokenize
from dask.utils import key_split

from lazytensor.dask import worker
from lazytensor.dask.folds import merged
from lazytensor.dask.passes import DataPass, DataPasses, Output
from lazytensor.dask.worker import WorkerProgram
from lazytensor.graph.dtypes import Array
from lazytensor.tensor.arrays import as_result

_FAN_IN = 8
_FUSES = "optimization.fuse.active"
_STATE = "lazytensor-state-"


class Tasks:
    """The tasks of one call. Its *state* is one task's dict of the slots that are filled so far.

    The arrays in `chunked` all have the row `chunks`, and those of `wholes` that are Dask's have one chunk.
    """

    def __init__(
        self,
        passes: DataPasses,
        wholes: Mapping[int, Any],
        chunked: Mapping[int, Any],
        chunks: tuple[int, ...],
    ) -> None:
        self._layers: dict[str, Any] = {}
        self._needs: dict[str, set[str]] = {}
        self._chunks = chunks
        # Dask fuses a chunk's task with those that read the chunk only if it keeps all their axes.
        self._blocks = (len(chunks), *[1] * max([x.ndim - 1 for x in chunked.values()], default=0))
        self._states: list[str] = []  # for each pass, the state that it starts from
        self._mapped: list[str] = []  # and the name of its chunks' tasks
        state = self._arguments(wholes)
        for number, step in enumerate(passes.passes):
            if step.settle:
                state = self._next_state(worker.settled, state, step.settled, self._shipped(step.settle))
            self._states.append(state)
            arrays = [chunked[at] for at in step.read]
            if number:
                arrays = [self._read_again(array, state) for array in arrays]
            self._mapped.append(self._map(step.chunk, state, arrays) if step.chunk else "")
            if step.folds:
                state = self._next_state(worker.stored, state, step.totals, self._merge(step))
        self.results = [self._result(output, passes.passes[output.number]) for output in passes.outputs]

    def _add(self, name: str, layer: Any, *needs: str) -> str:
        self._layers[name], self._needs[name] = layer, set(needs)
        return name

    def _include(self, array: Any) -> str:
        graph = array.__dask_graph__()
        self._layers.update(graph.layers)
        self._needs.update(graph.dependencies)
        [layer] = array.__dask_layers__()
        return str(layer)

    def _arguments(self, wholes: Mapping[int, Any]) -> str:
        lazy = {slot: x for slot, x in wholes.items() if isinstance(x, da.Array)}
        # Copies, since the caller may change its arrays before the results are computed.
        known = {slot: np.array(x, order="C") for slot, x in wholes.items() if slot not in lazy}
        name = _STATE + tokenize(known, lazy)
        if not lazy:
            return self._add(name, {name: DataNode(name, known)})
        blocks = List(*[TaskRef(key) for x in lazy.values() for key in flatten(x.__dask_keys__())])
        task = Task(name, worker.stored, DataNode(None, known), tuple(lazy), blocks)
        return self._add(name, {name: task}, *map(self._include, lazy.values()))

    def _shipped(self, program: WorkerProgram) -> str:
        """A program is data of its own, so that a worker gets it once and not with every task."""
        name = f"lazytensor-program-{tokenize(program.token, program.slots)}"
        return self._add(name, {name: DataNode(name, program)})

    def _next_state(self, function: Callable[..., Any], state: str, slots: Sequence[int], source: str) -> str:
        name = _STATE + tokenize(state, slots, source)
        task = Task(name, function, TaskRef(state), slots, TaskRef(source))
        return self._add(name, {name: task}, state, source)

    def _map(self, program: WorkerProgram, state: str, arrays: Sequence[Any]) -> str:
        """One task for each chunk. Dask fuses it with the tasks that read that chunk, where it can."""
        shipped = self._shipped(program)
        token = tokenize(shipped, state, self._chunks, self._blocks, [x.name for x in arrays])
        name = f"lazytensor-chunk-{token}"
        pairs: list[Any] = [TaskRef(shipped), None, TaskRef(state), None]
        pairs += [ArraySliceDep((self._chunks,)), (0,)]
        for array in arrays:
            pairs += [array.name, tuple(range(array.ndim))]
        axes = tuple(range(len(self._blocks)))
        layer = blockwise(
            worker.run_chunk,
            *(name, axes, *pairs),
            numblocks={x.name: x.numblocks for x in arrays},
            new_axes=dict.fromkeys(axes[max([x.ndim for x in arrays], default=1) :], 1),
        )
        return self._add(name, layer, shipped, state, *map(self._include, arrays))

    def _merge(self, step: DataPass) -> str:
        """A tree over neighbouring chunks, so that the order is fixed and few partial results wait."""
        mapped = self._mapped[-1]
        name = f"lazytensor-merge-{tokenize(mapped, step.folds)}"
        others = [0] * (len(self._blocks) - 1)
        keys: list[Any] = [(mapped, at, *others) for at, size in enumerate(self._chunks) if size]
        merge = partial(merged, step.folds)
        layer: dict[Any, Task] = {}
        while len(keys) > _FAN_IN:
            groups = [keys[at : at + _FAN_IN] for at in range(0, len(keys), _FAN_IN)]
            keys = [(name, len(layer) + at) for at in range(len(groups))]
            layer |= {key: Task(key, merge, *map(TaskRef, x)) for key, x in zip(keys, groups, strict=True)}
        return self._add(name, {**layer, name: Task(name, merge, *map(TaskRef, keys))}, mapped)

    def _read_again(self, array: Any, state: str) -> Any:
        """The array by new tasks that wait for `state`. With the same ones, Dask would hold every chunk.

        Data that is in memory anyway stays as it is, and so do the reductions of earlier calls.
        """
        keys = list(flatten(array.__dask_keys__()))
        tasks = _task_objects(array, keys)
        token = tokenize(array.name, state)
        new: dict[Any, Any] = {}
        pending = list(keys)
        while pending:
            key = pending.pop()
            task = tasks.get(key)
            if key not in new and task is not None and not _is_kept(task):
                new[key] = f"{key_split(key)}-again-{token}", len(new)
                pending += sorted(task.dependencies, key=str)
        if not all(key in new for key in keys):
            return array
        name = f"{key_split(array.name)}-{token}"
        new |= {key: (name, *key[1:]) for key in keys}
        layer, used = {}, set()
        for old, key in new.items():
            task = tasks[old].substitute(new, key=key)
            used |= tasks[old].dependencies - new.keys()
            if tasks[old].dependencies.isdisjoint(new):
                task = Task(key, _after, TaskRef(state), task)
            layer[key] = task
        needs = [self._include(array)] if used else []
        self._add(name, layer, state, *needs)
        return da.Array(self._graph(name), name, array.chunks, meta=array)

    def _result(self, output: Output, step: DataPass) -> Any:
        rank = len(output.shape)
        chunks: list[tuple[int, ...]] = [(int(size),) for size in output.shape]
        if output.rows is None:
            source = self._states[output.number]
            name = f"lazytensor-result-{tokenize(source, output.place)}"
            key = (name, *[0] * rank)
            layer: Any = {key: Task(key, _taken, TaskRef(source), output.place)}
        else:
            source, place = self._mapped[output.number], len(step.totals) + output.place
            name, axis = f"lazytensor-rows-{tokenize(source, place)}", output.rows.axis
            further = range(rank, rank + len(self._blocks) - 1)
            layer = blockwise(
                worker.row_wise,
                *(name, tuple(range(rank)), source, (axis, *further), place, None),
                numblocks={source: self._blocks},
                new_axes={at: size for at, size in enumerate(output.shape) if at != axis},
            )
            chunks[axis] = tuple([size * output.rows.inner for size in self._chunks])
        self._add(name, layer, source)
        return da.Array(self._graph(name), name, tuple(chunks), meta=np.empty((0,) * rank, output.dtype))

    def _graph(self, name: str) -> HighLevelGraph:
        """The layer `name` and those that it needs."""
        needs, pending = {}, [name]
        while pending:
            if (layer := pending.pop()) not in needs:
                needs[layer] = self._needs[layer]
                pending += sorted(needs[layer])
        return HighLevelGraph({layer: self._layers[layer] for layer in reversed(needs)}, needs)


def _task_objects(array: Any, keys: list[Any]) -> dict[Any, Any]:
    """The tasks that make `keys`. Dask turns those that are written as tuples into objects as it fuses."""
    is_off = dask.config.get(_FUSES, None) is False
    with dask.config.set({_FUSES: True} if is_off else {}):
        return dict(da.optimize(array.__dask_graph__(), keys))


def _is_kept(task: Any) -> bool:
    return isinstance(task, DataNode) or (isinstance(task.key, str) and task.key.startswith(_STATE))


def _after(_: Any, value: Any) -> Any:
    return value


def _taken(state: Mapping[int, Array], slot: int) -> Any:
    return as_result(state[slot])
