"""The stage of a Call: a C function for each position in the batch, or one call of a routine or of NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.array_ops import Call, Core, Failure, InC, Routine
from lazytensor.graph.dtypes import INT64, Array
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import is_static, known
from lazytensor.graph.size_classes import ceil_div, typical
from lazytensor.passes.bounds import cuts_of
from lazytensor.runtime import target
from lazytensor.runtime.encoding import NANOSECONDS_PER_THREAD
from lazytensor.runtime.plan import HostCall, Strided
from lazytensor.schedule.index import Index, dense_strides
from lazytensor.schedule.inline import Stored
from lazytensor.schedule.stages import Part, Stage, axis_vars
from lazytensor.schedule.staging import Staging
from lazytensor.schedule.values import Load, place_of, run_time

HOST_NANOSECONDS = 50_000  # at least; this also keeps a host step on the calling thread


class Shared(NamedTuple):
    """A routine, with what it needs for one batch."""

    routine: Routine
    threads: int
    scratch_bytes: int
    nanoseconds: int
    error: Failure | None


class CallStage(Stage):
    """Each of `places`, the last being the result's, moves on by its one stride for each of `count` calls."""

    def __init__(
        self, node: Node, function: InC | Shared | HostCall, places: Sequence[Stored], count: int
    ) -> None:
        box, result = axis_vars([count]), places[-1].buffer
        super().__init__(node, result, [count], [Part(box, Index({}), Load(result, Index({})))], partial=True)
        self.function, self.places, self.count, self.covers = function, places, count, [node]
        self.lengths = run_time(function.numbers) if isinstance(function, InC) else []
        self.reads = list(
            dict.fromkeys([*[x.buffer for x in places[:-1]], *[place_of(x)[0] for x in self.lengths]])
        )

    @property
    def is_small(self) -> bool:
        return self.count == 1

    @property
    def nanoseconds(self) -> float:
        if not isinstance(self.function, HostCall):
            return self.count * self.function.nanoseconds
        return HOST_NANOSECONDS + sum(min(place.buffer.size, 1 << 24) for place in self.places)


