"""Grouping a plan's steps into waves, and writing them out as the structures of `executor.c.j2`."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from lazytensor.errors import InternalError
from lazytensor.runtime import host, memory, target
from lazytensor.runtime.library import Export, ffi
from lazytensor.runtime.native import MAX_THREADS, SMALL_WORKSPACE_BYTES
from lazytensor.runtime.plan import Check, HostCall, Location, Plan, Source, Step

NANOSECONDS_PER_THREAD = 15_000  # the work that repays bringing in one more thread
OVERRUN_MESSAGE = "a kernel wrote beyond the end of a temporary array"

_LONG_NANOSECONDS = 100_000  # estimates are rough, so any plan above this watches the clock for Ctrl-C
_WAVE_NANOSECONDS = 50_000_000
_WAVE_STEPS = 1024
_SPACES = {"input": 0, "output": 1, "arena": 2, "constant": 3, "scratch": 4}
_REJECTION_WORDS, _ERROR_WORDS = 5, 3
_OVERRUN = -1  # in place of a check's number


def useful_threads(steps: Sequence[Step]) -> int:
    """How many threads these steps repay. Helpers can take only what is not the longest single task."""
    longest = max(step.nanoseconds // max(step.tasks, 1) for step in steps)
    shareable = sum(step.nanoseconds for step in steps) - longest
    tasks = sum(step.tasks for step in steps)
    return max(1, min(1 + shareable // NANOSECONDS_PER_THREAD, tasks, MAX_THREADS))


def waves_of(steps: Iterable[Step]) -> list[list[Step]]:
    """Put neighbours in one wave when they are independent and none can fill the machine alone."""
    cores = max(target.host().cores, 2)
    waves: list[list[Step]] = []
    has_room, nanoseconds = False, 0
    for step in steps:
        is_narrow = useful_threads([step]) < cores
        if has_room and is_narrow and step.beside_previous:
            waves[-1].append(step)
            nanoseconds += step.nanoseconds
        else:
            waves.append([step])
            nanoseconds = step.nanoseconds
        is_full = len(waves[-1]) >= _WAVE_STEPS or nanoseconds > _WAVE_NANOSECONDS * cores
        has_room = is_narrow and not is_full
    return waves


def check_sizes(plan: Plan) -> None:
    """Refuse a plan whose sizes do not fit in the executor's integers."""
    needed = plan.arena_bytes + max((step.scratch_bytes for step in plan.all_steps), default=0)
    if needed > memory.LARGEST_BYTES:
        raise MemoryError(f"cannot allocate {needed:,} bytes for temporary arrays")
    for step in plan.all_steps:
        integers = [number for number in step.numbers if not isinstance(number, float)]
        if step.tasks > memory.LARGEST_BYTES // _WAVE_STEPS or any(abs(n) >> 64 for n in integers):
            raise MemoryError("an array in this program has too many elements to count in 64 bits")


def _aligned(size: int) -> int:
    return size + -size % 64


def _bits(number: int | float) -> int:
    if isinstance(number, float):
        return int.from_bytes(struct.pack("<d", number), "little")
    return int(number) % (1 << 64)


