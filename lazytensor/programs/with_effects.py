"""Running a graph that has effects, and refusing to where they cannot be carried."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lazytensor import backends
from lazytensor.backends.executable import Executable, Strides
from lazytensor.errors import Origin
from lazytensor.graph import build
from lazytensor.graph.dtypes import INT64, Array
from lazytensor.graph.effects import completed, has_copies, refuse_effects
from lazytensor.graph.graph import Graph
from lazytensor.runtime.effects import Run
from lazytensor.runtime.executor import Guarded
from lazytensor.tensor.ordering import Effects


class WithEffects(Executable):
    """It hides the last input, the address of a new run at each call, and the last result, the token."""

    def __init__(
        self, graph: Graph, strides: Strides | None, written: Sequence[int], effects: Effects
    ) -> None:
        self._inner = backends.prepare(graph, None if strides is None else [*strides, ()], None, written)
        self._effects, self._logs = effects, has_copies(graph)

    @property
    def graph(self) -> Graph:
        return self._inner.graph

    @property
    def kernels(self) -> Sequence[Any]:
        return self._inner.kernels

    def run(self, *arrays: Array) -> Sequence[Array]:
        with self._effects.start(self._logs) as run:
            return self._inner.run(*arrays, run.operand)[:-1]

    def guarded(self, *examples: Array) -> Guarded | None:
        attempt, effects, logs = self._inner.guarded(*examples, np.array(0, INT64)), self._effects, self._logs
        if attempt is None:
            return None
        idle: list[Run] = []  # a run that keeps no log can serve again
        is_reused = not (logs or effects.is_kept)

        def call(*arrays: Any) -> tuple[Array, ...] | None:
            try:
                run = idle.pop()
            except IndexError:
                run = effects.start(logs)
            with run:
                results = attempt(*arrays, run.operand)
            if is_reused:
                idle.append(run)
            return results and results[:-1]

        return call

    def explain(self) -> str:
        return self._inner.explain()

    def loop_fates(self) -> Mapping[Origin | None, str] | None:
        return self._inner.loop_fates()

    def profile(self, *arrays: Array, repeats: int = 0) -> str:
        """It runs once, so that the effects are those of one call."""
        with self._effects.start(self._logs) as run:
            return self._inner.profile(*arrays, run.operand, repeats=0)


def without_effects(graph: Graph, effects: Effects | None, written: int, holder: str) -> Graph:
    """The graph for a `holder` that has no run. A token that only waits for checks moves onto the results."""
    refuse_effects(graph, holder, "Make that call outside the compiled function, and pass in what it gives")
    if effects is None:
        return graph
    outputs = list(graph.outputs)
    holds = completed(outputs.pop(-1 - written))
    return Graph([build.require(x, holds, ValueError, "a check failed") for x in outputs], graph.inputs[:-1])
