"""Measure real models beside ONNX Runtime, PyTorch and JAX, in float32. Run nothing else meanwhile.

Each engine has a process of its own, and must give PyTorch's answer before it is timed. The tables in the
output folder cover the latest result of every measure. The exit status is 1 when an engine fails or
answers wrongly, not when it is slow.
"""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import models_inference as inference
from benchmarks.engines import OURS
from benchmarks.measuring import empty_caches, in_new_process, in_turns, seconds, target
from benchmarks.models_training import training

TITLES = {
    OURS: "lazytensor",
    "onnx": "ONNX Runtime",
    "torch": "PyTorch",
    "torch-nhwc": "PyTorch, channels last",
    "inductor": "torch.compile",
    "jax": "JAX",
}
TOLERANCE = 1e-4  # of the largest magnitude in the answer
CHECKED_CALLS = 3  # later answers show that a cache or an optimiser's state was updated rightly


@dataclass(frozen=True)
class Work:
    title: str
    load: Callable
    goals: dict  # peers, and how many times as fast as the best of them we mean to be
    also: tuple = ()  # peers that are only reported


ENCODER_GOALS = {("onnx",): 1, ("torch",): 1.5}
WORKS = {
    "minilm-8x128": Work("MiniLM, 8 x 128", partial(inference.minilm, (8, 128)), ENCODER_GOALS),
    "minilm-1x16": Work("MiniLM, 1 x 16", partial(inference.minilm, (1, 16)), ENCODER_GOALS),
    "gpt2": Work("GPT-2, a token", inference.gpt2, {("torch",): 1.3}),
    "resnet": Work("ResNet-50, an image", inference.resnet, {("torch", "torch-nhwc"): 1}, ("onnx",)),
    "training": Work("Transformer, a step of Adam", training, {("jax", "inductor"): 1}, ("torch",)),
}


@dataclass(frozen=True)
class Job:
    """What an engine's process does with one of the works."""

    name: str
    folder: Path

    @property
    def answers(self):
        return self.folder / f"{self.name}.npy"

    def load(self, engine):
        return WORKS[self.name].load(engine, self.folder)

    def save_answers(self):
        call = self.load("torch")
        np.save(self.answers, [np.array(call()) for _ in range(CHECKED_CALLS)])

    def check(self, engine, found):
        for ours, expected in zip(found, np.load(self.answers), strict=False):
            error = np.abs(np.asarray(ours) - expected).max() / np.abs(expected).max()
            if np.shape(ours) != expected.shape or not error <= TOLERANCE:
                raise RuntimeError(f"{TITLES[engine]} is off by {error:.1e} of the scale on {self.name}")

    def checked(self, engine):
        call = self.load(engine)
        self.check(engine, (call() for _ in range(CHECKED_CALLS)))
        return call

    __call__ = checked

    def first_seconds(self, engine):
        call, found = self.load(engine), []
        taken = seconds(lambda: found.append(call()))
        self.check(engine, found)
        return taken

    def peak_bytes(self, engine):
        self.checked(engine)
        return int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) << 10


def chosen(options, *engines):
    return [engine for engine in engines if engine in options.engines]


def speed(job, options):
    work = WORKS[job.name]
    engines = chosen(options, OURS, *(peer for peers in work.goals for peer in peers), *work.also)
    if job.name == "resnet" and "onnx" in engines and not (job.folder / "resnet-50.onnx").exists():
        in_new_process(inference.export_resnet, job.folder)
    return dict(zip(engines, in_turns(job, engines, options), strict=True))


def first(job, options):
    with empty_caches():
        return {e: in_new_process(job.first_seconds, e) for e in chosen(options, OURS, "inductor")}


def memory(job, options):
    engines = [] if job.name == "training" else chosen(options, OURS, "torch")
    return {engine: in_new_process(job.peak_bytes, engine) for engine in engines}


# How each is taken, what it is called, and its unit with that unit's size.
MEASURES = {
    "speed": (speed, "time", "ms", 1e-3),
    "first": (first, "first result", "s", 1),
    "memory": (memory, "peak memory", "MiB", 1 << 20),
}


def describe(measure, found):
    _, _, unit, size = MEASURES[measure]
    return "; ".join(f"{TITLES[engine]} {value / size:.4g} {unit}" for engine, value in found.items())


def targets(name, measure, found):
    """A row for each goal that the engines which ran can speak to."""
    work = WORKS[name]
    goals = {"speed": work.goals, "first": {("inductor",): 1}, "memory": {("torch",): 1}}[measure]
    for peers, factor in goals.items():
        if OURS in found and all(peer in found for peer in peers):
            best = min(peers, key=found.get)
            label = f"{work.title}: {MEASURES[measure][1]}, {TITLES[best]} / ours"
            yield target(label, found[best] / found[OURS], describe(measure, found), at_least=factor)


def parse_options():
    parser = argparse.ArgumentParser("python -m benchmarks.models", description=__doc__)
    add, names = parser.add_argument, partial(re.findall, r"[^,\s]+")
    parts = ["minilm", *WORKS]
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)} (default: all)")
    add("--measures", type=names, default=list(MEASURES), help=f"of {','.join(MEASURES)} (default: all)")
    add("--engines", type=names, default=list(TITLES), help=f"of {','.join(TITLES)} (default: all)")
    add("--rounds", type=int, default=11, help="turns that each engine takes (%(default)s)")
    add("--budget", type=float, default=1.0, help="seconds per engine and round (%(default)s)")
    add("--out", type=Path, default=Path("out/bench-models"), help="the output folder (%(default)s)")
    options = parser.parse_args()
    for kind, given, known in [
        ("part", options.parts, parts),
        ("measure", options.measures, MEASURES),
        ("engine", options.engines, TITLES),
    ]:
        if unknown := [name for name in given if name not in known]:
            parser.error(f"no {kind} is named {unknown[0]!r}; choose from {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def share_threads(count):
    """Give every engine this many threads. JAX has no setting for it, and counts the CPUs that it may use."""
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "LAZYTENSOR_NUM_THREADS"):
        os.environ[variable] = str(count)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def main():
    # Every engine's process imports this module, and only ours should hold lazytensor.
    from benchmarks import report
    from lazytensor import settings

    options = parse_options()
    share_threads(settings.num_threads())
    options.out.mkdir(parents=True, exist_ok=True)
    setting, failed = report.setting(), False
    for name in (name for name in WORKS if name.startswith(tuple(options.parts or WORKS))):
        job = Job(name, options.out)
        for measure in options.measures:
            file = options.out / f"{name}.{measure}.json"
            file.unlink(missing_ok=True)
            try:
                if not job.answers.exists():
                    in_new_process(job.save_answers)
                found = MEASURES[measure][0](job, options)
            except Exception as error:  # the other rows are still worth having
                print(f"{name}, {measure}: failed with {error!r}{error.__cause__ or ''}", file=sys.stderr)
                failed = True
                continue
            if found:
                print(f"{name}, {measure}: {describe(measure, found)}", flush=True)
                rows = list(targets(name, measure, found))
                file.write_text(json.dumps({"setting": setting, "found": found, "targets": rows}, indent=1))

    files = [options.out / f"{name}.{measure}.json" for measure in MEASURES for name in WORKS]
    tables = report.markdown({file: json.loads(file.read_text()) for file in files if file.exists()})
    (options.out / "models.md").write_text(tables)
    print(f"\n{tables}\nWrote {options.out / 'models.md'}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