class EncodedPlan:
    """A `plan_header` at `address`, with everything that it points to."""

    def __init__(
        self,
        plan: Plan,
        waves: Sequence[Sequence[Step]],
        exports: Mapping[str, Export],
        constants: Sequence[NDArray[Any]],
    ) -> None:
        self._exports, self._constants = exports, constants  # kept alive for their addresses
        self._checks: list[Sequence[Check]] = []  # by step number
        self._constant_addresses = [constant.ctypes.data for constant in constants]
        self._callbacks: list[object] = []
        self._words: list[int] = []
        self._pointers: list[int] = []  # which words hold the position of another word

        table_words = max((sum(len(step.buffers) for step in wave) for wave in waves), default=0)
        arena_offset = _aligned(8 * (_REJECTION_WORDS + _ERROR_WORDS + table_words))
        self.scratch_offset = arena_offset + _aligned(plan.arena_bytes)
        self.scratch_bytes = _aligned(max((step.scratch_bytes for step in plan.all_steps), default=0))
        inner = [[each] for step in plan.steps for each in step.inner]
        self.threads = max(map(useful_threads, [*waves, *inner]), default=1)
        self.threads = min(max([self.threads, *[step.threads for step in plan.all_steps]]), MAX_THREADS)
        self.is_sparse = plan.is_sparse
        self.has_loops = any(step.is_loop for step in plan.steps)
        is_long = len(waves) > 1 and sum(step.nanoseconds for step in plan.steps) > _LONG_NANOSECONDS
        self.is_small = (
            self.threads == 1
            and self.scratch_offset + self.scratch_bytes <= SMALL_WORKSPACE_BYTES
            and not (is_long or self.has_loops)
            and not any(step.checks for step in plan.steps)
        )

        first_wave = self._add_records([self._wave(wave) for wave in waves], pointers=(0, 1, 2))
        sizes = (len(waves), arena_offset, self.scratch_offset, self.scratch_bytes, is_long)
        header = self._add_records([(id(np.ndarray), plan.input_count, first_wave, *sizes)], pointers=(2,))
        self._memory = np.array(self._words, np.uint64)
        start = self._memory.ctypes.data
        self._memory[self._pointers] = self._memory[self._pointers] * 8 + start
        self.address: int = start + 8 * header
        del self._words, self._pointers

    def rejection(self, workspace: int) -> BaseException:
        """The error for the check that failed in a run with this workspace."""
        step, _, number, value = ffi.cast("int64_t *", workspace)[0:4]
        if number == _OVERRUN:
            return InternalError(OVERRUN_MESSAGE)
        check = self._checks[int(step)][int(number)]
        return check.error(check.message.replace("{value}", str(value)))

    def raise_interruption(self, workspace: int) -> NoReturn:
        """Raise what a host step or a signal's handler did in a run with this workspace."""
        host.raise_fetched(workspace + 8 * _REJECTION_WORDS)

    def _add(self, words: Iterable[int]) -> int:
        position = len(self._words)
        self._words += words
        return position

    def _add_records(self, records: Sequence[Sequence[int]], pointers: tuple[int, ...]) -> int:
        position = len(self._words)
        for record in records:
            start = self._add(record)
            self._pointers += [start + field for field in pointers]
        return position

    def _wave(self, steps: Sequence[Step]) -> tuple[int, ...]:
        records = []
        buffers = tasks = 0
        for step in steps:
            kernel = self._exports[step.source.digest].address
            numbers = self._add(map(_bits, step.numbers))
            routines = self._add(map(self._address, step.routines))
            inner = self._add_records([self._wave([each]) for each in step.inner], pointers=(0, 1, 2))
            self._checks.append(step.checks)
            poison = self._poison([step], in_scratch=True)
            span = (buffers, tasks, tasks + step.tasks)
            records.append((kernel, numbers, routines, inner, poison, len(self._checks) - 1, *span))
            buffers += len(step.buffers)
            tasks += step.tasks
        first_step = self._add_records(records, pointers=(1, 2, 3, 4))
        locations = self._add(word for step in steps for at in step.buffers for word in self._location(at))
        return (
            first_step,
            locations,
            self._poison(steps, in_scratch=False),
            buffers,
            tasks,
            useful_threads(steps),
        )

    def _poison(self, steps: Sequence[Step], in_scratch: bool) -> int:
        chosen = [
            (*self._location(location), size, is_guard)
            for step in steps
            for location, size, is_guard in step.poison
            if (location.space == "scratch") == in_scratch
        ]
        return self._add([len(chosen), *[word for each in chosen for word in each]])

    def _address(self, routine: Source | HostCall) -> int:
        if isinstance(routine, Source):
            return self._exports[routine.digest].address
        self._callbacks.append(host.step(routine))
        return id(self._callbacks[-1])

    def _location(self, location: Location) -> tuple[int, int]:
        space, position = location
        return _SPACES[space], self._constant_addresses[position] if space == "constant" else position
