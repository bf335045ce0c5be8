"""A traced graph made ready to run, on one backend or the other.

The passes, the scheduler and the C generator are imported late, since a cached plan needs none of them.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lazytensor import settings
from lazytensor.backends import plan_cache
from lazytensor.backends.head_start import head_start
from lazytensor.caching import cached_property
from lazytensor.errors import LazyTensorError, Origin, user_line
from lazytensor.garbage import collected_rarely
from lazytensor.graph.dtypes import INT64, Array
from lazytensor.graph.evaluate import evaluate
from lazytensor.graph.graph import Graph, substituted
from lazytensor.graph.nodes import Constant, Input, Node, is_large_constant
from lazytensor.graph.structure import structure
from lazytensor.passes.fold import Runner, fold_constants
from lazytensor.runtime import compiler
from lazytensor.runtime.executor import Guarded, LoadedPlan

if TYPE_CHECKING:
    from lazytensor.backends.c_plan import Planned
    from lazytensor.backends.reports import KernelReport

Strides = Sequence[tuple[int, ...]]

PROFILE_RUNS = 5


def prepare(
    graph: Graph, strides: Strides | None = None, backend: str | None = None, written: Sequence[int] = ()
) -> Executable:
    """What runs a graph without named sizes, on inputs with these strides in bytes, or else in C order.

    The last outputs, one for each of `written`, are not returned but stored in the inputs at those
    positions. The caller makes sure that these are writable, and overlap no input, not even themselves.
    """
    kind = _kind(backend)
    return kind(graph, strides, written, _runner(kind))


def optimized(graph: Graph, backend: str | None = None) -> Graph:
    """The graph after the passes. Constants fold to the very bits that the backend would compute."""
    return _optimized(graph, lambda constants: _runner(_kind(backend))(constants))


def _optimized(graph: Graph, run: Runner | None) -> Graph:
    from lazytensor.passes.pipeline import optimize

    return optimize(graph, run)


def _runner(kind: type[Executable]) -> Runner:
    return lambda constants: kind(constants, None, (), None).run()


class Executable:
    """A graph that the NumPy evaluator runs. `run_constants` is for folding.

    Large constants are lifted to be the last inputs, so that no pass depends on their values.
    """

    def __init__(
        self, graph: Graph, strides: Strides | None, written: Sequence[int], run_constants: Runner | None
    ) -> None:
        self.written, self._run_constants = tuple(written), run_constants
        self._strides = None if strides is None else tuple(strides)
        if run_constants and (large := _liftable(graph)):
            graph = fold_constants(graph, run_constants, made_from=large)
            graph = Graph(graph.outputs, graph.inputs)
        large = _liftable(graph)
        self._lifted = [node.value for node in large]
        self._traced = _on_new_inputs(graph, large) if large else graph

    @property
    def _key(self) -> Hashable:
        return structure(self._traced), self._run_constants is None

    @cached_property
    def graph(self) -> Graph:
        """After the passes."""
        found: Graph = plan_cache.recent.get(key := self._key) or plan_cache.recent.put(
            key, _optimized(_on_new_inputs(self._traced), self._run_constants), len(self._traced.nodes)
        )
        return found

    @cached_property
    def loaded(self) -> LoadedPlan | None:
        return None

    @cached_property
    def kernels(self) -> Sequence[KernelReport]:
        return ()

    def run(self, *arrays: Array) -> Sequence[Array]:
        results = evaluate(self.graph, [*arrays, *self._lifted])
        for position in reversed(self.written):
            arrays[position][...] = results.pop()
        return results

    def guarded(self, *examples: Array) -> Guarded | None:
        """The quickest way to call it, where there is one: see `LoadedPlan.guarded`."""
        return self.loaded and self.loaded.guarded(*examples)

    def explain(self) -> str:
        return "NumPy runs this graph, so it has no kernels. `lazytensor doctor` says why."

    def loop_fates(self) -> Mapping[Origin | None, str] | None:
        """By its line, whether each loop in a kernel is parallel or serial, and why."""
        return None

    def profile(self, *arrays: Array, repeats: int = PROFILE_RUNS) -> str:
        raise LazyTensorError(self.explain())


class CompiledExecutable(Executable):
    """A graph as C kernels. It is scheduled only for a report, or if no cache has its plan."""

    @cached_property
    def planned(self) -> Planned:
        from lazytensor.backends.c_plan import Planned

        # The DAG is freed only by the garbage collector, so it must hold no data.
        has_data = any(node.value is not None for node in self._traced.inputs)
        return Planned(
            _on_new_inputs(self._traced) if has_data else self._traced,
            self._strides,
            self.written,
            len(self._lifted),
            self._run_constants,
        )

    @cached_property
    def graph(self) -> Graph:
        return self.planned.graph

    @cached_property
    def loaded(self) -> LoadedPlan:
        with collected_rarely(0):
            key = (self._key, self._strides, self.written, len(self._lifted))
            return plan_cache.loaded(key, len(self._traced.nodes), self._lifted, self._built)

    def _built(self) -> LoadedPlan:
        with head_start(self._traced, len(self._lifted)):
            return LoadedPlan(self.planned.plan, self._lifted)

    @cached_property
    def kernels(self) -> Sequence[KernelReport]:
        return self.planned.kernels

    def run(self, *arrays: Array) -> Sequence[Array]:
        return self.loaded(*arrays)

    def explain(self) -> str:
        return self.planned.explain()

    def loop_fates(self) -> Mapping[Origin | None, str]:
        return self.planned.loop_fates()

    def profile(self, *arrays: Array, repeats: int = PROFILE_RUNS) -> str:
        runs = [self.loaded.step_seconds(*arrays) for _ in range(1 + repeats)]
        return self.planned.profile(np.median(runs[1:] or runs, axis=0).tolist())


def _liftable(graph: Graph) -> list[Constant]:
    """Not indices, which may turn out to be windows, nor complex numbers, whose parts are packed apart."""
    large = [node for node in graph.nodes if isinstance(node, Constant) and is_large_constant(node)]
    return [node for node in large if node.dtype != INT64 and node.dtype.kind != "c"]


def _on_new_inputs(graph: Graph, constants: Sequence[Constant] = ()) -> Graph:
    """The graph without the arrays that its inputs and these constants hold."""
    inputs: dict[Node, Input] = {node: replace(node, value=None) for node in graph.inputs}
    inputs |= {x: Input((), x.shape, x.dtype, "constant", None, origin=x.origin) for x in constants}
    return Graph(substituted(graph.outputs, {**inputs}), list(inputs.values()))


def _kind(backend: str | None) -> type[Executable]:
    backend = backend or settings.backend()
    if backend == "auto" and compiler.find() is None:
        _warn_of_no_compiler()
        return Executable
    return Executable if backend == "numpy" else CompiledExecutable


@functools.cache
def _warn_of_no_compiler() -> None:
    message = (
        f"lazytensor found no C compiler, so NumPy runs its graphs. For speed, {compiler.HOW_TO_INSTALL}."
    )
    warnings.warn_explicit(message, RuntimeWarning, *(user_line() or ("lazytensor", 0)))
