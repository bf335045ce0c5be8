"""What a compiled program says about itself: its kernels, why they are as they are, and their times."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from lazytensor.backends.c_kernel import readable_source
from lazytensor.caching import cached_property
from lazytensor.errors import Origin
from lazytensor.graph.array_ops import Call
from lazytensor.graph.control import Result
from lazytensor.graph.effects import is_effect, label
from lazytensor.graph.nodes import Input, Node, View
from lazytensor.graph.size_classes import EXACT
from lazytensor.runtime.plan import HostCall, Step
from lazytensor.schedule import Schedule
from lazytensor.schedule.calls import CallStage
from lazytensor.schedule.kernels import Kernel
from lazytensor.schedule.loops import LoopKernel
from lazytensor.schedule.memory import padded
from lazytensor.schedule.values import Literal


class KernelReport:
    """One kernel launch, with the step that adds up its tasks' partial results where it has one."""

    def __init__(
        self, name: str, kernels: Sequence[Kernel], steps: Sequence[Step], nodes: Sequence[Node]
    ) -> None:
        self.name = name
        self._nodes = nodes
        self._kernels = kernels
        self._steps = steps

    @cached_property
    def source(self) -> str:
        """The kernel's C, with the user's names."""
        comments = [[f"{self.name}: {operations(self._nodes)}", *source_lines(self._nodes)]]
        comments += [[f"{self.name}: combines the tasks' partial results"]] * (len(self._kernels) - 1)
        symbols = [step.source.symbol for step in self._steps]
        parts = list(zip(self._kernels, symbols, comments, strict=True))
        if isinstance(loop := self._kernels[0], LoopKernel):
            for number, (inner, step) in enumerate(zip(loop.launched, self._steps[0].inner, strict=True)):
                nodes = [node for stage in inner.stages for node in stage.covers]
                parts.append((inner, step.source.symbol, [f"inner step {number}: {operations(nodes)}"]))
        return readable_source({part[1]: part for part in parts}.values())  # like steps share a symbol

    def __repr__(self) -> str:
        return f"<{self.name}: {operations(self._nodes)}>"


def explain(schedule: Schedule, launches: Sequence[KernelReport]) -> str:
    lines = [f"{_count(len(launches), 'kernel')}."]
    for position, launch in enumerate(launches):
        lines += [
            "",
            *_explained(launch.name, launch._kernels, launch._nodes, schedule, is_first=position == 0),
        ]
    scratch = max((step.scratch_bytes for launch in launches for step in launch._steps), default=0)
    lines += [
        "",
        f"memory: {in_units(sum(buffer.bytes for buffer in schedule.outputs))} of results, "
        f"{in_units(schedule.arena.size)} of temporaries "
        f"({in_units(sum(map(padded, schedule.arena.offsets)))} without reuse), "
        f"{in_units(scratch)} of scratch for each thread",
    ]
    return "\n".join(lines)


def _explained(
    name: str, kernels: Sequence[Kernel], nodes: Sequence[Node], schedule: Schedule, is_first: bool
) -> list[str]:
    kernel = kernels[0]
    lines = [f"{name}: {operations(nodes)}"]
    lines += [f"  from     {', '.join(found)}" for found in [source_lines(nodes)] if found]
    if reads := [buffer.node for buffer in kernel.buffers if buffer not in kernel.written]:
        lines.append(f"  reads    {_listed(map(_described, reads))}")
    if isinstance(kernel, LoopKernel):
        return lines + _explained_loop(kernel, schedule)
    lines += [f"  calls    {name}, as a host step" for name in _host_steps(kernel)]
    stored = [stage for each in kernels for stage in each.stages if stage.target in each.written]
    for node in dict.fromkeys(stage.node for stage in stored if stage.updates):
        lines.append(f"  writes   {_described(node)}: in place")
    for node in dict.fromkeys(s.target.node for s in stored if not (s.updates or s.target in kernel.scratch)):
        reason = "a loop starts from it" if isinstance(node, Result) else schedule.storage_reasons.get(node)
        lines.append(f"  stores   {_described(node)}: {reason or 'its reader wants another layout'}")
    if in_cache := [buffer.node for buffer in kernel.buffers if buffer in kernel.scratch]:
        lines.append(f"  in cache {_listed(map(_described, dict.fromkeys(in_cache)))}")
    tiles = " x ".join(f"{min(axis.size, axis.extent)} of {axis.extent}" for axis in kernel.tiles)
    lines.append(f"  runs as  {_count(kernel.tasks, 'task')}" + (f", in tiles of {tiles}" if tiles else ""))
    return lines if is_first else [*lines, f"  not fused with an earlier kernel: {kernel.reason}"]


