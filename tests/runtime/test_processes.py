"""Threads, fork, spawn, signals and exit, in real processes."""

import subprocess

import pytest

RACE = """
import threading
from concurrent.futures import ThreadPoolExecutor

barrier = threading.Barrier(6)

def racer(_):
    barrier.wait()
    again = check_additions(1, 2, tasks=64, each=512, nanoseconds=HEAVY)
    for _ in range(100):
        again()

with ThreadPoolExecutor(6) as threads:
    list(threads.map(racer, range(6)))
"""


def test_racing_threads_compile_once(sandbox):
    assert sandbox.run(RACE + "print(cache.info().compiled, cache.info().loaded)") == "2 0"


@pytest.mark.slow
def test_threads_race_to_trace_compile_and_call_one_function(sandbox):
    code = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        import lazytensor as lt

        function = lt.jit(lambda x: (x * 2 + 1).max(axis=1))
        barrier = threading.Barrier(6)

        def racer(seed):
            x = np.random.default_rng(seed).random((300, 1000))
            barrier.wait()
            return all(np.array_equal(function(x), (x * 2 + 1).max(axis=1)) for _ in range(20))

        with ThreadPoolExecutor(6) as threads:
            print(all(threads.map(racer, range(6))), cache.info().compiled)
    """
    assert sandbox.run(code) == "True 1"


def test_fork_and_spawn_after_the_pool_has_run_and_while_it_is_running(sandbox):
    code = """
        import multiprocessing, threading

        def child():
            check_additions(5, tasks=64, each=512, nanoseconds=HEAVY)
            assert len(threads_used()()) > 1

        if __name__ == "__main__":
            again = check_additions(1, tasks=64, each=512, nanoseconds=HEAVY)
            busy, done = threads_used(), threading.Event()

            def keep_busy():
                while not done.is_set():
                    busy()

            background = threading.Thread(target=keep_busy)
            for method in ("fork", "spawn", "start the thread", "fork", "fork"):
                if method == "start the thread":
                    background.start()
                    continue
                process = multiprocessing.get_context(method).Process(target=child)
                process.start()
                process.join()
                print(process.exitcode, end="")
                again()
            done.set()
    """
    assert sandbox.run_on_shared_cache(code) == "0000"


def test_fork_while_another_thread_is_compiling(sandbox):
    code = """
        import threading
        import subprocess, tempfile

        rendering, forked = threading.Event(), threading.Event()

        def render():
            rendering.set()
            forked.wait()
            return adder(2).render()

        check_additions(1)
        stuck = plan([step(adder(2)._replace(render=render), [IN, OUT], [1])], [(1,)])
        threading.Thread(target=executor.LoadedPlan, args=[stuck]).start()
        rendering.wait()
        if (child := os.fork()) == 0:
            check_additions(2)
            os._exit(7)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        forked.set()
    """
    assert sandbox.run(code) == "7"


def test_a_forked_child_does_not_share_results_or_pooled_memory(sandbox):
    code = """
        from lazytensor.runtime.memory import fresh_array
        kept = fresh_array((100_000,), np.float64)
        kept[:] = 1
        if (child := os.fork()) == 0:
            kept[:] = 2
            os._exit(0)
        os.waitpid(child, 0)
        print(kept.max())
    """
    assert sandbox.run(code) == "1.0"


def test_exit_while_threads_run(sandbox):
    code = """
        import threading
        running = threading.Barrier(4)

        def forever():
            again = check_additions(1, tasks=64, each=4096, nanoseconds=HEAVY)
            running.wait()
            while True:
                again()

        for _ in range(3):
            threading.Thread(target=forever, daemon=True).start()
        running.wait()
        print("leaving")
    """
    assert sandbox.run_on_shared_cache(code) == "leaving"


def test_results_may_outlive_the_modules_at_exit(sandbox):
    code = """
        from lazytensor.runtime import memory
        sys.kept = os.kept = memory, memory.fresh_array((100_000,), np.float64)
    """
    assert sandbox.run(code) == ""


def test_small_work_starts_no_thread_and_an_idle_pool_sleeps(sandbox):
    code = """
        import time

        def workers():
            others = sorted(set(os.listdir("/proc/self/task")) - before)
            lines = [line for task in others for line in open(f"/proc/self/task/{task}/status")]
            return [line.split()[1] for line in lines if line.startswith("State") or "ctxt_switches" in line]

        before = set(os.listdir("/proc/self/task"))
        check_additions(1, tasks=64, nanoseconds=5000)
        assert workers() == []
        threads_used()()
        while workers().count("S") < 3:
            time.sleep(0.01)
        time.sleep(0.1)
        asleep = workers()
        time.sleep(0.2)
        assert workers() == asleep, "a worker was scheduled"
        print(asleep.count("S"), len(threads_used()()) > 1)
    """
    assert sandbox.run_on_shared_cache(code) == "3 True"


def test_ctrl_c_stops_a_long_plan_between_kernels(sandbox):
    code = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        interrupt = source("raise(SIGINT);", prelude="#include <signal.h>")
        count = source("++*(double *)launch->buffers[0];")
        pair = [step(SLEEPER, [OUT], [1000], nanoseconds=10**6), step(count, [Location("constant", 0)])]
        counter = np.zeros(())
        steps = [step(interrupt, []), *pair * 2000]
        loaded = executor.LoadedPlan(plan(steps, [()], inputs=0, constants=[counter]))
        try:
            loaded()
        except KeyboardInterrupt:
            print(counter < 100)
        check_additions(1)
    """
    assert sandbox.run_on_shared_cache(code) == "True"


