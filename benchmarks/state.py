"""What Python's state costs a compiled function: guards, captured arrays and a generator's draws."""

from functools import partial

import numpy as np

from benchmarks.measuring import best_of_turns, in_new_process, median_seconds, target
from benchmarks.overheads import milliseconds

SIDE, DRAWS = 3000, 20_000


class Model:
    def __init__(self, values):
        vars(self).update(zip("abcdefghijklmnopqrst", values, strict=True))

    def method(self, x):
        first = self.a + self.b + self.c + self.d + self.e + self.f + self.g + self.h + self.i + self.j
        return (
            x * first
            + self.k
            + self.l
            + self.m
            + self.n
            + self.o
            + self.p
            + self.q
            + self.r
            + self.s
            + self.t
        )


def of_arguments(x, *values):
    return x * sum(values[:10]) + sum(values[10:])


def metropolis(rng, x):
    chain = np.zeros(DRAWS)
    for i in range(DRAWS):
        proposal = x + rng.normal()
        if rng.random() < np.exp((x * x - proposal * proposal) / 2):
            x = proposal
        chain[i] = x
    return chain


def _times(calls, options):
    for call in calls:
        call()
    return best_of_turns([partial(median_seconds, call, options.budget) for call in calls], options.rounds)


def _targets(options):
    import lazytensor as lt

    x, values = np.ones(4), np.linspace(1, 2, 20).tolist()
    method, plain = _times(
        [partial(lt.jit(Model(values).method), x), partial(lt.jit(of_arguments), x, *values)], options
    )
    detail = f"method {method * 1e6:.1f} µs, arguments {plain * 1e6:.1f} µs"
    found = [target("A method that reads 20 attributes: extra µs", (method - plain) * 1e6, detail, at_most=2)]
    v = np.ones(SIDE)
    for order in "CF":
        matrix = np.array(np.random.default_rng(0).random((SIDE, SIDE)), order=order)
        calls = [partial(lt.jit(_times_matrix(matrix)), v), partial(lt.jit(np.matmul), matrix, v)]
        captured, passed = _times(calls, options)
        measure = f"A captured {SIDE:,} x {SIDE:,} matrix in {order} order / one passed in"
        found.append(
            target(measure, captured / passed, milliseconds(captured=captured, passed=passed), at_most=1.1)
        )
    calls = [partial(f, np.random.default_rng(0), 0.0) for f in (lt.jit(metropolis), metropolis)]
    np.testing.assert_array_equal(*[call() for call in calls])
    ours, python = _times(calls, options)
    return [
        *found,
        target(
            "Metropolis on a `Generator`: Python / ours", python / ours, milliseconds(ours=ours), at_least=20
        ),
    ]


def _times_matrix(matrix):
    return lambda v: matrix @ v


def state(options):
    """guards, captured arrays and NumPy's generators"""
    return {"targets": in_new_process(_targets, options)}
