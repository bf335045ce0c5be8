"""Host calls that reach the state which compiled code reads and writes."""

import contextlib
import io
import json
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


@pytest.mark.parametrize("kind", ["text", "binary", "in memory"])
def test_tracing_uses_up_nothing_of_a_file(kind, tmp_path, same_story):
    (path := tmp_path / "rows").write_text("".join(f"row\n{k}\n" for k in range(1, 9)))

    def scenario(jit):
        with io.StringIO(path.read_text()) if kind == "in memory" else path.open(f"r{kind[0]}") as file:

            @jit
            def step(x):
                file.readline()
                return x * float(file.readline())

            return [step(X) for _ in range(3)], file.read()

    same_story(scenario)


def test_json_gets_real_numbers(capsys):
    def step(x):
        print(json.dumps({"loss": float(x[0]), "all": x.tolist()}))

    lt.jit(step)(X)
    assert capsys.readouterr().out == '{"loss": 1.0, "all": [1.0, 2.0, 3.0]}\n'


def test_the_dict_of_a_namespace_and_a_known_polynomial(same_story):
    def scenario(jit):
        s = SimpleNamespace(a=2.0, p=np.poly1d([1.0, 2.0, 3.0]))
        f = jit(lambda x: s.p(x) * s.__dict__["a"] + np.poly1d([1.0, 2.0])(x))
        first = f(X)
        s.a, s.p = 3.0, np.poly1d([4.0, 5.0, 6.0])
        second = f(X)
        s.p[0] = 9.0
        return first, second, f(X)

    same_story(scenario)
