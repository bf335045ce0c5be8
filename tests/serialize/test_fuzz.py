"""Whatever a file with a right checksum holds, it is refused or runs within bounds."""

import os
import subprocess
import sys
from pathlib import Path
from random import Random
from unittest import mock

import numpy as np
import pytest

import lazytensor as lt
from lazytensor import backends
from lazytensor.graph.graph import Graph
from lazytensor.graph.nodes import Constant
from lazytensor.serialize import opcodes, records
from lazytensor.serialize.blueprint import nodes_within
from lazytensor.serialize.reader import read_tables
from lazytensor.serialize.writer import Writer
from tests.fuzz.generator import FAMILIES, sample
from tests.serialize.editing import called, mutated, opened, sealed
from tests.serialize.samples import FILES

ROOT = Path(__file__).parents[2]


def moves(x, i):
    y = x[::-1, 1:3].T.copy()
    y[0, ::2] = x[i, 0][:2]
    np.maximum.at(y, (1, i), 2.0)
    return np.concatenate([y, x[:2, :3]]), np.cumsum(y, 1).argmax(0)


def loops(x, i):
    def loss(x):
        return lt.scan(lambda c, row: (c * row, c), x[0], x)[1].sum()

    return lt.grad(loss)(x), lt.fori_loop(0, i[0] % 3, lambda k, c: c + x[k], x[0])


def calls(x, i):
    return (
        np.searchsorted(np.sort(x[0]), x[1]),
        np.linalg.solve(x[:, :3] + 9 * np.eye(3), x) @ x.T,
        np.argsort(i),
    )


def sizes(x, i):
    def loss(x):
        return lt.fori_loop(0, 3, lambda k, c: c * (1 + x[k, : i[k]] @ c[: i[k]]), x[0]).sum()

    y = x.copy()
    y[i[0] :, : i[1]] += 1
    return y[y > 1], lt.grad(loss)(x), np.concatenate([x[0, i[1] :], np.sort(x[1, : i[0]])])


def seeds(folder):
    for function in (moves, loops, calls, sizes):
        x, i = lt.placeholder((3, 4), lt.float64), lt.placeholder((3,), lt.int64)
        lt.jit(function).program(x, i).save(folder / "seed.lt")
        yield opened(folder / "seed.lt")


def outcome(path, backend):
    """The results, or None for one of the errors that a valid program may raise."""
    with mock.patch.dict(os.environ, LAZYTENSOR_BACKEND=backend):
        try:
            return called(lt.load(path))
        except tuple(opcodes.ERRORS.values()) as error:
            assert "compiler" not in str(error)
            return None


def fuzz(folder, originals, count, compiled):
    """Try `count` mutations of each file. All that load run on NumPy, and the first `compiled` also in C."""
    ran = 0
    for number, original in enumerate(originals):
        left = compiled
        for seed in range(count):
            document, arrays = mutated(*original, Random(f"{number} {seed}"))
            path = sealed(folder / "latest.lt", document, arrays)
            try:
                program = lt.load(path)
            except lt.LazyTensorError:
                continue
            if (document, arrays) == original or _may_not_end(program):
                continue
            program.graph.to_dot()
            expected = outcome(path, "numpy")
            ran += expected is not None
            if left and (document["nodes"], arrays) != (original[0]["nodes"], original[1]):
                left -= 1
                found = outcome(path, "c")
                if expected is not None:
                    for a, b in zip(lt.tree.leaves(found), lt.tree.leaves(expected), strict=True):
                        assert (np.shape(a), np.asarray(a).dtype) == (np.shape(b), np.asarray(b).dtype)
    return ran


def _may_not_end(program):
    """Whether a loop with no bound, or a run-time size, may have got a huge count."""
    nodes = nodes_within(program._computation.graph)
    counts = [x.operands[0] for x in nodes if getattr(x, "length", 0) is None]
    counts += [length for x in nodes for length in x.lengths]
    constants = [x.value for x in Graph(counts).nodes if isinstance(x, Constant)]
    return any(np.abs(value.astype(complex)).max(initial=0) > 100 for value in constants)


def test_mutations_are_refused_or_run(tmp_path):
    assert fuzz(tmp_path, [*seeds(tmp_path), opened(FILES / "format1.lt")], 60, compiled=0) > 8


@pytest.mark.slow
def test_many_mutations_on_both_backends(tmp_path):
    originals = [opened(FILES / "format1.lt"), *seeds(tmp_path)]
    assert fuzz(tmp_path, originals, 700, compiled=8) > 100


@pytest.mark.slow
def test_mutations_under_address_sanitizer(tmp_path):
    library = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    script = """
import pathlib, sys
from lazytensor.runtime import memory
from tests.serialize.test_fuzz import fuzz, seeds

memory.POOLED_BYTES = memory.LARGEST_BYTES  # results then come from malloc, which AddressSanitizer watches
folder = pathlib.Path(sys.argv[1])
assert fuzz(folder, list(seeds(folder))[::-1], 200, compiled=8) > 20
"""
    environment = os.environ | {
        "CC": "gcc -fsanitize=address",
        "LD_PRELOAD": library,
        "ASAN_OPTIONS": "detect_leaks=0",
        "LAZYTENSOR_CACHE_DIR": str(tmp_path / "cache"),
    }
    command = [sys.executable, "-c", script, tmp_path]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_random_programs_keep_their_values_through_the_format(family, monkeypatch):
    prepare, graphs = backends.prepare, []

    def reloaded(graph, *args, **kwargs):
        writer = Writer()
        ends = writer.graph(graph)
        document, arrays = writer.tables()
        record = records.Record(records.parsed(records.rendered(document)), "the tables")
        graphs.append(read_tables(record, arrays, trusted=True).graph(ends, inner=False))
        return prepare(graphs[-1], *args, **kwargs)

    monkeypatch.setattr(backends, "prepare", reloaded)
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    for program in sample(family, 4 if family == "large" else 20):
        program.options.pop("unoptimized", None)
        program.run()
    assert graphs
