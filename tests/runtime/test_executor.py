import gc
import pickle
import threading

import numpy as np
import pytest

from lazytensor import settings
from lazytensor.runtime import encoding, executor
from lazytensor.runtime.plan import Location
from tests.runtime.plans import (
    CHECKS,
    HEAVY,
    IN,
    OUT,
    REJECT_NEGATIVES,
    SLEEPER,
    adder,
    additions,
    check_additions,
    plan,
    source,
    step,
    threads_used,
)

pytestmark = pytest.mark.usefixtures("four_threads")


def test_every_kind_of_buffer_number_and_routine_reaches_the_kernel():
    root = source("return __builtin_cbrt(x);", signature="double {}(double x)")
    kernel = source("""
        const double *x = launch->buffers[0], *c = launch->buffers[1];
        double (*root)(double) = (double (*)(double))launch->routines[0];
        ((double *)launch->buffers[2])[task] =
            root(x[task * launch->numbers[0].integer]) * launch->numbers[1].real + c[task];""")
    arena = Location("arena", 128)
    steps = [
        step(kernel, [IN, Location("constant", 0), arena], [-1, 0.5], 3, routines=(root,)),
        step(adder(1), [arena, OUT], [3]),
    ]
    loaded = executor.LoadedPlan(plan(steps, [(3,)], arena_bytes=192, constants=[np.array([10.0, 20, 30])]))
    np.testing.assert_allclose(loaded(np.array([64.0, 8, 1])[::-1])[0], [11.5, 22, 33])


@pytest.mark.parametrize("tasks", [0, 1, 2, 3, 5, 511, 513, 100_003])
def test_each_task_runs_exactly_once(tasks):
    count = source("++((double *)launch->buffers[0])[task];")
    counters = np.zeros(tasks + 1)
    steps = [step(count, [Location("constant", 0)], [], tasks, HEAVY)] * 50
    executor.LoadedPlan(plan(steps, [], inputs=0, constants=[counters]))()
    assert counters.tolist() == [50] * tasks + [0]


def test_a_plan_with_no_steps():
    [result] = executor.LoadedPlan(plan([], [(0, 3)], inputs=0))()
    assert result.shape == (0, 3)


@pytest.mark.parametrize(("nanoseconds", "size"), [(10, 100), (HEAVY, 100), (HEAVY, 100_001)])
def test_scratch_and_arena_are_aligned_and_do_not_overlap(nanoseconds, size):
    kernel = source(
        """
        volatile char *mine = scratch;
        const int64_t size = launch->numbers[0].integer;
        for (int64_t i = 0; i < size; i++) mine[i] = (char)task;
        sched_yield();
        int64_t wrong = (uintptr_t)scratch % 64 + (uintptr_t)launch->buffers[0] % 64;
        for (int64_t i = 0; i < size; i++) wrong += mine[i] != (char)task;
        ((double *)launch->buffers[0])[task] = wrong;""",
        prelude="#include <sched.h>",
    )
    arena = Location("arena", 0)
    steps = [
        step(kernel, [arena], [size], 99, nanoseconds, scratch_bytes=size),
        step(adder(1), [arena, OUT], [99]),
    ]
    assert executor.LoadedPlan(plan(steps, [(99,)], inputs=0, arena_bytes=99 * 8))()[0].tolist() == [1] * 99


def test_threads_follow_the_estimate_and_the_setting():
    assert threads_used(nanoseconds=1000, microseconds=100)() == {threading.get_ident()}
    heavy = threads_used()
    assert 1 < len(heavy()) <= 4
    settings.set_num_threads(1)
    assert heavy() == {threading.get_ident()}
    settings.set_num_threads(10**6)
    check_additions(1, tasks=9, nanoseconds=HEAVY)


def test_independent_steps_run_side_by_side_only_when_that_pays():
    def threads(nanoseconds, beside):
        steps = [
            step(SLEEPER, [Location("output", n)], [5000], 1, nanoseconds, beside_previous=beside and n > 0)
            for n in range(16)
        ]
        return {
            int(result) for result in executor.LoadedPlan(plan(steps, [()] * 16, inputs=0, dtype=np.uint64))()
        }

    assert len(threads(HEAVY, beside=True)) > 1
    assert len(threads(HEAVY, beside=False)) == len(threads(100, beside=True)) == 1


def test_a_wave_never_reaches_back_past_a_step_that_must_wait():
    marks = [False, True, False, True, True]
    steps = [step(adder(1), [], nanoseconds=10**5, beside_previous=mark) for mark in marks]
    assert [len(wave) for wave in encoding.waves_of(steps)] == [2, 3]


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_the_first_rejected_value_is_reported_whichever_thread_finds_it(threads):
    settings.set_num_threads(threads)
    loaded = executor.LoadedPlan(plan([step(REJECT_NEGATIVES, [IN], [1000], 200, HEAVY, checks=CHECKS)], []))
    x = np.zeros(200_000)
    x[[99_500, 99_600, 100_000, 199_999]] = [-7, -8, -9, -5000]
    for _ in range(50):
        with pytest.raises(IndexError, match=r"index -7 is out of \{range\}"):
            loaded(x)
    x[:-1] = 0
    with pytest.raises(ValueError, match="far too low: -5000"):
        loaded(x)
    assert loaded(np.zeros(200_000)) == ()


