"""Markdown tables and a chart of the results."""

import importlib.metadata
import platform
import subprocess

from benchmarks.compare import advantage
from benchmarks.engines import ENGINES, OURS
from lazytensor import settings
from lazytensor.runtime import compiler, target

TITLES = {
    OURS: "lazytensor",
    "numpy": "NumPy",
    "jax": "JAX",
    "torch": "PyTorch",
    "inductor": "torch.compile",
    "numba": "Numba",
}
AHEAD, BEHIND, INK = "#2a78b5", "#d9662b", "#333333"


def setting():
    """The hardware and software, as a sentence."""
    cpu = target.processor()
    banner = subprocess.check_output([*compiler.find().command, "--version"], text=True).splitlines()[0]
    installed = {package.name.lower(): package.version for package in importlib.metadata.distributions()}
    peers = [
        f"{TITLES[name]} {installed[name]}"
        for name in ("numpy", "jax", "torch", "numba")
        if name in installed
    ]
    return (
        f"{cpu.family} ({', '.join(cpu.model)}), {settings.num_threads()} threads, "
        f"{8 * target.host().vector_bytes}-bit vectors; {banner}; "
        f"Python {platform.python_version()}, {', '.join(peers)}."
    )


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def targets_table(targets):
    rows = [
        [
            t["measure"],
            f"{t['value']:.{2 if t['value'] >= 0.1 else 3}f}",
            t["goal"],
            "yes" if t["met"] else "**no**",
            t["detail"],
        ]
        for t in targets
    ]
    return table(["Measure", "Result", "Target", "Met", "Detail"], rows)


def times_table(programs):
    engines = [e for e in ENGINES if any(e in row["run"] or e in row["errors"] for row in programs.values())]

    def cell(row, engine):
        if engine not in row["run"]:
            return "failed" if engine in row["errors"] else "-"
        microseconds = row["run"][engine] * 1e6
        return f"{microseconds:,.{0 if microseconds >= 100 else 1}f} ({row['first'][engine]:.2f})"

    def ratio(row):
        return f"{found:.2f}" if (found := advantage(row["run"])) else "-"

    rows = [[f"`{name}`", *(cell(row, e) for e in engines), ratio(row)] for name, row in programs.items()]
    return table(["Program", *(TITLES[e] for e in engines), "Best peer / ours"], rows)


def limits_table(limits):
    rows = [[f"`{name}`", row["limit"], f"{row['share']:.0%}"] for name, row in limits.items()]
    return table(["Program", "The machine's limit", "Our share of it"], rows)


def suites(results):
    return {result["label"]: result["programs"] for result in results.values() if result.get("programs")}


def markdown(results):
    """All the tables, from each part's result."""
    sections = sorted({result["setting"] for result in results.values()})
    if targets := [row for result in results.values() for row in result.get("targets", [])]:
        sections += ["## Targets", targets_table(targets)]
    for label, programs in suites(results).items():
        note = "Microseconds per call, and in brackets the seconds for the first call with an empty cache."
        sections += [f"## {label}", note, times_table(programs)]
    if "limits" in results:
        sections += ["## The machine's limits", limits_table(results["limits"]["limits"])]
    return "\n\n".join(sections) + "\n"


def draw_chart(results, path):
    """Bars of the best peer's time over ours, a panel to a suite. Says whether there were any to draw."""
    panels = {}
    for label, programs in suites(results).items():
        if bars := sorted((r, name) for name, row in programs.items() if (r := advantage(row["run"]))):
            panels[label] = bars
    if not panels:
        return False

    import matplotlib
    from matplotlib.figure import Figure

    ratios = [1, *(ratio for bars in panels.values() for ratio, _ in bars)]
    tallest, columns = max(map(len, panels.values())), []
    for label, bars in panels.items():  # two short panels share a column
        if (
            columns
            and columns[-1][0] == columns[-1][1]
            and 2 * max(len(bars), len(panels[columns[-1][0]])) < tallest
        ):
            columns[-1][1] = label
        else:
            columns.append([label, label])
    figure = Figure((5.5 * len(columns), 1.2 + 0.23 * tallest), layout="constrained")
    for label, axes in figure.subplot_mosaic(list(zip(*columns, strict=True))).items():
        bars = panels[label]
        colours = [AHEAD if ratio >= 1 else BEHIND for ratio, _ in bars]
        drawn = axes.barh([name for _, name in bars], [ratio - 1 for ratio, _ in bars], left=1, color=colours)
        axes.bar_label(drawn, [f"{ratio:.2f}" for ratio, _ in bars], padding=3, fontsize=8, color=INK)
        axes.axvline(1, color=INK, linewidth=0.8)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(title=label, xlabel="best peer's time / lazytensor's (higher is better)")
        axes.set(xlim=(min(ratios) / 1.7, max(ratios) * 1.7), ylim=(-0.7, len(bars) - 0.3))
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(left=False, labelsize=9)
    with matplotlib.rc_context({"svg.hashsalt": "lazytensor", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
    return True
