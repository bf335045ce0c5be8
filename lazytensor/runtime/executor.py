"""Running plans. Python allocates the results, and C does the rest with the GIL released."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazytensor import settings
from lazytensor.errors import InternalError
from lazytensor.runtime import encoding, loader, memory, native
from lazytensor.runtime.constants import array_of
from lazytensor.runtime.encoding import EncodedPlan
from lazytensor.runtime.library import ffi
from lazytensor.runtime.plan import ArrayType, Plan, Source, cut_shape

Arrays = tuple[NDArray[Any], ...]
Guarded = Callable[..., Arrays | None]

_runtime: native.Runtime | None = None


def unloaded_runtime() -> list[Source]:
    """The runtime's source, until this process has loaded it."""
    return [] if _runtime else [native.source()]


class LoadedPlan:
    """A plan with its machine code. Any number of threads may call it at once."""

    def __init__(self, plan: Plan, lifted: Sequence[NDArray[Any]] = ()) -> None:
        """Compile whichever of its sources are in no cache."""
        global _runtime
        self.plan = plan
        self._outputs = [(output.shape, output.dtype, _bytes_of(output)) for output in plan.outputs]
        encoding.check_sizes(plan)
        self._default_threads = settings.default_threads()
        self._exports = loader.load(
            kernels=(step.source for step in plan.all_steps),
            routines=(
                routine for step in plan.all_steps for routine in step.routines if type(routine) is Source
            ),
            resident=unloaded_runtime(),
        )
        self._runtime = _runtime = _runtime or native.bind(self._exports[native.source().digest])
        self._constants = [array_of(constant, lifted) for constant in plan.constants]
        self._encoded = EncodedPlan(plan, encoding.waves_of(plan.steps), self._exports, self._constants)
        self._call = self._caller(native.Guard(None))

    def __call__(self, *arrays: NDArray[Any]) -> Arrays:
        """The results. The arrays are trusted to have the planned dtypes, shapes and strides."""
        results = self._call(*arrays)
        if results is None:
            results = self._call(*self._plain(arrays))
        if results is None:  # the arrays are plain, so this was a small plan's only other failure
            raise InternalError(encoding.OVERRUN_MESSAGE)
        return results

    def guarded(self, *examples: NDArray[Any]) -> Guarded:
        """The quickest way to call this plan: `call(*arguments)`, which accepts any objects at all.

        `examples` are arrays that the plan is right for; they are not kept. If there are as many arguments,
        each aligned and of exactly its example's type, dtype, shape and strides, `call` returns the tuple
        of results. Otherwise it runs nothing and returns None.
        """
        self._plain(examples)
        if not all(example.dtype.isnative for example in examples):
            raise TypeError("a plan reads only arrays in native byte order")
        return self._caller(native.Guard(examples))

    def step_seconds(self, *arrays: NDArray[Any]) -> list[float]:
        """Run the plan once, a step at a time, and return how long each step took."""
        encoded = EncodedPlan(self.plan, [[step] for step in self.plan.steps], self._exports, self._constants)
        seconds = np.zeros(len(self.plan.steps))
        run = _runner(self._runtime, encoded, self._default_threads, seconds.ctypes.data)
        with _outputs_to_cut(self.plan) as results:
            run(self._plain(arrays), results)
        return [float(duration) for duration in seconds]

    def _plain(self, arrays: Sequence[object]) -> Arrays:
        if len(arrays) != self.plan.input_count or not all(isinstance(a, np.ndarray) for a in arrays):
            given = ", ".join(type(array).__name__ for array in arrays)
            raise TypeError(f"this plan takes {self.plan.input_count} NumPy arrays, not ({given})")
        return tuple(map(np.asarray, arrays))

    def _caller(self, guard: native.Guard) -> Guarded:
        """Build the call from local names, since every look-up shows in the time of a small one.

        Each closure names `encoded` and `guard`, so it keeps alive the memory whose addresses it passes.
        """
        encoded, runtime, outputs = self._encoded, self._runtime, self._outputs
        plan, allocate = self.plan, _allocator(outputs)
        accepts, run_small_plan, empty = runtime.accepts, runtime.run_small_plan, np.empty
        run = _runner(runtime, encoded, self._default_threads)

        def call(*arrays: Any) -> Arrays | None:
            if not accepts(encoded.address, guard.address, id(arrays)):
                return None
            results = allocate()
            run(arrays, results)
            return results

        def call_small(*arrays: Any) -> Arrays | None:
            results = allocate()
            return (
                None if run_small_plan(encoded.address, guard.address, id(arrays), id(results)) else results
            )

        def call_small_with_one_result(*arrays: Any) -> Arrays | None:
            results = (empty(shape, dtype),)
            return (
                None if run_small_plan(encoded.address, guard.address, id(arrays), id(results)) else results
            )

        def call_and_cut(*arrays: Any) -> Arrays | None:
            if not accepts(encoded.address, guard.address, id(arrays)):
                return None
            with _outputs_to_cut(plan) as results:
                run(arrays, results)
                return _cut(plan, results)

        if plan.lengths:
            return call_and_cut
        if not encoded.is_small or any(size >= memory.POOLED_BYTES for _, _, size in outputs):
            return call
        if len(outputs) != 1:
            return call_small
        [(shape, dtype, _)] = outputs
        return call_small_with_one_result


