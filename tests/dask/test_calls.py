"""Arguments, results, and the tasks that a call makes."""

import dataclasses
import os
import subprocess
import sys
import weakref
from pathlib import Path

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest

import lazytensor as lt
from lazytensor import backends, settings
from lazytensor.backends.executable import CompiledExecutable
from lazytensor.dask import worker

ROOT = Path(__file__).parents[2]
RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(60, 5)), RNG.integers(0, 2, 60).astype(float), RNG.normal(size=5)


def loss(w, x, y):
    scores = x @ w
    return np.mean(np.logaddexp(0, scores) - y * scores)


def gradient_by_hand(w):
    return (1 / (1 + np.exp(-X @ w)) - Y) @ X / len(X)


def python(code):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip()


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")


class Source:
    """Rows that count how often they are read, and how many chunks of them are in memory at once."""

    def __init__(self, array):
        self.shape, self.dtype, self.ndim, self._array = array.shape, array.dtype, array.ndim, array
        self.reads, self.most_held, self._chunks = 0, 0, []

    def __getitem__(self, key):
        chunk = self._array[key].copy()
        if chunk.size:
            self.reads += 1
            self._chunks.append(weakref.ref(chunk))
            self.most_held = max(self.most_held, sum(each() is not None for each in self._chunks))
        return chunk


@pytest.mark.parametrize("scheduler", ["sync", "threads"])
def test_loss_and_gradient_take_one_task_for_each_chunk(scheduler, monkeypatch):
    runs, run = [], worker.WorkerProgram.run
    monkeypatch.setattr(worker.WorkerProgram, "run", lambda *args: runs.append(args[3:]) or run(*args))
    source = Source(X)
    x, y = da.from_array(source, (20, 5), name=False), da.from_array(Y, 20)
    value, slope = dask.compute(*lt.dask.jit(lt.value_and_grad(loss))(W, x, y), scheduler=scheduler)
    assert value == pytest.approx(loss(W, X, Y), rel=1e-13)
    np.testing.assert_allclose(slope, gradient_by_hand(W), rtol=1e-12)
    assert source.reads == runs.count((20,)) == 3


def test_reading_a_chunk_is_part_of_its_task(interpreted):
    def tasks(chunks):
        x, y = da.ones((10 * chunks, 5), chunks=(10, 5)) * 2, da.zeros(10 * chunks, chunks=10)
        gradient = lt.dask.jit(lt.grad(loss))(W, x, y)
        np.testing.assert_allclose(gradient.compute(), 2 / (1 + np.exp(-2 * W.sum())))
        return len(dask.optimize(gradient)[0].dask)

    assert tasks(8) - tasks(3) == 5


@pytest.mark.parametrize(
    ("fn", "passes"),
    [
        (lambda x: x.var(0), 1),
        (lambda x: x.max(0) - x.mean(0) / x.std(0), 1),
        (lambda x: x - x.mean(0), 2),
        (lambda x: (x - x.mean(0)) / x.std(0), 2),
        (lambda x: np.exp(x - x.max(0)) / np.exp(x - x.max(0)).sum(0), 3),
    ],
)
def test_each_pass_reads_the_chunks_again_and_holds_few(fn, passes, interpreted):
    source = Source(X)
    result = lt.dask.jit(fn)(da.from_array(source, (2, 5), name=False))
    np.testing.assert_allclose(result.compute(scheduler="sync"), fn(X), rtol=1e-12)
    assert source.reads == 30 * passes
    assert source.most_held <= 2


def test_an_early_result_runs_no_later_pass(interpreted):
    source = Source(X)
    mean, _ = lt.dask.jit(lambda x: (x.mean(0), x - x.mean(0)))(da.from_array(source, (20, 5), name=False))
    np.testing.assert_allclose(mean.compute(), X.mean(0))
    assert source.reads == 3


