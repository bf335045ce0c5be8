"""The scheduler's steps, in order."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from lazytensor.caching import cached_property
from lazytensor.graph.effects import has_effects
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Node
from lazytensor.graph.ranges import Ranges
from lazytensor.graph.size_classes import EXACT, HUGE, TINY, nominal
from lazytensor.passes.expand import expand
from lazytensor.runtime.plan import Lifted, PlanConstant
from lazytensor.schedule.calls import CallStage
from lazytensor.schedule.fusion import Group, fuse
from lazytensor.schedule.kernels import Kernel
from lazytensor.schedule.layout import with_copies
from lazytensor.schedule.loops import LoopKernel, suits_threads
from lazytensor.schedule.lower import Lowering
from lazytensor.schedule.memory import allocate
from lazytensor.schedule.stages import LoopStage, Stage
from lazytensor.schedule.staging import dense
from lazytensor.schedule.tiling import tile
from lazytensor.schedule.values import Buffer
from lazytensor.schedule.verify import verify

NO_TILES = 0  # in place of the cores, for a body that one task runs
MAX_SIDE_BY_SIDE = 64
SIDE_BY_SIDE_NANOSECONDS = 50_000  # a longer kernel keeps the threads busy by itself
_FINISHING = "it combines the partial results of that kernel's tasks"


class Schedule:
    """The kernels for an optimised graph whose inputs have these strides, in elements.

    Each of `launches` is a kernel followed by those that finish its reductions. Each of `waves` is
    a run of kernels that are independent of each other. The last outputs go to the `written` inputs.
    The last inputs are `lifted`: constants whose values come later.
    Without `packs`, no constant is laid out for this machine's matrix product.
    """

    def __init__(
        self,
        graph: Graph,
        strides: Sequence[tuple[int, ...]],
        cores: int,
        written: Sequence[int] = (),
        packs: bool = True,
        lifted: int = 0,
    ) -> None:
        returned = len(graph.outputs) - len(written)
        output_aliases = dict(enumerate(written, returned))
        graph, self._expanded = expand(graph, output_aliases)
        inputs = [dense(node)._replace(strides=own) for node, own in zip(graph.inputs, strides, strict=True)]
        passed = len(inputs) - lifted
        fixed: dict[Buffer, PlanConstant] = {x.buffer: Lifted(n) for n, x in enumerate(inputs[passed:])}
        lowering = Lowering(
            graph, inputs, output_aliases, graph.outputs[returned:], fixed if packs else None, Ranges()
        )
        self.storage_reasons = lowering.reasons
        self.inputs = [place.buffer for place in inputs[:passed]]
        self.outputs = [lowering.stored[node].buffer for node in graph.outputs[:returned]]
        self.constants = fixed | lowering.constants
        _merge_small_classes(lowering.stages)
        self.stages = list(with_copies(lowering.stages))
        self.launches = _launches(self.stages, [*self.outputs, *self.inputs], cores)
        self.waves = _waves([kernel for launch in self.launches for kernel in launch])
        given = {*self.inputs, *self.outputs, *self.constants}
        given.update(buffer for wave in self.waves for kernel in wave for buffer in kernel.scratch)
        moments = [[statement for kernel in wave for statement in kernel.statements] for wave in self.waves]
        self.arena = allocate(moments, lambda buffer: buffer not in given)
        verify(self)

    @cached_property
    def _given(self) -> dict[Node, Node]:
        """For a scheduled node, the first node of the given graph that was expanded into it."""
        given: dict[Node, Node] = {}
        for old, new in self._expanded.items():
            made = [new]
            while made:
                if (node := made.pop()) not in given:
                    given[node] = old
                    made += node.operands
        return given

    def as_given(self, nodes: Sequence[Node]) -> list[Node]:
        """The nodes of the given graph that these scheduled ones stand for."""
        return list(dict.fromkeys(self._given[node] for node in nodes if node in self._given))


def _merge_small_classes(stages: Sequence[Stage]) -> None:
    """Where sizes sweep through the small ones, as along a triangle, they do not get a kernel each."""
    sizes = {extent for stage in stages for extent in stage.extents if 1 < extent <= EXACT}
    for stage in stages if len(sizes) >= EXACT - TINY else ():
        if stage.is_small and not stage.product:
            stage.nominals = tuple([max(size, nominal(EXACT + 1)) for size in stage.nominals])


def _launches(
    all_stages: Sequence[Stage], outputs: Sequence[Buffer], cores: int, in_loop: bool = False
) -> list[list[Kernel]]:
    # Nothing moves across an effect.
    parts = itertools.groupby(all_stages, _is_effect)
    groups = [group for _, part in parts for group in fuse(list(part))]
    user: dict[Buffer, Group | None] = dict.fromkeys(outputs)  # None where several use it
    for group in groups:
        for stage in group.stages:
            for buffer in (*stage.targets, *stage.reads):
                user[buffer] = group if user.get(buffer, group) is group else None

    def kernel_for(group: Group) -> Kernel:
        if isinstance(loop := group.stages[0], LoopStage):
            results = [*[carry.following for carry in loop.carries], *[row.buffer for row in loop.rows]]
            results += [carry.current for carry in loop.carries]
            body = list(with_copies(loop.body))
            for body_cores in (NO_TILES, cores) if cores > 1 and suits_threads(loop, cores) else (cores,):
                inner = [kernel for launch in _launches(body, results, body_cores, True) for kernel in launch]
                found = LoopKernel(
                    loop,
                    body,
                    inner,
                    group.reason,
                    cores if body_cores == NO_TILES else 1,
                    body_cores != NO_TILES,
                )
                if found.tasks > 1:
                    break
            return found
        private = {stage.target for stage in group.stages if user[stage.target] is group}
        return Kernel(
            group.stages,
            [] if cores == NO_TILES else tile(group, cores),
            private,
            group.reason,
            hot=in_loop or not group.is_small,
        )

    launches: list[list[Kernel]] = []
    remaining = list(reversed(groups))
    while remaining:
        launch = [kernel_for(remaining.pop())]
        finishing = launch[0].finishing
        user.update(dict.fromkeys([stage.target for stage in finishing]))
        for stage in finishing:
            if stage.nominals[-1] == HUGE:
                group = Group(stage, 0, _FINISHING)
                group.axes = [axis for axis in group.axes if axis[stage] not in stage.reduced]
                launch.append(kernel_for(group))
        if small := [stage for stage in finishing if stage.nominals[-1] < HUGE]:
            # The small work that comes next, such as a mean's division, needs no launch of its own.
            following = remaining.pop() if remaining and _takes_in_others(remaining[-1]) else None
            stages = [*small, *following.stages] if following else small
            private = {stage.target for stage in stages if following and user[stage.target] is following}
            launch.append(Kernel(stages, [], private, _FINISHING))
        launches.append(launch)
    return launches


def _takes_in_others(group: Group) -> bool:
    return group.is_small and not isinstance(group.stages[0], CallStage)


def _waves(kernels: Sequence[Kernel]) -> list[list[Kernel]]:
    waves: list[list[Kernel]] = []
    read: set[Buffer] = set()
    written: set[Buffer] = set()
    for kernel in kernels:
        # Pieces of one concat write to the same buffer, but not to the same elements.
        needs = {buffer for stage in kernel.stages for buffer in stage.reads}
        is_free = written.isdisjoint(needs) and read.isdisjoint(kernel.written)
        is_short = waves and _is_short(kernel) and _is_short(waves[-1][0])
        if not (is_short and is_free and len(waves[-1]) < MAX_SIDE_BY_SIDE):
            waves.append([])
            read, written = set(), set()
        waves[-1].append(kernel)
        read |= needs
        written |= kernel.written
    return waves


def _is_short(kernel: Kernel) -> bool:
    runs_alone = isinstance(kernel, LoopKernel) or any(map(_is_effect, kernel.stages))
    return kernel.nanoseconds < SIDE_BY_SIDE_NANOSECONDS and not runs_alone


def _is_effect(stage: Stage) -> bool:
    return isinstance(stage, CallStage | LoopStage) and has_effects(stage.node)