def test_a_rejection_names_its_own_step_and_stops_later_ones():
    counter = np.zeros(1)
    steps = [
        step(REJECT_NEGATIVES, [IN], [1], 1, HEAVY, checks=CHECKS),
        step(REJECT_NEGATIVES, [IN], [2], 1, HEAVY, checks=CHECKS[::-1], beside_previous=True),
        step(adder(1), [IN, Location("constant", 0)], [1]),
    ]
    with pytest.raises(ValueError, match="far too low: -3"):
        executor.LoadedPlan(plan(steps, [], constants=[counter]))(np.array([1.0, -3]))
    assert counter[0] == 0


@pytest.mark.parametrize("size", [2**55, 2**62, 2**63, 2**200])
def test_impossible_sizes_raise_and_the_next_call_works(size):
    again = check_additions(1)
    steps = [step(adder(1), [IN, OUT], [1])]
    for impossible in (
        plan(steps, [(1,)], arena_bytes=size),
        plan([steps[0]._replace(scratch_bytes=size)], [(1,)]),
        plan(steps, [(size,)]),
        plan(steps, [(2, size), (1,)]),
    ):
        with pytest.raises(MemoryError, match="cannot allocate"):
            executor.LoadedPlan(impossible)(np.zeros(1))
        again()


def test_positions_beyond_32_bits():
    far = Location("arena", 2**32 + 64)
    steps = [step(adder(1), [IN, far], [2]), step(adder(2), [far, OUT], [2])]
    loaded = executor.LoadedPlan(plan(steps, [(2,)], arena_bytes=2**32 + 128))
    assert loaded(np.array([1.0, 2]))[0].tolist() == [4, 5]


def test_a_plan_that_pauses_for_signals_resumes_where_it_was():
    arena = Location("arena", 0)
    nap = step(SLEEPER, [Location("arena", 64)], [30_000], nanoseconds=HEAVY)
    steps = [step(adder(1), [IN, arena], [1]), *[nap, step(adder(1), [arena, arena], [1])] * 5]
    loaded = executor.LoadedPlan(plan([*steps, step(adder(1), [arena, OUT], [1])], [()], arena_bytes=128))
    assert loaded(np.zeros(1))[0] == 7
    seconds = loaded.step_seconds(np.zeros(1))
    assert len(seconds) == 12
    assert min(seconds) >= 0
    assert min(seconds[1:11:2]) >= 0.03  # a sleep never ends early


def test_the_gil_is_released():
    flags = np.zeros(2)
    handshake = source("volatile double *flags = launch->buffers[0]; flags[0] = 1; while (!flags[1]) {}")
    loaded = executor.LoadedPlan(plan([step(handshake, [IN])], []))
    thread = threading.Thread(target=loaded, args=[flags])
    thread.start()
    while not flags[0]:
        pass
    assert thread.is_alive()
    flags[1] = 1
    thread.join()


def test_thousands_of_steps_share_a_source():
    arena = Location("arena", 0)
    chain = [step(adder(1), [arena, arena], [4])] * 20_000
    steps = [step(adder(1), [IN, arena], [4]), *chain, step(adder(1), [arena, OUT], [4])]
    assert executor.LoadedPlan(plan(steps, [(4,)], arena_bytes=64))(np.zeros(4))[0].tolist() == [20_002] * 4


def test_subclasses_are_read_in_place_and_other_objects_refused(tmp_path):
    loaded = executor.LoadedPlan(additions(1))
    mapped = np.memmap(tmp_path / "data", np.float64, "w+", shape=(16,))
    assert loaded(mapped)[0].tolist() == [1] * 16
    for arguments in ([], [mapped, mapped], [np.float64(1)], [[0.0] * 16]):
        with pytest.raises(TypeError, match="takes 1 NumPy arrays"):
            loaded(*arguments)


@pytest.mark.parametrize(("amounts", "size"), [((1,), 16), ((1, 2), 16), ((1, 2), 20_000)])
def test_a_guarded_call_takes_only_arrays_like_its_examples(amounts, size):
    x = np.arange(float(size)).reshape(4, -1)
    call = executor.LoadedPlan(additions(*amounts, each=size)).guarded(x.copy())
    gc.collect()
    read_only = x.copy()
    read_only.flags.writeable = False
    for alike in (x, read_only, pickle.loads(pickle.dumps(x))):
        assert np.array_equal(call(alike), [x.ravel() + amount for amount in amounts])

    unaligned = np.zeros(x.nbytes + 1, np.uint8)[1:].view(np.float64).reshape(x.shape)
    swapped = x.astype(x.dtype.newbyteorder())
    layouts = [x[:2], x[::-1], x.ravel(), x[None], np.asfortranarray(x), unaligned, swapped]
    for other in (*layouts, x.view(np.int64), np.ma.array(x), x.tolist(), 1.0, None, np.float64(1)):
        assert call(other) is None
    assert call() is None
    assert call(x, x) is None


def test_results_are_fresh():
    loaded = executor.LoadedPlan(additions(1, 2, each=20_000))
    x = np.zeros(20_000)
    results = [*loaded(x), *loaded(x + 10)]
    assert [result[-1] for result in results] == [1, 2, 11, 12]
    assert all(result.flags.writeable and result.flags.c_contiguous for result in results)