SOURCES = {
    "array": lambda: da.from_array(X, (7, 2)),
    "persisted": lambda: (da.from_array(X, (7, 5)) + 1).persist(),
    "delayed": lambda: da.concatenate([da.from_delayed(dask.delayed(np.copy)(X), X.shape, float)] * 2),
    "random": lambda: da.random.default_rng(0).normal(size=(60, 5), chunks=(7, 3)),
    "derived": lambda: (x := da.from_array(X, (7, 5)))[::-2].cumsum(0) - x.mean(0),
    "ours": lambda: lt.dask.jit(lambda x: x / x.max(0))(da.from_array(X, (7, 5))),
    "tuples": lambda: da.Array({("rows", 0, 0): (np.negative, "X"), "X": X}, "rows", ((60,), (5,)), float),
    "swapped": lambda: da.from_array(np.asfortranarray(X, ">f8"), (7, 5)),
}


@pytest.mark.parametrize("fuses", [None, False])
@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_any_dask_array_can_be_read_twice(make, fuses, interpreted):
    x = make()
    with dask.config.set({"optimization.fuse.active": fuses}):
        centred, known = lt.dask.jit(lambda x: x - x.mean(0))(x), x.compute()
        assert dask.config.get("optimization.fuse.active") is fuses
    assert centred.chunks == (x.chunks[0], (5,))
    np.testing.assert_allclose((centred + x).compute(), 2 * known - known.mean(0), atol=1e-12)


def test_arguments_may_be_chunked_differently_or_not_at_all(interpreted):
    gradient, x = lt.dask.jit(lt.grad(loss)), da.from_array(X, ((1, 40, 19), (2, 3)))
    for y in (da.from_array(Y, 7), da.from_array(Y, -1), Y, lt.asarray(Y)):
        np.testing.assert_allclose(gradient(W, x, y).compute(), gradient_by_hand(W))
    np.testing.assert_allclose(gradient(W, X, Y).compute(), gradient_by_hand(W))
    stepped = W - gradient(W, x, Y)
    np.testing.assert_allclose(gradient(stepped, x, Y).compute(), gradient_by_hand(W - gradient_by_hand(W)))


@dataclasses.dataclass
class Line:
    slope: np.ndarray
    offset: float


def test_nested_arguments_and_results(interpreted):
    captured = lt.asarray(W)

    @lt.dask.jit
    def fn(data, line, *, power, mode="plain"):
        """Kept."""
        fitted = (data["x"] @ line.slope + line.offset) ** power
        return {"line": Line(line.slope * captured, fitted.max()), "rest": [fitted - data["y"], mode, None]}

    data = {"x": da.from_array(X, (7, 5)), "y": da.from_array(Y, 7)}
    [got] = dask.compute(fn(data, Line(W, 0.5), power=2))
    np.testing.assert_allclose(got["line"].slope, W * W)
    np.testing.assert_allclose(got["line"].offset, ((X @ W + 0.5) ** 2).max())
    np.testing.assert_allclose(got["rest"][0], (X @ W + 0.5) ** 2 - Y)
    assert got["rest"][1:] == ["plain", None]
    assert (fn.__name__, fn.__doc__) == ("fn", "Kept.")


def test_new_values_trace_and_build_nothing(monkeypatch):
    built, prepare = [], backends.prepare
    monkeypatch.setattr(backends, "prepare", lambda *args: built.append(args) or prepare(*args))
    fn = lt.dask.jit(lambda x, w, rate: rate * (x @ w).sum())
    x, w = da.from_array(X, (5, 5)), W.copy()
    first = fn(x, w, 0.5)
    w += 1  # too late for the first call
    assert first.compute(scheduler="threads", num_workers=4) == pytest.approx(0.5 * (X @ W).sum())
    assert len(built) == 2  # the chunks' program, and the one that finishes
    assert fn(x, w, 0.25).compute() == pytest.approx(0.25 * (X @ w).sum())
    assert len(built) == 2


def test_every_scheduler_gives_the_same_bits(interpreted):
    x = da.from_array(RNG.normal(size=(900, 3)).astype(np.float32) ** 5, (7, 3))
    total = lt.dask.jit(lambda x: x.sum(0))(x)
    assert len({total.compute(scheduler=name).tobytes() for name in ("sync", "threads", "threads")}) == 1


