"""Calls on other libraries' objects that change something happen as often as in Python, and in its order."""

import io
import itertools
import multiprocessing
import os
import time
import types
import wave

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import RK45
from scipy.sparse.linalg import LinearOperator
from scipy.spatial import ConvexHull
from scipy.stats import PermutationMethod, pearsonr

import lazytensor as lt

X = np.linspace(0.1, 1, 5)
ROWS = "v\n" + "\n".join(map(str, np.arange(300.0)))


def controlled_solver(jit):
    control = types.SimpleNamespace(u=0.0)
    solver = RK45(lambda t, y: control.u - y, 0.0, X, 99, max_step=0.1)

    @jit
    def step(u):
        control.u = u
        solver.step()
        return solver.y

    return [step(3.0 + i) for i in range(3)]


def solver_in_a_concrete_loop(jit):
    solver = RK45(lambda t, y: -y, 0.0, X, 99, max_step=0.1)

    @jit
    def advance(x):
        end = solver.t + 0.35
        while solver.t < end:
            solver.step()
        return x * solver.y

    return [advance(X) for _ in range(3)] + [solver.y]


def table_written_beside_a_retrace(jit):
    table, file, state = pd.DataFrame({"a": [1.0]}), io.StringIO(), types.SimpleNamespace(n=1)

    @jit
    def save(x):
        table.to_csv(file)
        _ = [table.to_csv(file) for _ in range(12)]
        return x[: state.n]

    for state.n in (1, 2, 3):
        save(X)
    return len(file.getvalue())


def summed_chunks(x, reader):
    for _ in range(12):
        x = x * 0.9 + reader.get_chunk().v.to_numpy()
    return x


def outer_reader(jit):
    reader, f = pd.read_csv(io.StringIO(ROWS), chunksize=5), jit(summed_chunks)
    return [f(X, reader) for _ in range(3)]


def own_reader(jit):
    f = jit(lambda x: summed_chunks(x, pd.read_csv("rows.csv", chunksize=5)))
    with open("rows.csv", "w") as file:
        file.write(ROWS)
    return [f(X) for _ in range(2)]


def file_read_back(jit):
    @jit
    def written_first(x):
        np.savetxt("state.csv", x)
        return pd.read_csv("state.csv", header=None).to_numpy()[:, 0]

    @jit
    def written_by_the_last_step(x):
        for _ in range(12):
            x = x + pd.read_csv("state.csv", header=None).to_numpy()[:, 0]
            np.savetxt("state.csv", x)
        return x

    np.savetxt("state.csv", -X)
    return [f(X + i) for f in (written_first, written_by_the_last_step) for i in range(2)]


def counting_callback(jit):
    column, counter = pd.Series(X), itertools.count()

    @jit
    def f(x):
        for _ in range(12):
            x = x + column.map(lambda _: next(counter)).to_numpy()
        return x

    return [f(X) for _ in range(2)]


def noisy_operator(jit):
    rng = np.random.default_rng(0)
    operator = LinearOperator((5, 5), lambda v: v + rng.random(), dtype=float)

    @jit
    def f(x):
        for _ in range(12):
            x = x + operator @ X
        return x

    return [f(X) for _ in range(2)]


def sound(jit):
    with wave.open("sound.wav", "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.arange(99, dtype="i2").tobytes())
    with wave.open("sound.wav") as reader:
        f = jit(lambda x: x + np.frombuffer(reader.readframes(5), "i2"))
        return [f(X) + reader.tell() for _ in range(3)]


def schedule(jit):
    torch = pytest.importorskip("torch")
    state, optimizer = (
        types.SimpleNamespace(k=1.0),
        torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1),
    )
    rates = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: state.k / (1 + epoch))
    optimizer.step()

    @jit
    def f(x):
        state.k *= 0.5
        for _ in range(12):
            rates.step()
            x = x + rates.get_last_lr()[0]
        if x[0] > 100:
            rates.step()
        return x

    return [f(X) for _ in range(2)] + [X * rates.last_epoch]


def running_statistics(jit):
    torch = pytest.importorskip("torch")
    layer, batch = torch.nn.BatchNorm1d(1), torch.arange(5.0)[:, None]

    @jit
    def f(x):
        for _ in range(12):
            x = x + layer(batch).detach().numpy()[:, 0]
        return x

    f(X)
    return layer.running_mean.numpy()


def progress_bar(jit):
    bar = pytest.importorskip("tqdm").tqdm(file=types.SimpleNamespace(write=len, flush=int), mininterval=1e9)
    f = jit(lambda x: (bar.update(), x)[1])
    return [f(X)[0], f(X)[0], bar.n]


def best_checkpoint(jit):
    def f(x):
        if x.sum() < 0:
            torch.save(layer.state_dict(), "best.pt")
        return x

    torch = pytest.importorskip("torch")
    layer, f = torch.nn.Linear(2, 2), jit(f)
    found = [(f(x)[0], os.path.exists("best.pt")) for x in (X, -X)]
    os.remove("best.pt")
    return found


def shared_counter(jit):
    def f(x):
        with counter.get_lock():
            counter.value += 1
        return x

    counter, f = multiprocessing.Value("i", 0), jit(f)
    return [f(X)[0], f(X)[0], counter.value]


def permutation_test(jit):
    method = PermutationMethod(19, random_state=np.random.default_rng(0))  # a dataclass with properties
    f = jit(lambda x: x * pearsonr(X, np.sin(9 * X), method=method).pvalue)
    return [f(X), f(X)]


def hull_of_a_draw(jit):
    rng = np.random.default_rng(0)
    f = jit(lambda x: x * ConvexHull(rng.normal(size=(9, 2))).volume)
    return [f(X), f(X)]


@pytest.mark.filterwarnings("ignore:.*retraced")
@pytest.mark.parametrize(
    "program",
    [
        progress_bar,
        best_checkpoint,
        shared_counter,
        permutation_test,
        hull_of_a_draw,
        controlled_solver,
        solver_in_a_concrete_loop,
        table_written_beside_a_retrace,
        outer_reader,
        own_reader,
        file_read_back,
        counting_callback,
        noisy_operator,
        sound,
        schedule,
        running_statistics,
    ],
)
def test_it_does_what_python_did(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_allclose(program(lt.jit), program(lambda f: f))


def test_a_chunk_is_not_lost_to_a_branch_that_is_not_taken():
    reader = pd.read_csv(io.StringIO(ROWS), chunksize=5)
    with pytest.raises(lt.LazyTensorError, match="took an item"):
        lt.jit(lambda x: x + reader.get_chunk().v.to_numpy() if x[0] > 2 else x)(X)


def test_a_loop_that_makes_a_new_table_at_each_step_is_refused():
    def f(x, column):
        while column.sum() > x[0]:
            column = column * 0.9
        return x * column.sum()

    with pytest.raises(lt.LazyTensorError, match="a new Series at each step"):
        lt.jit(f)(X, pd.Series([10.0]))


def test_pandas_clock_is_read_when_the_first_call_runs():
    @lt.jit
    def elapsed(x):
        start = pd.Timestamp.now()
        time.sleep(0.2)
        return (pd.Timestamp.now() - start).total_seconds()

    assert elapsed(X) >= 0.2
