"""How memory and time grow with the data."""

import re
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.engines import jitted
from benchmarks.measuring import best_of_turns, in_new_process, median_seconds, target
from benchmarks.overheads import milliseconds
from benchmarks.suite import leaves
from benchmarks.workloads import WORKLOADS

# The bytes of the largest array that NumPy would store on the way.
LARGEST_INTERMEDIATE = {
    "softmax": lambda x: x.nbytes,
    "layernorm_grad": lambda x, *_: x.nbytes,
    "nearest_centre": lambda points, centres: points.nbytes * len(centres),
    "nbody": lambda position, _: position.nbytes * len(position),
}
# Programs whose work is linear in the first axis of these arguments.
GROWING_ARGUMENTS = {
    "arithmetic": (0, 1, 2),
    "heat_step": (0,),
    "softmax": (0,),
    "layernorm_grad": (0, 3),
    "channel_stats": (0,),
    "column_summary": (0,),
}


def resident_bytes(field):
    """What Linux counts for this process: VmRSS is now, and VmHWM the most so far."""
    return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) << 10


def extra_bytes(name, files):
    """An upper bound on the memory that the first call touches beyond its inputs and results."""
    import lazytensor as lt

    args = [np.load(file) for file in files]  # making them here would raise the peak
    lt.jit(lambda x: lt.sum(lt.sin(x)))(np.broadcast_to(1.0, 1 << 22))  # loads the runtime and its threads
    fn = jitted(WORKLOADS[name])
    if not fn.program(*args).kernels:
        raise RuntimeError("the program has no kernels")
    before = resident_bytes("VmRSS")
    result = fn(*args)
    return max(0, resident_bytes("VmHWM") - before - sum(leaf.nbytes for leaf in leaves(result)))


def peak_memory(options):
    """peak resident memory beyond inputs and outputs (Linux)"""
    rows = []
    for name, largest in LARGEST_INTERMEDIATE.items():
        args = WORKLOADS[name].args(np.random.default_rng(0))
        with tempfile.TemporaryDirectory() as folder:
            files = [f"{folder}/{i}.npy" for i in range(len(args))]
            for file, array in zip(files, args, strict=True):
                np.save(file, array)
            in_new_process(extra_bytes, name, files)  # fills the cache, so that compiling is not counted
            extra = in_new_process(extra_bytes, name, files)
        measure = f"`{name}`: peak extra memory / NumPy's largest intermediate"
        detail = f"{extra >> 10:,} KiB of {largest(*args) >> 10:,}"
        rows.append(target(measure, extra / largest(*args), detail, at_most=0.1))
    return {"targets": rows}


def small_and_large_seconds(name, options):
    args, growing = WORKLOADS[name].args(np.random.default_rng(0)), GROWING_ARGUMENTS[name]
    rows = -(-(options.megabytes << 20) // sum(args[i][0].nbytes for i in growing))
    fn = jitted(WORKLOADS[name])

    def measurement(length):
        sized = [np.resize(a, (length, *a.shape[1:])) if i in growing else a for i, a in enumerate(args)]
        fn(*sized)
        return partial(median_seconds, lambda: fn(*sized), options.budget)

    return best_of_turns([measurement(rows), measurement(10 * rows)], options.rounds)


def scaling(options):
    """the time for ten times the elements, with both sizes out of cache"""
    rows = []
    for name in GROWING_ARGUMENTS:
        small, large = in_new_process(small_and_large_seconds, name, options)
        detail = f"from {options.megabytes} MiB: {milliseconds(small=small, large=large)}"
        rows.append(target(f"`{name}`: time for ten times the elements", large / small, detail, at_most=12))
    return {"targets": rows}