def _explained_loop(kernel: LoopKernel, schedule: Schedule) -> list[str]:
    stage, repeat = kernel.stage, kernel.repeat
    is_fixed = isinstance(stage.count, Literal) and not stage.loop.stops
    bound = "" if stage.length is None else f"at most {stage.length}, "
    steps = (
        str(stage.count.number)
        if is_fixed and isinstance(stage.count, Literal)
        else f"{bound}decided at run time"
    )
    lines = [f"  steps    {steps}{', in reverse' if stage.loop.reverse else ''}"]
    lines += [f"  runs as  {kernel.tasks} tasks, since its steps are independent"] * (kernel.tasks > 1)
    for carry in stage.carries:
        is_local, is_in_place = (
            carry.home.size <= EXACT,
            carry.following is carry.current or carry.following in repeat.in_carries,
        )
        how = (
            "in local variables"
            if is_local
            else "updated in place"
            if is_in_place
            else "in two arrays by turns"
        )
        lines.append(f"  carries  {_described(carry.current.node)}: {how}")
    lines += [f"  stacks   {_described(row.base.node)}" for row in stage.rows if row.is_written]
    for position, inner in enumerate(kernel.inner):
        name = (
            f"body part {position}, {'launched at each step' if inner in kernel.launched else 'written out'}"
        )
        nodes = list(dict.fromkeys(node for each in inner.stages for node in each.covers))
        lines += [f"  {line}" for line in _explained(name, [inner], nodes, schedule, is_first=position == 0)]
    return lines


def loop_fates(kernels: Iterable[Kernel]) -> dict[Origin | None, str]:
    fates: dict[Origin | None, str] = {}
    for kernel in kernels:
        if isinstance(kernel, LoopKernel):
            fates |= loop_fates(kernel.inner)
            if kernel.stage.loop.kind != "cond":
                fates[kernel.stage.loop.origin] = _fate(kernel)
    return fates


def _fate(kernel: LoopKernel) -> str:
    if kernel.tasks > 1:
        return "parallel, on threads"
    if not kernel.stage.loop.parallel:
        return "serial, because a step may touch an element that another writes"
    if any(inner.tasks > 1 for inner in kernel.inner):
        return "serial, because threads share the work within each step"
    return "serial, because threads would not repay, though its steps are independent"


def profile(launches: Sequence[KernelReport], step_seconds: Sequence[float]) -> str:
    remaining = iter(step_seconds)
    times = [max(sum(next(remaining) for _ in launch._steps), 1e-9) for launch in launches]
    lines = [f"{'':10}{'time':>12}{'share':>7}{'GB/s':>8}  line and operations"]
    for launch, seconds in zip(launches, times, strict=True):
        rate = _bytes_moved(launch._kernels[0]) / seconds / 1e9
        figures = f"{seconds * 1e6:9.1f} µs{seconds / sum(times):7.0%}{rate:8.1f}"
        called = _listed(dict.fromkeys(_host_steps(launch._kernels[0])))
        work = operations(launch._nodes) + (f" (calls {called})" if called else "")
        place = _listed(source_lines(launch._nodes))
        lines.append(f"{launch.name:10}{figures}  {f'{place}: ' if place else ''}{work}")
    return "\n".join([*lines, f"{'total':10}{sum(times) * 1e6:9.1f} µs"])


def _host_steps(kernel: Kernel) -> list[str]:
    """What it calls as a host step, or what its loop does."""
    if isinstance(kernel, LoopKernel):
        return [name for inner in kernel.inner for name in _host_steps(inner)]
    if not (isinstance(call := kernel.stages[0], CallStage) and isinstance(call.function, HostCall)):
        return []
    return [label(call.node) if isinstance(call.node, Call) and is_effect(call.node) else "NumPy"]


def _bytes_moved(kernel: Kernel) -> int:
    """Each array that it reads or writes, once, or as much of it as its loops can reach."""
    if isinstance(kernel, LoopKernel):
        return sum(buffer.bytes for buffer in kernel.buffers)
    if any(isinstance(stage, CallStage) for stage in kernel.stages):  # a routine's reads are not statements
        return sum(buffer.bytes for buffer in kernel.buffers if buffer not in kernel.scratch)
    iterations = max(stage.iterations for stage in kernel.stages)
    touches = Counter(buffer for buffer, _, _ in kernel.accesses if buffer not in kernel.scratch)
    return sum(
        min(buffer.size, iterations * count) * buffer.dtype.itemsize for buffer, count in touches.items()
    )


def operations(nodes: Sequence[Node]) -> str:
    counts = Counter(node.op for node in nodes if not isinstance(node, View | Result))
    return ", ".join(op if count == 1 else f"{op} x{count}" for op, count in counts.items()) or "copy"


def source_lines(nodes: Sequence[Node]) -> list[str]:
    return [str(origin) for origin in sorted({node.origin for node in nodes if node.origin})]


def _described(node: Node) -> str:
    name = (isinstance(node, Input) and node.name) or node.op
    name = f"{node.variable} = {name}" if node.variable else name
    return f"{name} {node.dtype}{list(node.shape)}"


def _listed(items: Iterable[str], most: int = 8) -> str:
    listed = list(items)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def in_units(count: int) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} bytes"
