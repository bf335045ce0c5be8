"""Measure lazytensor against its peers and its targets. Run nothing else meanwhile.

Each part's result is kept in the output folder, and the tables and chart there cover the latest result of
every part. The exit status is 1 when an engine fails or lazytensor answers wrongly, not when it is slow.
"""

import argparse
import json
import os
import sys
from pathlib import Path

from benchmarks import (
    cluster,
    compare,
    epidemic,
    everyday,
    footprint,
    gaussian_process,
    large_graphs,
    loops,
    machine,
    npbench,
    overheads,
    python_loops,
    report,
    state,
    unmodified,
)
from benchmarks.engines import ENGINES
from benchmarks.measuring import empty_caches

PARTS = {
    "npbench": npbench.kernels,
    "npgrad": npbench.gradients,
    "everyday": everyday.everyday,
    "further": everyday.further,
    "compare": compare.main_programs,
    "odd": compare.odd_programs,
    "loops": loops.loops,
    "python": python_loops.python_loops,
    "state": state.state,
    "ode": epidemic.epidemic,
    "weak": compare.weak_programs,
    "numpy": unmodified.unmodified,
    "gp": gaussian_process.gaussian_process,
    "cluster": cluster.cluster,
    "limits": machine.limits,
    "start": overheads.warm_start,
    "lazy": overheads.lazy_arrays,
    "collate": overheads.collating,
    "memory": footprint.peak_memory,
    "scaling": footprint.scaling,
    "graphs": large_graphs.large_graphs,
}


def names(text):
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_options():
    listing = [f"  {name:9}{part.__doc__}" for name, part in PARTS.items()]
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["parts:", *listing, "  report   only write the tables and chart again"]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", default=list(PARTS), metavar="PART", help="what to run (default: everything)")
    add("--only", type=names, default=[], help="programs or groups, for the parts that list programs")
    add(
        "--engines",
        type=names,
        default=list(ENGINES),
        help=f"for the parts with peers: {','.join(ENGINES)}",
    )
    add("--npbench", type=Path, metavar="CLONE", help="a clone of spcl/npbench, kept outside the project")
    add("--preset", default="M", help="NPBench's sizes (%(default)s)")
    add("--rounds", type=int, default=3, help="turns that each engine takes (%(default)s)")
    add("--budget", type=float, default=0.3, help="seconds per engine and round (%(default)s)")
    add("--megabytes", type=int, default=128, help="the smaller input size, for scaling (%(default)s)")
    add("--operations", type=int, default=50_000, help="the longer chain, for graphs (%(default)s)")
    add("--depth", type=int, default=48, help="chained diamonds and stencils, for graphs (%(default)s)")
    add("--out", type=Path, default=Path("out/bench"), help="the output folder (%(default)s)")
    options = parser.parse_args()
    programs = [
        *compare.PROGRAMS,
        *python_loops.WORKLOADS,
        *everyday.CALLS,
        *sorted({workload.group for workload in compare.PROGRAMS.values()}),
    ]
    for kind, given, known in [
        ("part", options.parts, [*PARTS, "report"]),
        ("engine", options.engines, ENGINES),
        ("program or group", options.only, programs),
    ]:
        if unknown := [name for name in given if name not in known]:
            parser.error(f"no {kind} is named {unknown[0]!r}; choose from {', '.join(known)}")
    if min(options.rounds, options.megabytes, options.operations // 40, options.depth // 2) < 1:
        parser.error("--rounds and --megabytes must be at least 1, --operations 40, and --depth 2")
    return options


def main():
    options = parse_options()
    for pinned in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # these would slow NumPy's matmul
        os.environ.pop(pinned, None)
    options.out.mkdir(parents=True, exist_ok=True)
    files = {name: options.out / f"{name}.json" for name in PARTS}
    failed = False
    for name in (name for name in options.parts if name in PARTS):
        print(f"\n{name}: {PARTS[name].__doc__}", flush=True)
        with empty_caches():
            setting = report.setting()  # first, since starting a Dask cluster changes the environment
            result = PARTS[name](options) | {"setting": setting}
        files[name].write_text(json.dumps(result, indent=1))
        if result.get("targets"):
            print(report.targets_table(result["targets"]), flush=True)
        failed |= any(row["errors"] for row in result.get("programs", {}).values())

    results = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
    tables, chart = options.out / "performance.md", options.out / "performance.svg"
    tables.write_text(report.markdown(results))
    print(f"\nWrote {tables}" + (f" and {chart}" if report.draw_chart(results, chart) else ""))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
