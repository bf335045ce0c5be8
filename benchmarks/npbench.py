"""NPBench's plain NumPy kernels, unchanged, beside the suite's own Numba and JAX ports."""

import argparse
import json
import statistics

from benchmarks.compare import advantage
from benchmarks.engines import OURS
from benchmarks.measuring import target
from benchmarks.npbench_jobs import NO_REAL_GRADIENT, PORTS, judge_slopes, measure, module_of

TIMEOUT_SECONDS = 60


def _rows(options, grad):
    job = argparse.Namespace(
        suite=options.npbench, grad=grad, preset="S" if grad else options.preset, timeout=TIMEOUT_SECONDS
    )
    engines = [e for e in PORTS if e in options.engines and not (grad and e == "numba")]
    for path in sorted(options.npbench.glob("bench_info/*.json")):
        if grad and path.stem in NO_REAL_GRADIENT:
            continue
        info, row = json.loads(path.read_text())["benchmark"], {}
        for engine in dict.fromkeys([*engines, "numpy"]):
            files = {
                port: options.npbench / f"{module_of(info, port).replace('.', '/')}.py"
                for port in PORTS[engine]
            }
            answers = [measure(job, info, engine, port) for port, file in files.items() if file.exists()]
            row[engine] = min(answers, key=lambda answer: answer.get("run", float("inf")), default={})
        if grad:
            judge_slopes(row)
        print(path.stem, row[OURS], flush=True)
        yield path.stem, as_program(row)


def as_program(row):
    """A peer's port that fails is only left out."""
    times = {key: {engine: x[key] for engine, x in row.items() if key in x} for key in ("run", "first")}
    return times | {"errors": {OURS: row[OURS]["error"]} if "error" in row[OURS] else {}}


def _lead(label, programs, peers, goal, least=None):
    leads = {name: x for name, row in programs.items() if (x := advantage(row["run"], peers))}
    if leads:
        mean, worst = statistics.geometric_mean(leads.values()), min(leads, key=leads.get)
        yield target(f"{label} / ours, geometric mean", mean, f"{len(leads)} kernels", at_least=goal)
        if least:
            yield target(f"{label} / ours, worst", leads[worst], f"`{worst}`", at_least=least)


def summary(programs, grad):
    label = "NPBench gradients" if grad else "NPBench"
    firsts = [row["first"][OURS] for row in programs.values() if OURS in row["first"]]
    targets = [target(f"{label}: kernels that are right", len(firsts), at_least=len(programs))]
    if grad:
        targets += _lead(f"{label}: JAX", programs, ["jax"], 6, 0.5)
    else:
        targets += _lead(f"{label}: Numba", programs, ["numba"], 2)
        targets += _lead(f"{label}: best peer", programs, ["numpy", "numba", "jax"], 2, 0.7)
        targets.append(target(f"{label}: first call, median seconds", statistics.median(firsts), at_most=1))
        targets.append(target(f"{label}: first call, most seconds", max(firsts), at_most=6))
    return {"label": label, "programs": programs, "targets": targets}


def kernels(options):
    """NPBench's kernels, given --npbench"""
    return summary(dict(_rows(options, grad=False)), grad=False) if options.npbench else {}


def gradients(options):
    """their gradients beside JAX's, given --npbench"""
    return summary(dict(_rows(options, grad=True)), grad=True) if options.npbench else {}
