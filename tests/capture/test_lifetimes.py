"""What Python closes or finishes when its last name goes."""

import contextlib
import gzip
import json
import os
import pathlib
import pickle
import sqlite3
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(autouse=True, params=["numpy", "c"])
def backend(on_numpy, monkeypatch, request, tmp_path):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", request.param)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("opener", [open, gzip.open])
@pytest.mark.parametrize("steps", [1, 12])
def test_a_file_with_no_name_is_closed(opener, steps):
    @lt.jit
    def save(w):
        for step in range(steps):
            pickle.dump(w + step, opener("w.pkl", "wb"))

    for start in range(3):
        save(np.full(2, start))
        with opener("w.pkl", "rb") as file:
            assert pickle.load(file).tolist() == [start + steps - 1] * 2


def test_a_later_read_in_the_call_sees_what_it_holds():
    @lt.jit
    def round_trip(x):
        json.dump([float(x)], open("x.json", "w"))  # noqa: SIM115
        return json.load(open("x.json"))[0]

    with open("x.json", "w") as file:
        file.write("[0.0]")
    assert [round_trip(1.5), round_trip(2.0)] == [1.5, 2]


def test_an_array_writes_itself_to_a_file():
    save = lt.jit(lambda x: (2 * x).tofile("x.bin") if x[0] else None)
    save(np.zeros(2))
    assert not os.path.exists("x.bin")
    save(np.ones(2))
    assert np.fromfile("x.bin").tolist() == [2, 2]


def test_a_stored_file_stays_open():
    state = SimpleNamespace(log=None)

    @lt.jit
    def start(x):
        state.log = open("log.txt", "w")  # noqa: SIM115
        print(x, file=state.log)

    start(1.0)
    with state.log:
        state.log.write("more")
    assert os.path.getsize("log.txt") == len("1.0more" + os.linesep)


def test_a_database_is_opened_and_closed():
    @lt.jit
    def record(x):
        base = sqlite3.connect("runs.db")
        base.execute("create table if not exists runs(x)")
        base.execute("insert into runs values(?)", (float(x),))
        base.commit()
        base.close()

    record(1.0), record(2.0)
    assert sqlite3.connect("runs.db").execute("select x from runs").fetchall() == [(1,), (2,)]


def batches(state):
    try:
        yield 1
        yield 2
    finally:
        state.closed += 1


def test_a_generator_that_is_closed_or_used_up_runs_its_finally_clause():
    @lt.jit
    def step(x):
        first, second = batches(state), batches(state)
        x = x * next(first) + next(second) + next(second) + next(second, 0)
        first.close()
        return x

    state = SimpleNamespace(closed=0)
    assert (step(1.0), step(2.0), state.closed) == (4, 5, 4)


def test_one_that_is_dropped_is_refused():
    state = SimpleNamespace(closed=0)
    with pytest.raises(lt.LazyTensorError, match="Call the generator's close"):
        lt.jit(lambda x: x * next(batches(state)))(1.0)


def test_a_wrapper_of_stdout_sees_the_writes_before_each_line(monkeypatch):
    class Stamped:
        def write(self, text):
            seen.append(state.t)

    @lt.jit
    def step(dt):
        state.t += dt
        print(end="stepped")

    state, seen = SimpleNamespace(t=0.0), []
    step(1.0), step(1.0)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Stamped())
        step(1.0), step(1.0)
    assert seen == [3, 4]


def test_a_stack_closes_its_files():
    @lt.jit
    def note(x):
        with contextlib.ExitStack() as stack:
            stack.enter_context(open("notes", "a")).write(f"{x};")

    note(1.5), note(2.0)
    with open("notes") as file:
        assert file.read() == "1.5;2.0;"


def test_a_generator_handles_its_exit_or_is_refused():
    def items(x):
        try:
            try:
                yield from (x, x)
            except GeneratorExit:
                log.append("exit")
                raise
        finally:
            log.append("finally")

    def closed(x):
        first = next(stream := items(x))
        stream.close()
        return first

    def left(x):
        for item in items(x):
            return item

    log = []
    assert lt.jit(closed)(1.0) == 1 and log == ["exit", "finally"]
    with pytest.raises(lt.LazyTensorError, match="Clean up in a finally clause"):
        lt.jit(left)(1.0)


def test_objects_that_a_host_call_gives_are_unpacked():
    @lt.jit
    def draw(x):
        figure = pyplot.subplots(1, 2)
        figures.append(figure[0])
        _, (left, right) = figure
        left.plot(x), right.plot(2 * x)
        stem, _ = os.path.splitext(f"{x[0]}.png")
        np.save(stem + ".npy", x)

    pyplot, figures = pytest.importorskip("matplotlib.pyplot"), []
    draw(np.ones(2)), draw(np.zeros(2))
    drawn = [[list(line.get_ydata()) for axes in x.axes for line in axes.lines] for x in figures]
    assert drawn == [[[1, 1], [2, 2]], [[0, 0], [0, 0]]] and len(pyplot.get_fignums()) == 2
    assert sorted(os.listdir()) == ["0.0.npy", "1.0.npy"]
    pyplot.close("all")


def test_their_number_may_not_change():
    count = lt.jit(lambda x: x + sum(1 for _ in pathlib.Path("link").resolve().parents))
    os.symlink("/a", "link")
    assert count(1.0) == 2
    os.remove("link"), os.symlink("/a/b", "link")
    with pytest.raises(lt.LazyTensorError, match="gave 2 objects, and 1 at first"):
        count(1.0)


def test_a_trial_leaves_no_figure():
    @lt.jit
    def f(x):
        if x > 1:
            pyplot.subplots()[1].plot([x])

    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.close("all"), f(0.0)
    assert not pyplot.get_fignums()
    f(2.0)
    assert len(pyplot.get_fignums()) == 1
    pyplot.close("all")
