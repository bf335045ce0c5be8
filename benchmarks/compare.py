"""Time lazytensor beside its peers on the same programs, after checking its answers.

Each engine runs in a process of its own, and the engines take turns over several rounds.
"""

import contextlib
import functools
import statistics
import time

import numpy as np

from benchmarks import loop_workloads, odd_workloads, weak_workloads, workloads
from benchmarks.engines import COMPILERS, ENGINES, OURS
from benchmarks.measuring import best_of_turns, median_seconds, new_process, seconds, target

PROGRAMS = workloads.WORKLOADS | odd_workloads.WORKLOADS | loop_workloads.WORKLOADS | weak_workloads.WORKLOADS
SETTLE_SECONDS = 0.15  # OpenBLAS's threads spin for 0.1 s after a call
OVERHEAD_PROGRAM = "tiny_add"  # it times the call alone, so it has a target of its own


@functools.lru_cache(maxsize=1)
def prepared(engine, name):
    args = PROGRAMS[name].args(np.random.default_rng(0))
    return args, ENGINES[engine](PROGRAMS[name], args)


def verify(workload):
    """Check lazytensor on inputs that it is not timed on, and that it leaves them alone."""
    args, pristine = (workload.args(np.random.default_rng(1)) for _ in range(2))
    workload.check(pristine, ENGINES[OURS](workload, args)())
    if not all(map(np.array_equal, args, pristine)):
        raise AssertionError("inputs were changed")


def first_call(engine, name):
    """Seconds for the first call, None if the engine has no such job, or the text of its error."""
    try:
        args, call = prepared(engine, name)
        if call is None:
            return None
        elapsed = seconds(call)
        if engine == OURS:
            verify(PROGRAMS[name])
        if engine in (OURS, "numba"):  # Numba runs another text of the program
            PROGRAMS[name].check(args, call())
    except Exception as error:
        return f"{type(error).__name__}: {error}"[:160]
    return elapsed


def warm_call(engine, name, budget):
    return median_seconds(prepared(engine, name)[1], budget)


def measure(processes, name, options):
    def ask(engine, fn, *args):
        time.sleep(SETTLE_SECONDS)
        return processes[engine].submit(fn, engine, name, *args).result()

    first = {engine: ask(engine, first_call) for engine in processes}
    ready = [engine for engine, result in first.items() if isinstance(result, float)]
    turns = [functools.partial(ask, engine, warm_call, options.budget) for engine in ready]
    return {
        "first": {engine: first[engine] for engine in ready},
        "run": dict(zip(ready, best_of_turns(turns, options.rounds), strict=True)),
        "errors": {engine: result for engine, result in first.items() if isinstance(result, str)},
    }


def advantage(times, peers=ENGINES):
    """The fastest peer's time over ours: None without a peer, and 0 where we have no result."""
    theirs = [elapsed for engine, elapsed in times.items() if engine in peers and engine != OURS]
    if not theirs:
        return None
    return min(theirs) / times[OURS] if OURS in times else 0.0


def summary(programs, label):
    """The targets that a suite's times are held to."""

    def ratios(key, peers):
        found = {name: advantage(row[key], peers) for name, row in programs.items()}
        return {name: ratio for name, ratio in found.items() if ratio is not None}

    def mean(found):
        return statistics.geometric_mean(found.values()) if min(found.values()) else 0.0

    if run := ratios("run", ENGINES):
        yield target(f"{label}: best peer / ours, geometric mean", mean(run), at_least=2)
    if others := [name for name in run if name != OVERHEAD_PROGRAM]:
        worst = min(others, key=run.get)
        yield target(f"{label}: best peer / ours, worst", run[worst], f"`{worst}`", at_least=0.95)
    if (overhead := ratios("run", ["jax"]).get(OVERHEAD_PROGRAM)) is not None:
        yield target(f"`{OVERHEAD_PROGRAM}`: JAX / ours", overhead, at_least=2)
    if first := ratios("first", COMPILERS):
        yield target(f"{label}: first call, best compiler / ours, geometric mean", mean(first), at_least=0.8)


def compare(suite, label, options):
    programs = {}
    print(f"{'microseconds (first call, s)':28}" + "".join(f"{engine:>19}" for engine in options.engines))
    with contextlib.ExitStack() as stack:
        processes = {engine: stack.enter_context(new_process()) for engine in options.engines}
        for name in suite.chosen(options.only):
            row = programs[name] = measure(processes, name, options)
            cells = {e: f"{t * 1e6:.1f} ({row['first'][e]:.2f})" for e, t in row["run"].items()}
            line = f"{name:28}" + "".join(f"{cells.get(engine, '-'):>19}" for engine in options.engines)
            ratio = advantage(row["run"])
            print(line, f"{ratio:8.2f}x" if ratio else "", row["errors"] or "", flush=True)
    targets = list(summary(programs, label)) if OURS in options.engines else []
    return {"label": label, "programs": programs, "targets": targets}


def main_programs(options):
    """the main programs beside NumPy, JAX, PyTorch and torch.compile"""
    return compare(workloads.WORKLOADS, "Main programs", options)


def odd_programs(options):
    """other programs, at odd sizes and in both float widths"""
    return compare(odd_workloads.WORKLOADS, "Odd sizes", options)


def weak_programs(options):
    """programs on which lazytensor is known to lose"""
    return compare(weak_workloads.WORKLOADS, "Known losses", options) | {"targets": []}
