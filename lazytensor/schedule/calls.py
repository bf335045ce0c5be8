"""The stage of a Call: a C function for each position in the batch, or one call of NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import cast

from lazytensor.graph.array_ops import Call, InC
from lazytensor.graph.dtypes import Array
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import known
from lazytensor.runtime.plan import HostCall, Strided
from lazytensor.schedule.index import Index, dense_strides
from lazytensor.schedule.inline import Stored
from lazytensor.schedule.stages import Part, Stage, axis_vars
from lazytensor.schedule.staging import Staging
from lazytensor.schedule.values import Load

HOST_NANOSECONDS = 50_000  # at least; this also keeps a host step on the calling thread


class CallStage(Stage):
    """Each of `places`, the last being the result's, moves on by its one stride for each of `count` calls."""

    def __init__(self, node: Call, function: InC | HostCall, places: Sequence[Stored], count: int) -> None:
        box, target = axis_vars([count]), places[-1].buffer
        super().__init__(node, target, [count], [Part(box, Index({}), Load(target, Index({})))], partial=True)
        self.function, self.places, self.count, self.covers = function, places, count, [node]
        self.reads = list(dict.fromkeys(place.buffer for place in places[:-1]))

    @property
    def is_small(self) -> bool:
        return self.count == 1

    @property
    def nanoseconds(self) -> float:
        if isinstance(self.function, InC):
            return self.count * self.function.nanoseconds
        return HOST_NANOSECONDS + sum(place.buffer.size for place in self.places)


def call_stage(node: Call, result: Stored, staging: Staging) -> CallStage:
    function, options = node.function, dict(node.options)
    places = [*map(staging.in_memory, node.operands), result]
    arrays = [*node.operands, node]
    in_c = function.in_c(*function.cores(node.operands), **options) if function.in_c else None
    if in_c is None or in_c.outrun:
        views = [Strided(known(x.shape), at.strides, x.dtype) for x, at in zip(arrays, places, strict=True)]
        host = HostCall(cast("Callable[..., Array]", node.computed), tuple(views))
        return CallStage(node, host, [place._replace(strides=(0,)) for place in places], 1)
    rank = len(node.batch)
    by_core = []
    for array, place in zip(arrays, places, strict=True):
        if (stride := _batch_stride(array, place, rank)) is None:
            place, stride = staging.copied(array), math.prod(known(array.shape[rank:]))
        by_core.append(place._replace(strides=(stride,)))
    return CallStage(node, in_c, by_core, math.prod(known(node.batch)))


def _batch_stride(array: Node, place: Stored, rank: int) -> int | None:
    """From one core to the next, if they are evenly spaced and each is in C order."""
    shape = known(array.shape)
    if 0 in shape:
        return 0
    step = next((place.strides[axis] for axis in reversed(range(rank)) if shape[axis] > 1), 0)
    wanted = [*[step * stride for stride in dense_strides(shape[:rank])], *dense_strides(shape[rank:])]
    fits = all(size == 1 or a == b for size, a, b in zip(shape, place.strides, wanted, strict=True))
    return step if fits else None