def call_stage(node: Call, result: Stored, staging: Staging) -> CallStage:
    function, options = node.function, dict(node.options)
    places = [*[_addressed(x, staging) for x in node.operands], result]
    arrays = [*node.operands, node]
    lengths = list(dict.fromkeys([length for x in arrays for length in x.lengths]))
    if function.as_routine and not lengths and (stage := _routine_stage(node, places, staging)):
        return stage
    suits = not lengths or (function.any_length and is_static(node.batch))
    in_c = function.in_c(*function.cores(node.operands), **options) if function.in_c and suits else None
    if in_c is None or in_c.outrun:
        views = [
            Strided(tuple(map(int, x.shape)), at.strides, x.dtype, cuts_of(x, lengths))
            for x, at in zip(arrays, places, strict=True)
        ]
        views[-1:-1] = [Strided((), (), INT64)] * len(lengths)
        places[-1:-1] = map(staging.in_memory, lengths)
        host = HostCall(cast("Callable[..., Array]", node.computed), tuple(views), len(lengths))
        return CallStage(node, host, [place._replace(strides=(0,)) for place in places], 1)
    in_c = in_c._replace(numbers=tuple(staging.extents(in_c.numbers)))
    rank = len(node.batch)
    by_core = []
    for array, place in zip(arrays, places, strict=True):
        if (stride := _batch_stride(array, place, rank)) is None:
            place, stride = staging.copied(array), math.prod(known(array.shape[rank:]))
        by_core.append(place._replace(strides=(stride,)))
    count = math.prod(known(node.batch))
    if in_c.parts:
        in_c = in_c._replace(parts=min(in_c.parts, target.host().cores) if count == 1 else 1)
    if in_c.parts > 1:
        by_core, count = [place._replace(strides=(0,)) for place in by_core], in_c.parts
        in_c = in_c._replace(nanoseconds=in_c.nanoseconds // count)
    return CallStage(node, in_c, by_core, count)


def _addressed(operand: Node, staging: Staging) -> Stored:
    """An empty array has no memory of its own, but a call needs an address for it."""
    place = staging.in_memory(operand)
    return (
        place
        if place.buffer.size
        else place._replace(buffer=staging.copied(build.constant(0, operand.dtype)).buffer)
    )


def _routine_stage(node: Call, places: Sequence[Stored], staging: Staging) -> CallStage | None:
    function, arrays, rank = node.function, [*node.operands, node], len(node.batch)
    dtypes = list(map(np.dtype, function.unsplit)) or [x.dtype for x in arrays]
    ends = [len(x.shape) - (dtype.kind == "c") for x, dtype in zip(arrays, dtypes, strict=True)]
    cores = [Core(x.shape[rank:end], dtype) for x, end, dtype in zip(arrays, ends, dtypes, strict=True)]
    assert function.as_routine
    routine = function.as_routine(math.prod(known(node.batch)), *cores[:-1], **dict(node.options))
    if routine is None:
        return None
    places = [
        staging.copied(x)
        if (end < len(x.shape) and place.strides[-1] != 1)
        or (routine.in_c_order and _batch_stride(x, place, rank) is None)
        else place
        for x, end, place in zip(arrays, ends, places, strict=True)
    ]
    last = routine.batched_last
    sizes = known((*node.batch, *node.shape[ends[-1] - last : ends[-1]]))
    by_array = [
        (*x.strides[:rank], *x.strides[end - last : end]) for x, end in zip(places, ends, strict=True)
    ]
    sizes, *by_array = _merged(sizes, by_array)
    count = math.prod(sizes)
    threads = min(target.host().cores, 1 + count * routine.nanoseconds // NANOSECONDS_PER_THREAD)
    turns = ceil_div(count, routine.lanes)
    is_split = (
        turns < threads and routine.nanoseconds > threads * NANOSECONDS_PER_THREAD and routine.lanes == 1
    )
    workers, helpers = (1, threads) if is_split else (min(turns, threads), 1)
    room = routine.worker_bytes + helpers * routine.thread_bytes
    numbers = [*routine.numbers, count, workers, helpers, room, len(sizes), *sizes]
    for place, end, strides in zip(places, ends, by_array, strict=True):
        numbers += [*(*place.strides[rank : end - last], 0, 0)[:2], *strides]
    tables = [Stored(staging.constant(node, x), (0,), 0) for x in (*routine.tables, np.array(numbers, INT64))]
    *operands, result = [place._replace(strides=(0,)) for place in places]
    shared = Shared(routine, workers * helpers, workers * room, count * routine.nanoseconds, routine.error)
    return CallStage(node, shared, [*operands, *tables, result], 1)


def _merged(sizes: Sequence[int], by_array: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
    """The sizes and each array's strides, with as few axes as will do, but at least one."""
    axes: list[tuple[int, ...]] = []
    for size, *strides in zip(sizes, *by_array, strict=True):
        if axes and list(axes[-1][1:]) == [size * stride for stride in strides]:
            axes[-1] = (axes[-1][0] * size, *strides)
        elif size > 1:
            axes.append((size, *strides))
    return list(zip(*axes or [(1, *[0] * len(by_array))], strict=True))


def nonzero_stage(node: Node, result: Stored, staging: Staging) -> CallStage:
    [mask] = node.operands
    place = staging.in_memory(mask)
    place = place if place.strides == (1,) else staging.copied(mask)
    sizes = staging.extents([*mask.shape, *node.shape])
    in_c = InC("true_positions", tuple(sizes), 0, typical(sizes[0]))
    return CallStage(node, in_c, [x._replace(strides=(0,)) for x in (place, result)], 1)


def _batch_stride(array: Node, place: Stored, rank: int) -> int | None:
    """From one core to the next, if they are evenly spaced and each is in C order."""
    shape = known(array.shape)
    if 0 in shape:
        return 0
    step = next((place.strides[axis] for axis in reversed(range(rank)) if shape[axis] > 1), 0)
    wanted = [*[step * stride for stride in dense_strides(shape[:rank])], *dense_strides(shape[rank:])]
    fits = all(size == 1 or a == b for size, a, b in zip(shape, place.strides, wanted, strict=True))
    return step if fits else None
