"""Host calls that reach the state which compiled code reads and writes."""

import contextlib
import io
import pickle
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt

quad = pytest.importorskip("scipy.integrate").quad
X = np.array([1.0, 2.0, 3.0])
SLOPE = 1.0


@pytest.fixture(autouse=True)
def on_c(on_numpy, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


class Model:
    def __init__(self):
        self.slope, self.calls, self.log, self.offsets = 1.0, 0, [], np.ones(2)

    def line(self, t):
        return self.slope * t + self.offsets[0] + len(self.log) + SLOPE

    def counted(self, t):
        self.calls += 1
        return t


def a_callback_reads(jit):
    def step(x):
        global SLOPE
        model.slope, SLOPE = x[0] * 2, x[1]
        model.offsets[0] += x[1]
        model.log.append(1.0)
        return quad(model.line, 0, x[2])[0]

    model, f = Model(), jit(step)
    return [f(X), f(X * 2), f(X), vars(model)]


def a_callback_counts(jit):
    model = Model()
    f = jit(lambda x: quad(model.counted, 0, x[2])[0])
    return [f(X), f(X * 2), model.calls]


def objects_are_pickled(jit):
    def save(x):
        model.slope = x[0]
        model.offsets[1] += 1
        pickle.dump((model, SimpleNamespace(total=x.sum())), file)

    model, file, f = Model(), io.BytesIO(), jit(save)
    f(X), f(X * 4), file.seek(0)
    return [pickle.load(file), pickle.load(file)]


def objects_are_printed(jit):
    def show(x):
        state.slope = float(x[0])
        print(state, [state], SimpleNamespace(total=x.sum()))

    state, f = SimpleNamespace(slope=0.0), jit(show)
    with contextlib.redirect_stdout(printed := io.StringIO()):
        f(X), f(X * 4)
    return printed.getvalue()


def a_file_fills_an_array(jit):
    def read(x):
        file.readinto(buffer)
        return x @ buffer

    file, buffer, f = io.BytesIO(np.arange(12.0).tobytes()), np.zeros(3), jit(read)
    f(X), file.seek(0)
    return [f(X), f(X), buffer]


@pytest.mark.parametrize(
    "scenario",
    [a_callback_reads, a_callback_counts, objects_are_pickled, objects_are_printed, a_file_fills_an_array],
)
def test_it_sees_what_it_would_in_python(same_story, scenario):
    same_story(scenario)


def test_a_change_to_what_compiled_code_uses_raises():
    model = Model()
    with pytest.raises(lt.LazyTensorError, match=r"has changed model\.calls"):
        lt.jit(lambda x: quad(model.counted, 0, x[2])[0] + model.calls)(X)


def test_state_that_is_shared_with_a_thread_raises():
    def start(x):
        worker = threading.Thread(target=lambda: found.append(1))
        worker.start(), worker.join()
        return x * len(found)

    found = []
    with pytest.raises(lt.LazyTensorError, match="both use found"):
        lt.jit(start)(X)
