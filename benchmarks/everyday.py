"""Adding `lt.jit` should never slow NumPy down: single calls beside NumPy, after checking their answers."""

import statistics
import time
from functools import partial

import numpy as np

from benchmarks.compare import SETTLE_SECONDS, advantage
from benchmarks.engines import OURS
from benchmarks.measuring import best_of_turns, in_new_process, median_seconds, seconds, target
from benchmarks.single_calls import EVERYDAY, FURTHER

CALLS = EVERYDAY | FURTHER
FLOOR = 0.9


def _row(name, options):
    import lazytensor as lt

    function, make = CALLS[name]
    arguments = make()
    calls = {OURS: partial(lt.jit(function), *arguments), "numpy": partial(function, *arguments)}
    first, wanted = {engine: seconds(call) for engine, call in calls.items()}, calls["numpy"]()
    tolerance = 1e-4 if wanted.dtype in (np.float32, np.complex64) else 1e-9
    np.testing.assert_allclose(calls[OURS](), wanted, tolerance, tolerance, err_msg=name, strict=True)

    def measured(call):
        time.sleep(min(SETTLE_SECONDS, options.budget))
        return median_seconds(call, options.budget / 2)

    times = best_of_turns([partial(measured, call) for call in calls.values()], options.rounds)
    row = {"first": first, "run": dict(zip(calls, times, strict=True)), "errors": {}}
    print(f"{name:24}{times[0] * 1e6:12.1f} µs{advantage(row['run']):8.2f}x", flush=True)
    return row


def _rows(names, options):
    return {name: _row(name, options) for name in names}


def _suite(calls, label, options):
    programs = in_new_process(_rows, [x for x in calls if x in options.only or not options.only], options)
    leads = {name: advantage(row["run"]) for name, row in programs.items()}
    if not leads:
        return {}
    mean = statistics.geometric_mean(leads.values())
    slower = ", ".join(f"`{name}` {lead:.2f}" for name, lead in leads.items() if lead < FLOOR)
    targets = [
        target(f"{label}: NumPy / ours, geometric mean", mean, f"{len(leads)} calls", at_least=2.2),
        target(f"{label}: NumPy / ours, worst", min(leads.values()), slower, at_least=FLOOR),
    ]
    return {"label": label, "programs": programs, "targets": targets}


def everyday(options):
    """everyday calls beside NumPy"""
    return _suite(EVERYDAY, "Everyday calls", options)


def further(options):
    """other calls, across the reference's table and in several dtypes"""
    return _suite(FURTHER, "Further calls", options)
