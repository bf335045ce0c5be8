"""Plain Python loops beside Numba, and what their gradients cost."""

import ctypes
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import python_loop_workloads
from benchmarks.footprint import resident_bytes
from benchmarks.measuring import SETTLING_SECONDS, best_of_turns, in_new_process, median_seconds, target
from benchmarks.overheads import milliseconds
from benchmarks.python_loop_workloads import WORKLOADS

MORE_WORK = 10


def in_numba(function):
    """Serial, and in parallel if it has a loop to spread."""
    import numba

    python_loop_workloads.spread = numba.prange
    ways = [False, True] if "spread" in function.__code__.co_names else [False]
    return [numba.njit(function, parallel=parallel) for parallel in ways]


def gradient(name, work):
    import lazytensor as lt

    function, make = WORKLOADS[name]
    return partial(lt.grad(lambda *arguments: np.sum(function(*arguments) ** 2)), *make(work))


def times(name, options):
    """Of our value, our gradient, that at more work, and Numba's better way."""
    import lazytensor as lt

    function, make = WORKLOADS[name]
    ours = [partial(lt.jit(function), *make(1)), gradient(name, 1), gradient(name, MORE_WORK)]
    value, *_ = [call() for call in ours]
    peers = [partial(compiled, *make(1)) for compiled in in_numba(function)]
    for peer in peers:
        np.testing.assert_allclose(value, peer(), rtol=1e-9, atol=1e-12)
    python_loop_workloads.spread = range

    def measured(call):
        time.sleep(min(SETTLING_SECONDS, options.budget))
        return median_seconds(call, options.budget)

    found = best_of_turns([partial(measured, call) for call in (*ours, *peers)], options.rounds)
    return *found[:3], min(found[3:])


def gradient_bytes(name, work):
    call = gradient(name, work)
    call.func.program(*call.args)
    ctypes.CDLL(None).malloc_trim(0)  # or the call could use freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident_bytes("VmRSS")
    call()
    return resident_bytes("VmHWM") - before


def python_loops(options):
    """loops written in plain Python beside Numba, and their gradients (Linux)"""
    targets, leads = [], []
    for name in [name for name in WORKLOADS if name in options.only or not options.only]:
        value, slope, longer, numba = in_new_process(times, name, options)
        less, more = (in_new_process(gradient_bytes, name, work) for work in (1, MORE_WORK))
        leads.append(numba / value)
        scaled = f"`{name}`: gradient at {MORE_WORK} times the work"
        targets += [
            target(f"`{name}`: Numba / ours", leads[-1], milliseconds(numba=numba, ours=value), at_least=0.8),
            target(f"`{name}`: gradient / value", slope / value, milliseconds(gradient=slope), at_most=5),
            target(f"{scaled}, time", longer / slope, at_most=12),
            target(f"{scaled}, memory", more / less, f"{more >> 20:,} MiB", at_most=12),
        ]
    if leads:
        mean = statistics.geometric_mean(leads)
        targets.insert(0, target("Python loops: Numba / ours, geometric mean", mean, at_least=1.3))
    return {"targets": targets}
