"""Graph -> Plan, by way of the passes and a schedule: a step for each kernel, and a place for each buffer."""

from collections.abc import Sequence

from lazytensor.backends import c_kernel, reports
from lazytensor.backends.c_poison import buffer_poison
from lazytensor.caching import cached_property
from lazytensor.errors import Origin
from lazytensor.graph.dtypes import INT64
from lazytensor.graph.graph import Graph
from lazytensor.graph.shapes import known
from lazytensor.passes.bounds import bounded, has_run_time_sizes, with_lengths_returned
from lazytensor.passes.complex_parts import has_complex, split_complex
from lazytensor.passes.fold import Runner
from lazytensor.passes.pipeline import optimize
from lazytensor.runtime import target
from lazytensor.runtime.plan import ArrayType, Location, Plan, Source, Step
from lazytensor.schedule import Schedule
from lazytensor.schedule.gram import with_gram_routines
from lazytensor.schedule.index import dense_strides


class Planned:
    """The plan for a traced graph, with what reports need. `graph` is that one's optimised, real form."""

    def __init__(
        self,
        traced: Graph,
        strides: Sequence[tuple[int, ...]] | None,
        written: Sequence[int],
        lifted: int,
        run_constants: Runner | None,
    ) -> None:
        graph = optimize(traced, run_constants)
        graph = optimize(split_complex(graph), run_constants) if has_complex(graph) else graph
        self.graph = graph = with_gram_routines(graph)
        in_elements = [dense_strides(known(node.shape)) for node in graph.inputs]
        for position, (node, own) in enumerate(zip(graph.inputs, strides or (), strict=False)):
            in_elements[position] = (*[step // node.dtype.itemsize for step in own], 1)[: len(node.shape)]
        returned = len(graph.outputs) - len(written)
        graph, cuts = with_lengths_returned(bounded(graph), returned)
        self.schedule = Schedule(graph, in_elements, target.host().cores, written, lifted=lifted)
        outputs = [
            ArrayType(tuple(map(int, own.shape))[: len(given.shape)], given.dtype, cut)
            for given, own, cut in zip(traced.outputs, graph.outputs, cuts, strict=False)
        ]
        outputs += [ArrayType((), INT64)] * (len(self.schedule.outputs) - returned)
        self.plan = _plan(outputs, len(outputs) - returned, has_run_time_sizes(self.graph), self.schedule)

    @cached_property
    def kernels(self) -> Sequence[reports.KernelReport]:
        steps, found = iter(self.plan.steps), []
        for number, kernels in enumerate(self.schedule.launches):
            nodes = self.schedule.as_given([x for kernel in kernels for s in kernel.stages for x in s.covers])
            found.append(
                reports.KernelReport(f"kernel {number}", kernels, [next(steps) for _ in kernels], nodes)
            )
        return tuple(found)

    def explain(self) -> str:
        return reports.explain(self.schedule, self.kernels)

    def loop_fates(self) -> dict[Origin | None, str]:
        return reports.loop_fates(kernel for launch in self.kernels for kernel in launch._kernels)

    def profile(self, step_seconds: Sequence[float]) -> str:
        return reports.profile(self.kernels, step_seconds)


def _plan(outputs: Sequence[ArrayType], lengths: int, is_sparse: bool, schedule: Schedule) -> Plan:
    places = {buffer: Location("arena", offset) for buffer, offset in schedule.arena.offsets.items()}
    places.update({buffer: Location("input", n) for n, buffer in enumerate(schedule.inputs)})
    places.update({buffer: Location("output", n) for n, buffer in enumerate(schedule.outputs)})
    places.update({buffer: Location("constant", n) for n, buffer in enumerate(schedule.constants)})
    sources: dict[str, Source] = {}  # like steps keep one copy of what renders them
    steps: list[Step] = []
    poison = buffer_poison(schedule, places)
    for wave in schedule.waves:
        for position, kernel in enumerate(wave):
            step = c_kernel.step(kernel, places.__getitem__, beside_previous=position > 0)
            source = sources.setdefault(step.source.digest, step.source)
            steps.append(step._replace(source=source, poison=(*step.poison, *poison.get(kernel, ()))))
    return Plan(
        input_count=len(schedule.inputs),
        outputs=tuple(outputs),
        constants=tuple(schedule.constants.values()),
        arena_bytes=schedule.arena.size,
        steps=tuple(steps),
        lengths=lengths,
        is_sparse=is_sparse,
    )