def _bytes_of(output: ArrayType) -> int:
    # NumPy cannot describe even an empty array whose other axes multiply to too much.
    if math.prod(size or 1 for size in output.shape) * output.dtype.itemsize >> 63:
        raise MemoryError(f"cannot allocate a {output.dtype} array of shape {output.shape}")
    return math.prod(output.shape) * output.dtype.itemsize


def _allocator(outputs: Sequence[tuple[tuple[int, ...], np.dtype[Any], int]]) -> Callable[[], Arrays]:
    empty, pooled, threshold = np.empty, memory.pooled_array, memory.POOLED_BYTES

    def allocate() -> Arrays:
        results = []
        for shape, dtype, size in outputs:
            results.append(empty(shape, dtype) if size < threshold else pooled(shape, dtype, size))
        return tuple(results)

    return allocate


@contextlib.contextmanager
def _outputs_to_cut(plan: Plan) -> Iterator[Arrays]:
    """Those with run-time sizes are only lent."""
    blocks = [memory.take_sparse(_bytes_of(output)) if output.cuts else None for output in plan.outputs]
    try:
        yield tuple(
            np.ndarray(x.shape, x.dtype, ffi.buffer(block.pointer, block.size))
            if block
            else memory.fresh_array(x.shape, x.dtype)
            for x, block in zip(plan.outputs, blocks, strict=True)
        )
    finally:
        for block in filter(None, blocks):
            block.release()


def _cut(plan: Plan, results: Arrays) -> Arrays:
    lengths = results[-plan.lengths :]
    return tuple(
        array[tuple(map(slice, cut_shape(x.shape, x.cuts, lengths)))].copy() if x.cuts else array
        for x, array in zip(plan.outputs[: -plan.lengths], results, strict=False)
    )


def _runner(
    runtime: native.Runtime, encoded: EncodedPlan, default_threads: int, seconds: int = 0
) -> Callable[[Arrays, Arrays], None]:
    """A function that checks out a workspace and runs a plan in it."""
    run_plan, chosen_threads, take = (
        runtime.run_plan,
        settings.chosen_threads,
        memory.take_sparse if encoded.is_sparse else memory.take,
    )

    def run(inputs: Arrays, outputs: Arrays) -> None:
        threads = chosen_threads() or default_threads
        if threads > encoded.threads:
            threads = encoded.threads
        try:
            workspace = take(encoded.scratch_offset + threads * encoded.scratch_bytes)
        except MemoryError as error:
            raise MemoryError(f"{error} for temporary arrays") from None
        try:
            plan, address = encoded.address, workspace.address
            poll = encoded.has_loops and threading.current_thread() is threading.main_thread()
            wave = run_plan(plan, id(inputs), id(outputs), address, threads, 0, seconds, poll)
            while wave > native.FINISHED:  # a pause, in which Python raises KeyboardInterrupt if it is due
                wave = run_plan(plan, id(inputs), id(outputs), address, threads, wave, seconds, poll)
            if wave == native.REJECTED:
                raise encoded.rejection(address)
            if wave == native.INTERRUPTED:
                encoded.raise_interruption(address)
        finally:
            workspace.release()

    return run
