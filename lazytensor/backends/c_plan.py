"""Schedule -> Plan: a step for each kernel, and a place for each buffer."""

from lazytensor.backends import c_kernel
from lazytensor.backends.c_poison import buffer_poison
from lazytensor.graph.graph import Graph
from lazytensor.graph.shapes import known
from lazytensor.runtime.plan import ArrayType, Location, Plan, Source, Step
from lazytensor.schedule import Schedule


def plan_for(graph: Graph, schedule: Schedule) -> Plan:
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
    returned = graph.outputs[: len(schedule.outputs)]
    return Plan(
        input_count=len(schedule.inputs),
        outputs=tuple(ArrayType(known(node.shape), node.dtype) for node in returned),
        constants=tuple(schedule.constants.values()),
        arena_bytes=schedule.arena.size,
        steps=tuple(steps),
    )