def test_loading_leaves_the_floating_point_mode_alone(sandbox):
    code = """
        check_additions(1, tasks=8, nanoseconds=HEAVY)
        print(float.fromhex("0x1p-1022") / float("4") > 0)
    """
    assert sandbox.run(code, CC=f"'{sandbox.cc}' -ffast-math") == "True"


def test_workers_take_on_the_callers_floating_point_mode(sandbox):
    code = """
        prelude = "#include <fenv.h>\\n#include <time.h>"
        round_up = source("fesetround(FE_UPWARD);", prelude=prelude)
        restore = source("fesetround(FE_TONEAREST);", prelude=prelude)
        report = source('''
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, 0);
            ((double *)launch->buffers[0])[task] = fegetround() == FE_UPWARD;''', prelude=prelude)
        first, second, third = (step(report, [Location("output", n)], [], 16, HEAVY) for n in range(3))
        steps = [first, step(round_up, []), second, step(restore, []), third]
        print([float(result.mean()) for result in executor.LoadedPlan(plan(steps, [(16,)] * 3, inputs=0))()])
    """
    assert sandbox.run_on_shared_cache(code) == "[0.0, 1.0, 0.0]"


@pytest.mark.slow
def test_memory_stays_flat_over_warm_calls_and_distinct_sizes(sandbox):
    code = """
        from lazytensor.runtime import memory
        memory.IDLE_BYTES = 8 << 20

        def resident_bytes():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        x = np.zeros(16)
        small = executor.LoadedPlan(additions(1))
        checked = executor.LoadedPlan(plan([step(REJECT_NEGATIVES, [IN], [16], checks=CHECKS)], [(16,)]))
        before = resident_bytes()
        for _ in range(100_000):
            small(x), checked(x)
        for size in range(1000):
            check_additions(1, each=16_000 + 50 * size)
        print(resident_bytes() - before < 16 << 20)
    """
    assert sandbox.run_on_shared_cache(code) == "True"


UNDER_A_SANITIZER = f"""{RACE}
import time
rejecting = executor.LoadedPlan(plan([step(REJECT_NEGATIVES, [IN], [4], 64, HEAVY, checks=CHECKS)], []))
wide = check_additions(1, tasks=5000, each=4, nanoseconds=HEAVY)
narrow = check_additions(1, 2, tasks=2, each=4096, nanoseconds=HEAVY)
sleeping = threads_used(microseconds=50)
for turn in range(200):
    wide(), narrow(), sleeping()
    time.sleep(0.002 * (turn % 4 == 0))
    try:
        rejecting(-np.arange(1.0, 257))
    except IndexError as error:
        assert "index -1 " in str(error)
"""

DELIBERATE_RACE = """
racy = source("usleep(1000); ++*(double *)launch->buffers[0];", prelude="#include <unistd.h>")
executor.LoadedPlan(plan([step(racy, [OUT], [], 64, HEAVY)], [()], inputs=0))()
"""


def sanitized(flag, library):
    path = subprocess.run(["gcc", f"-print-file-name={library}"], capture_output=True, text=True, check=True)
    return {"CC": f"gcc -g -fsanitize={flag} -fno-sanitize-recover=all", "LD_PRELOAD": path.stdout.strip()}


@pytest.mark.slow
def test_the_pool_under_thread_sanitizer(sandbox):
    variables = sanitized("thread", "libtsan.so")
    assert sandbox.run(UNDER_A_SANITIZER + "print('clean')", **variables) == "clean"
    with sandbox.start(DELIBERATE_RACE, **variables) as process:
        assert "data race" in process.communicate()[1]


@pytest.mark.slow
def test_the_runtime_under_address_and_undefined_behaviour_sanitizers(sandbox):
    variables = sanitized("address,undefined", "libasan.so") | {"ASAN_OPTIONS": "detect_leaks=0"}
    assert sandbox.run(UNDER_A_SANITIZER + "print('clean')", **variables) == "clean"


def test_without_a_compiler_numpy_runs_after_one_warning_unless_c_is_required(sandbox):
    code = """
        sys.modules["ziglang"] = None
        import lazytensor as lt

        x = np.arange(50_000.0)
        assert np.array_equal(lt.jit(lambda x: x * x)(x), x * x)
        assert np.array_equal(lt.grad(lambda x: (x * x).sum())(x), 2 * x)
        assert np.array_equal((lt.asarray(x) + 1).numpy(), x + 1)
        os.environ["LAZYTENSOR_BACKEND"] = "c"
        try:
            lt.jit(lambda x: x - 1)(x)
        except lt.LazyTensorError as error:
            print(error)
    """
    printed = sandbox.run(code, warnings=1, CC="", PATH=sandbox.temporary, LAZYTENSOR_BACKEND="auto")
    assert "pip install ziglang" in printed
    assert not list(sandbox.cache.rglob("*.entry"))


@pytest.mark.slow
def test_memory_stays_flat_through_the_public_interface(sandbox):
    code = """
        import warnings
        import lazytensor as lt

        def resident_bytes():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        scaled, row = lt.jit(lambda x, rate: x * rate), lt.placeholder("n")
        program, x = lt.compile([row], row + 1), np.ones(16)

        def work(calls, sizes):
            for call in range(calls):
                assert scaled(x, call / 2)[0] == call / 2 and program(x)[0] == 2
            for size in sizes:
                data = np.ones(size)
                assert scaled(data, 2.0)[-1] == program(data)[-1] == (lt.asarray(data) + 1).numpy()[-1] == 2

        warnings.simplefilter("ignore", UserWarning)  # of retracing
        work(1000, range(5000, 5600))
        before = resident_bytes()
        work(100_000, range(5600, 7600))
        print(resident_bytes() - before)
    """
    assert int(sandbox.run_on_shared_cache(code)) < 4 << 20
