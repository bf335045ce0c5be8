"""Small hand-made plans. The processes that the tests start import this too."""

import hashlib

import numpy as np

from lazytensor.runtime import executor, templates
from lazytensor.runtime.plan import ArrayType, Check, Location, Plan, Source, Step

HEAVY = 10**7  # an estimate that is worth every thread
IN, OUT = Location("input", 0), Location("output", 0)


def source(body, signature="void {}(const lt_launch *launch, int64_t task, char *scratch)", prelude=""):
    digest = hashlib.sha256((prelude + signature + body).encode()).hexdigest()
    symbol = f"test_{digest[:16]}"
    text = f"{templates.fill('c/launch.h.j2')}\n{prelude}\n{signature.format(symbol)} {{\n{body}\n}}\n"
    return Source(digest, symbol, lambda: text)


def step(source, buffers, numbers=(), tasks=1, nanoseconds=10, **fields):
    defaults = {"routines": (), "checks": (), "scratch_bytes": 0, "beside_previous": False}
    return Step(
        source, tuple(buffers), tuple(numbers), tasks=tasks, nanoseconds=nanoseconds, **defaults | fields
    )


def plan(steps, outputs, inputs=1, arena_bytes=0, constants=(), dtype=np.float64):
    types = tuple(ArrayType(shape, np.dtype(dtype)) for shape in outputs)
    return Plan(inputs, types, tuple(constants), arena_bytes, tuple(steps))


def adder(amount):
    """Adds a literal to as many elements in each task as its first number says."""
    return source(f"""
        const double *x = launch->buffers[0];
        double *y = launch->buffers[1];
        const int64_t n = launch->numbers[0].integer;
        for (int64_t i = task * n; i < (task + 1) * n; i++) y[i] = x[i] + {amount};""")


def additions(*amounts, tasks=1, each=16, nanoseconds=10):
    """One result for each amount."""
    steps = [
        step(adder(amount), [IN, Location("output", position)], [each], tasks, nanoseconds)
        for position, amount in enumerate(amounts)
    ]
    return plan(steps, [(tasks * each,)] * len(amounts))


def check_additions(*amounts, tasks=1, each=16, nanoseconds=10):
    """Load and run `additions`, and return a function that runs it again."""
    loaded = executor.LoadedPlan(additions(*amounts, tasks=tasks, each=each, nanoseconds=nanoseconds))
    x = np.arange(float(tasks * each))

    def again():
        for amount, result in zip(amounts, loaded(x), strict=True):
            assert np.array_equal(result, x + amount)

    again()
    return again


REJECT_NEGATIVES = source("""
    const double *x = launch->buffers[0];
    const int64_t n = launch->numbers[0].integer;
    for (int64_t i = task * n; i < (task + 1) * n; i++)
        if (x[i] < 0) launch->reject(launch, x[i] < -1000, (int64_t)x[i]);""")
CHECKS = (Check(IndexError, "index {value} is out of {range}"), Check(ValueError, "far too low: {value}"))

# Sleeps for its first number of microseconds, then writes which thread it ran on.
SLEEPER = source(
    """
    nanosleep(&(struct timespec){.tv_nsec = launch->numbers[0].integer * 1000}, 0);
    ((uint64_t *)launch->buffers[0])[task] = (uint64_t)pthread_self();""",
    prelude="#include <pthread.h>\n#include <time.h>",
)


def threads_used(tasks=32, nanoseconds=HEAVY, microseconds=5000):
    """A function that runs sleeping tasks, and returns the threads that took part."""
    sleeping = step(SLEEPER, [OUT], [microseconds], tasks, nanoseconds)
    loaded = executor.LoadedPlan(plan([sleeping], [(tasks,)], inputs=0, dtype=np.uint64))
    return lambda: set(loaded()[0].tolist())