def test_tasks_keep_to_their_share_of_the_threads(monkeypatch):
    seen, run = set(), CompiledExecutable.run
    monkeypatch.setattr(CompiledExecutable, "run", lambda *a: seen.add(settings.chosen_threads()) or run(*a))
    monkeypatch.setenv("LAZYTENSOR_NUM_THREADS", "6")
    doubled = lt.dask.jit(lambda x: x * 2)(da.from_array(X, (20, 5)))
    for scheduler, share in [("threads", 2), ("sync", 6)]:
        seen.clear()
        with dask.config.set(scheduler=scheduler, num_workers=3):
            np.testing.assert_array_equal(doubled.compute(), X * 2)
        assert seen == {share}
    assert settings.chosen_threads() is None


def test_names_follow_what_is_computed():
    x, scaled = da.from_array(X, (20, 5)), lt.dask.jit(lambda x, w: x * w - x.sum(0))
    assert scaled(x, W).name == scaled(x, W.copy()).name
    shifted = [lt.dask.jit(lambda x, w, by=by: x + by)(x, W) for by in (W, -W)]
    others = [scaled(x, W), scaled(x, -W), scaled(x + 1, W), scaled(x.rechunk(30), W), *shifted]
    assert len({each.name for each in others}) == len(others)


@pytest.mark.slow
def test_names_are_the_same_in_another_process():
    code = """
import dask.array as da, numpy as np, lazytensor as lt
result = lt.dask.jit(lambda x, w: (x - x.mean(0)) @ w)(da.ones((9, 2), chunks=3), np.ones(2))
print(sorted(map(str, result.dask)))
"""
    assert python(code) == python(code)


def test_a_spread_function_and_its_results_pickle(interpreted):
    fn = cloudpickle.loads(cloudpickle.dumps(lt.dask.jit(lambda x: x - x.min(0))))
    result = cloudpickle.loads(cloudpickle.dumps(fn(da.from_array(X, (7, 5)))))
    np.testing.assert_array_equal(result.compute(), X - X.min(0))


def test_a_long_chain(interpreted):
    def chain(x):
        offsets = lt.zeros(len(x))
        for _ in range(1500):
            x, offsets = x + 1, offsets - 1
        return (x + offsets).sum()

    assert lt.dask.jit(chain)(da.arange(10.0, chunks=5)).compute() == 45


def test_map_blocks_takes_a_jitted_function():
    x = da.from_array(X, (20, 5)).map_blocks(lt.jit(lambda x: x - x.max(1, keepdims=True)), dtype=float)
    np.testing.assert_array_equal(x.compute(), X - X.max(1, keepdims=True))


def test_wrong_arguments_say_what_to_change():
    x, fn = da.from_array(X, (20, 5)), lt.dask.jit(lambda x, y=0.0: x.sum() + np.sum(y))
    with pytest.raises(ValueError, match=r"test_calls\.py:\d+: .*compute_chunk_sizes"):
        fn(x[x[:, 0] > 0])
    with pytest.raises(ValueError, match="'x' has 60, 'y' has 50"):
        fn(x, x[:50])
    with pytest.raises(TypeError, match="takes Dask arrays, not a Delayed"):
        fn(x, dask.delayed(1.0))
    with pytest.raises(TypeError, match="masked"):
        fn(da.ma.masked_less(x, 0))
    with pytest.raises(lt.LazyTensorError, match="outermost"):
        lt.jit(lambda y: fn(x, y))(1.0)
    with pytest.raises(lt.LazyTensorError, match=r"chunk of 'x' is float64\[19, 5\]"):
        fn(x.map_blocks(lambda block: block[1:], dtype=float)).compute()


def test_expression_arrays_are_refused():
    with dask.config.set({"array.query-planning": True}), pytest.raises(lt.LazyTensorError, match="Turn off"):
        lt.dask.jit(np.sum)


def test_dask_is_needed_only_when_asked_for():
    code = """
import sys, lazytensor as lt
assert "dask" not in sys.modules
sys.modules["dask"] = None
try:
    lt.dask.jit(abs)
except ImportError as error:
    print(error)
"""
    assert "pip install 'dask[array,distributed]'" in python(code)
