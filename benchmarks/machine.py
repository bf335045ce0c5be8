"""The machine's measured limits, and how near each program comes to them."""

import ctypes
import functools
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np

from benchmarks import odd_workloads, workloads
from benchmarks.engines import ENGINES, OURS
from benchmarks.measuring import best_of_turns, median_seconds
from lazytensor import settings
from lazytensor.runtime import compiler, target


@functools.lru_cache(maxsize=64)
def loops(real="float", reads=1, writes=0):
    """machine.c, built for this CPU."""
    cpu = target.host()
    defined = {"REAL": real, "READS": reads, "WRITES": writes}
    defined |= {"VECTOR_BYTES": cpu.vector_bytes, "CHAINS": cpu.vector_registers * 3 // 4}
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    flags += [f"-D{name}={value}" for name, value in defined.items()]
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_suffix(".c"), f"{folder}/machine.so"
        subprocess.run([*compiler.find().command, *flags, source, "-o", built], check=True)
        library = ctypes.CDLL(built)
    library.stream.argtypes = [ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64]
    library.multiply_add.argtypes = [ctypes.c_int64]
    library.stream.restype = library.multiply_add.restype = ctypes.c_int64
    return library


def best_rate(workers, options):
    """The most work per second of threads that each run `worker(repeats)`, which says how much it did."""
    with ThreadPoolExecutor(len(workers)) as threads:

        def trial(repeats):
            start = time.perf_counter()
            done = sum(threads.map(lambda worker: worker(repeats), workers))
            return done, time.perf_counter() - start

        repeats = 1
        while trial(repeats)[1] < options.budget / 6:
            repeats *= 2
        return max(done / elapsed for done, elapsed in (trial(repeats) for _ in range(3)))


def flops_per_second(dtype, options):
    library = loops({4: "float", 8: "double"}[dtype.itemsize])
    return best_rate([library.multiply_add] * settings.num_threads(), options)


def bytes_per_second(read, written, options):
    """The best bandwidth over a working set of this size, with about this mix of reads and writes."""
    writes, streams = Fraction(written, read + written).limit_denominator(8).as_integer_ratio()
    count = settings.num_threads()
    shares = [np.ones((read + written) // count, np.uint8) for _ in range(count)]

    def rate(copies):
        stream = loops(reads=copies * (streams - writes), writes=copies * writes).stream
        return best_rate([functools.partial(stream, s.ctypes.data, s.nbytes) for s in shares], options)

    return max(rate(copies) for copies in (1, 2, 4) if copies * streams <= 8)


def limit(workload, options):
    """The limit, and our share of it. The two take turns, so that a noisy spell slows them alike."""
    args = workload.args(np.random.default_rng(0))
    read = sum(a.nbytes for a in args) - workload.unread_bytes
    written = sum(result.nbytes for result in workload.examples_of_results(args))
    work = workload.flops or read + written

    def least_seconds():
        if workload.flops:
            return work / flops_per_second(args[0].dtype, options)
        return work / bytes_per_second(read, written, options)

    call = ENGINES[OURS](workload, args)
    call()
    least, ours = best_of_turns([least_seconds, lambda: median_seconds(call, options.budget)], options.rounds)
    rate = work / least / 1e9
    text = (
        f"{rate:.0f} GFLOP/s in {args[0].dtype}"
        if workload.flops
        else f"{rate:.1f} GB/s over {work / 1e6:.0f} MB"
    )
    return {"limit": text, "share": least / ours}


def limits(options):
    """our share of the memory bandwidth at each program's size, or of the peak rate of multiply-adds"""
    found = {}
    for suite in (workloads.WORKLOADS, odd_workloads.WORKLOADS):
        for name, workload in suite.chosen(options.only).items():
            if workload.flops or workload.memory_bound:
                found[name] = limit(workload, options)
                print(f"{name:28}{found[name]['share']:5.0%} of {found[name]['limit']}", flush=True)
    return {"limits": found}
