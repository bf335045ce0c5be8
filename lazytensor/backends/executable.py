"""A graph made ready to run, on one backend or the other."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lazytensor.backends import reports
from lazytensor.backends.c_plan import plan_for
from lazytensor.caching import cached_property
from lazytensor.errors import LazyTensorError
from lazytensor.graph.dtypes import Array
from lazytensor.graph.evaluate import evaluate
from lazytensor.graph.graph import Graph
from lazytensor.graph.shapes import known
from lazytensor.runtime import executor, target
from lazytensor.runtime.plan import Plan
from lazytensor.schedule import Schedule
from lazytensor.schedule.index import dense_strides

Strides = Sequence[tuple[int, ...]]

PROFILE_RUNS = 5


class Executable:
    """An optimised graph that the NumPy evaluator runs."""

    def __init__(self, graph: Graph, written: Sequence[int] = ()) -> None:
        self.graph, self.written = graph, tuple(written)

    @cached_property
    def loaded(self) -> executor.LoadedPlan | None:
        return None

    @cached_property
    def kernels(self) -> Sequence[reports.Launch]:
        return ()

    def run(self, *arrays: Array) -> Sequence[Array]:
        results = evaluate(self.graph, arrays)
        for position in reversed(self.written):
            arrays[position][...] = results.pop()
        return results

    def explain(self) -> str:
        return "NumPy runs this graph, so it has no kernels. `lazytensor doctor` says why."

    def profile(self, *arrays: Array) -> str:
        raise LazyTensorError(self.explain())


class CompiledExecutable(Executable):
    """An optimised graph as C kernels. Scheduling waits until it is needed, and compiling until a call.

    The arrays that go in and out have the types of `given`. `graph` is its real form.
    """

    def __init__(self, graph: Graph, strides: Strides | None, written: Sequence[int], given: Graph) -> None:
        super().__init__(graph, written)
        self._given = given
        self._strides = [
            (*[step // node.dtype.itemsize for step in strides[n]], 1)[: len(node.shape)]
            if strides
            else dense_strides(known(node.shape))
            for n, node in enumerate(graph.inputs)
        ]

    @cached_property
    def plan(self) -> Plan:
        return plan_for(self._given, self._schedule)

    @cached_property
    def _schedule(self) -> Schedule:
        return Schedule(self.graph, self._strides, target.host().cores, self.written)

    @cached_property
    def loaded(self) -> executor.LoadedPlan:
        return executor.load(self.plan)

    @cached_property
    def kernels(self) -> Sequence[reports.Launch]:
        steps, launches = iter(self.plan.steps), []
        for number, kernels in enumerate(self._schedule.launches):
            covered = [node for kernel in kernels for stage in kernel.stages for node in stage.covers]
            nodes = self._schedule.as_given(covered)
            launches.append(
                reports.Launch(f"kernel {number}", kernels, [next(steps) for _ in kernels], nodes)
            )
        return tuple(launches)

    def run(self, *arrays: Array) -> Sequence[Array]:
        return self.loaded(*arrays)

    def explain(self) -> str:
        return reports.explain(self._schedule, self.kernels)

    def profile(self, *arrays: Array) -> str:
        runs = [self.loaded.step_seconds(*arrays) for _ in range(1 + PROFILE_RUNS)]
        return reports.profile(self.kernels, np.median(runs[1:], axis=0).tolist())
