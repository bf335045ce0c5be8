"""Timing calls, keeping measurements apart, and stating their results."""

import contextlib
import functools
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

SHORTEST_SAMPLE_SECONDS = 2e-4
SETTLING_SECONDS = 0.25  # for the last engine's threads to stop spinning


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_seconds(call, budget):
    """The median time of a call, sampled for about `budget` seconds."""
    deadline = time.perf_counter() + budget
    batch = max(1, int(SHORTEST_SAMPLE_SECONDS / seconds(call)))
    samples = []
    while len(samples) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        samples.append((time.perf_counter() - start) / batch)
    return statistics.median(samples)


def best_of_turns(measurements, rounds):
    """The least result of each measurement. They take turns, so that a noisy spell slows them alike."""
    turns = [[measure() for measure in measurements] for _ in range(rounds)]
    return [min(results) for results in zip(*turns, strict=True)]


def new_process():
    """An executor with one fresh interpreter, so that no thread pool spins beside another's."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_new_process(fn, *args):
    with new_process() as process:
        return process.submit(fn, *args).result()


def in_turns(make_call, engines, options):
    """The time of `make_call(engine)()` for each engine, each in a process of its own.

    It is the median of its turns. With calls this long, the best turn is whichever met a quiet spell.
    """
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(new_process()) for _ in engines]

        def measure(process, engine):
            time.sleep(SETTLING_SECONDS)
            return process.submit(_seconds_of, make_call, engine, options.budget).result()

        turns = [list(map(measure, processes, engines)) for _ in range(options.rounds)]
        return [statistics.median(results) for results in zip(*turns, strict=True)]


def _seconds_of(make_call, engine, budget):
    return median_seconds(_made_once(make_call, engine), budget)


@functools.cache
def _made_once(make_call, engine):
    return make_call(engine)


@contextlib.contextmanager
def empty_caches():
    """Point the kernel caches of processes started in the block at a new folder, which is yielded."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LAZYTENSOR_CACHE_DIR"] = f"{folder}/lazytensor"
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/inductor"
        try:
            yield folder
        finally:
            os.environ.clear()
            os.environ.update(before)


def target(measure, value, detail="", *, at_most=None, at_least=None):
    """One row of the table of targets."""
    met = value <= at_most if at_least is None else value >= at_least
    goal = f"at most {at_most:.3g}" if at_least is None else f"at least {at_least:.3g}"
    return {"measure": measure, "value": value, "goal": goal, "met": bool(met), "detail": detail}
